package main

import (
	"encoding/json"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/kfka-go/eventlog/internal/test/testdb"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
)

func TestTransferFromFlagsAndFromAFile(t *testing.T) {
	sh := shell{t: t, log: testdb.SQLite(t)}
	t.Chdir(t.TempDir())
	Check(t, os.WriteFile("orders.csv", []byte("timestamp;payload;topic;type;id\n5;hello;chat;said;1\n"), 0o600))
	Check(t, os.WriteFile("task.yaml", []byte("from: {file: orders.csv}\nto: [{db: old.db, table: kfka, create: true}]"), 0o600))
	sh.run("transfer task.yaml --to-table x", 2, "either a file")
	sh.run("transfer task.yaml --dry-run", 0, "nothing was written")
	sh.run("transfer task.yaml", 0, "read 1 table kfka 1")
	sh.run("migrate", 0, "")
	sh.run("import-java --from old.db --verify", 1, "missing 1")
	sh.run("import-java --from old.db", 0, "log 1")
	sh.run("import-java --from old.db --verify", 0, "missing 0 different 0")
	sh.run("transfer --from-file orders.csv --to-topic orders --payload-column payload", 0, "log 1")
	sh.run("read --last-seen-id 1", 0, "orders hello")
}

func TestServerRunsTransfersOnlyBetweenItsConnections(t *testing.T) {
	sh, reports := shell{t: t, log: testdb.SQLite(t)}, testdb.SQLite(t)
	sh.run("publish -t t hello", 0, "")
	s := sh.serve("--connection reports=" + reports.Address)
	for _, task := range []string{
		`{"from":{},"to":[{"db":"other.db"}]}`, `{"from":{},"to":[{"http":"reports"}]}`, `{"from":{"file":"a.csv"},"to":[{}]}`,
		`{"from":{"query":"SELECT 1"},"to":[{"db":"reports"}]}`, `{"from":{},"to":[{"db":"reports"}],"checkpoint":"x"}`,
	} {
		s.want("POST", "v1/transfers", task, nil, 400, "")
	}
	const task = `{"from":{"follow":true},"to":[{"db":"reports","table":"events","create":true}]}`
	s.want("POST", "v1/transfers", task, func(r *http.Request) { r.Header.Set("Origin", "https://other.example.com") }, 403, "origin")
	var started job
	Check(t, json.Unmarshal([]byte(s.want("POST", "v1/transfers", task, nil, 202, "running")), &started))
	becomes := func(text string) {
		Eventually(t, text, func() bool { return strings.Contains(s.want("GET", "v1/transfers", "", nil, 200, started.ID), text) })
	}
	becomes(`"written":1`)
	s.want("DELETE", "v1/transfers/"+started.ID, "", nil, 200, "")
	becomes("cancelled")
	Equal(t, "rows", testdb.Number(t, reports.DB(t), "SELECT COUNT(*) FROM events"), 1)
}

func TestTransferTellsBadRowsAndDifferencesByItsStatus(t *testing.T) {
	sh := shell{t: t, log: testdb.SQLite(t)}
	t.Chdir(t.TempDir())
	Check(t, os.WriteFile("good.jsonl", []byte(`{"id":1,"n":5}`), 0o600))
	Check(t, os.WriteFile("more.csv", []byte("id,n\n2,6\n3,many\n4,8\n"), 0o600))
	const sink = " --to shop.db --to-table counts"
	sh.run("transfer --from-file good.jsonl --create"+sink, 0, "table counts 1")
	sh.run("transfer --from-file good.jsonl --verify"+sink, 0, "0 missing, 0 different")
	sh.run("transfer --from-file more.csv --dry-run"+sink, 1, `"many"`)
	sh.run("transfer --from-file more.csv --rejects bad.jsonl"+sink, 7, "bad.jsonl")
	rejects, err := os.ReadFile("bad.jsonl")
	Check(t, err)
	Equal(t, "the rejected rows", strings.Count(string(rejects), "\n"), 1)
	sh.run("transfer --from-file more.csv --verify"+sink, 1, "1 missing")
}
