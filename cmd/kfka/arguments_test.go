package main

import (
	"strings"
	"testing"

	"github.com/kfka-go/eventlog/internal/test/testdb"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/predicate"
)

func TestPayloadKeepsItsBytesAndOtherArgumentsMustBeText(t *testing.T) {
	const latin1 = "caf\xe9"
	t.Setenv(keyVariable, testKey)
	sh := shell{t: t, log: testdb.SQLite(t)}
	sh.run("publish -t t "+latin1, 0, "published 1")
	for _, line := range []string{
		"publish --topic X X", "publish --topic=X hello", "publish -tX hello", "publish -t t --type X hello", "publish -t t --id X hello",
		"publish -t t -p name=X hello", "read --topic X", "read --last-seen-id X", "token --read --subject X", "consumers delete X",
		"evict --topic-max-age X=1h", "transfer --to-log copy --columns a,X",
	} {
		sh.run(strings.ReplaceAll(line, "X", latin1), 2, "UTF-8")
	}
	stored := sh.log.Manager(t).History(predicate.All())
	WantSeqs(t, stored, 1)
	Equal(t, "the payload", string(stored[0].Payload), latin1)
}
