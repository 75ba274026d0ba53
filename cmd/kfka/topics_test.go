package main

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/kfka-go/eventlog/internal/app/wire"
	"github.com/kfka-go/eventlog/internal/test/testdb"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/kfka"
)

func TestTopicsEstimatesOnlyWhatItMarks(t *testing.T) {
	l := testdb.SQLite(t)
	msgs := make([]kfka.Message, 40_000)
	for i := range msgs {
		msgs[i].Topic = "large"
		if i%4 == 0 {
			msgs[i].Topic = fmt.Sprint("small-", i%400)
		}
	}
	l.Manager(t).Put(msgs...)
	sh := shell{t: t, log: l}
	var large wire.Topic
	listed := sh.run("topics --json", 0, `"small-8","count":100,`)
	Check(t, json.NewDecoder(strings.NewReader(listed)).Decode(&large))
	if !large.Estimated || large.Count < 29_000 || large.Count > 31_000 {
		t.Errorf("got %+v, want an estimate of about 30,000", large)
	}
	sh.run("topics --exact --json", 0, `"large","count":30000,`)
	sh.run("topics ALL-39 --limit 1", 0, "small-392 100")
}

func TestRejectedMessagesCanBeListedAndDiscarded(t *testing.T) {
	l := testdb.Postgres(t)
	m := l.Manager(t)
	tx := testdb.Begin(t, l.DB(t))
	Check(t, m.PublishTx(m.Ctx, tx, kfka.Message{ID: "taken", Topic: "t", Payload: []byte("refused")}))
	m.Put(kfka.Message{ID: "taken", Topic: "other"})
	Check(t, tx.Commit())
	m.Figures() // which waits for what is staged
	sh := shell{t: t, log: l}
	sh.run("rejected", 0, "t refused")
	sh.run("rejected discard 1 2", 0, "discarded 1 of 2")
	Equal(t, "what is left", sh.run("rejected --json", 0, ""), "")
}
