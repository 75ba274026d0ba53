package transfer_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/kfka-go/eventlog/evict"
	"github.com/kfka-go/eventlog/internal/test/testdb"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/predicate"
	"github.com/kfka-go/eventlog/store/memory"
	"github.com/kfka-go/eventlog/transfer"
)

func price(key string, version int64) kfka.Message {
	return kfka.Message{Topic: "prices", Key: key, Version: version}
}

func contents(m Log) string {
	scheduled, err := Collect(m.Scheduled(m.Ctx, predicate.All()))
	Check(m.T, err)
	policy, err := m.Retention(m.Ctx)
	Check(m.T, err)
	return fmt.Sprint(m.History(predicate.All()), m.Figures(), scheduled, policy)
}

func TestExactCopyCarriesVersionsErasuresAndTheSchedule(t *testing.T) {
	testdb.Each(t, func(t *testing.T, l testdb.Log) {
		from, to := l.Manager(t), testdb.SQLite(t).Manager(t)
		if l.Dialect != "postgres" {
			from, to = to, from
		}
		from.Retain(evict.Policy{Compact: []string{"prices"}})
		copyAll := func() {
			Check(t, move(t, &transfer.LogSource{Manager: from.Manager}, &transfer.LogSink{Manager: to.Manager}))
			to.Sweep()
			Equal(t, "the copy", contents(to), contents(from))
		}
		sent := from.Put(price("a", 1), price("a", 2), price("b", 1), price("c", 1), price("d", 0))
		_, err := from.Schedule(from.Ctx, time.Now().Add(time.Hour), price("b", 0), price("e", 0))
		Check(t, err)
		from.Sweep()
		from.EraseAll(predicate.All().Key("c"))
		copyAll()

		from.Put(price("a", 3))
		from.Sweep()
		from.EraseAll(predicate.All().Key("b", "d"))
		copyAll()
		for _, msg := range to.Put(sent...) {
			Equal(t, "a late retry is a duplicate", msg.Duplicate, true)
		}
		_, err = to.Publish(to.Ctx, price("c", 1))
		WantError(t, err, kfka.ErrVersionConflict)
		to.Put(price("a", 4), price("c", 2))
	})
}

func TestCopyLosesTheKeysThatTheSourceHasLost(t *testing.T) {
	from, to := testdb.SQLite(t).Manager(t), testdb.SQLite(t).Manager(t)
	from.Retain(evict.Policy{Compact: []string{"prices"}, TombstoneAge: time.Microsecond})
	from.Put(price("deleted", 0), price("erased", 0))
	Check(t, move(t, &transfer.LogSource{Manager: from.Manager}, &transfer.LogSink{Manager: to.Manager}))
	from.Put(kfka.Message{Topic: "prices", Key: "deleted", Tombstone: true}, price("erased", 0), price("kept", 0))
	Eventually(t, "the tombstone has gone", func() bool { return from.Sweep() == 0 && from.Figures().Count == 2 })
	from.EraseAll(predicate.All().Key("erased"))

	Check(t, move(t, &transfer.LogSource{Manager: from.Manager}, &transfer.LogSink{Manager: to.Manager}))
	Equal(t, "the copy", contents(to), contents(from))
	WantSeqs(t, to.History(predicate.All()), 5)
}

func TestCopyHasWhatFallsDueMeanwhile(t *testing.T) {
	l := testdb.SQLite(t)
	from, to := l.Manager(t, kfka.WithoutSequencing()), testdb.SQLite(t).Manager(t, kfka.WithoutSequencing())
	from.PutOn("t")
	_, err := from.Schedule(from.Ctx, time.Now(), price("a", 0))
	Check(t, err)
	dispatch := sync.OnceFunc(func() { l.Manager(t).Listen(predicate.Topic("prices").FromStart()).Wait(1) })
	_, err = transfer.Task{
		Source: &transfer.LogSource{Manager: from.Manager}, Sinks: []transfer.Sink{&transfer.LogSink{Manager: to.Manager}},
		Progress: func(transfer.Report) { dispatch() },
	}.Run(from.Ctx)
	Check(t, err)
	WantSeqs(t, to.History(predicate.All()), 1, 2)
}

func TestMappedRowsKeepTheirTombstones(t *testing.T) {
	path, m := filepath.Join(t.TempDir(), "rows.csv"), New(t, memory.New())
	Check(t, os.WriteFile(path, []byte("Sku;Rev;Tombstone;note\r\na;1;;x\r\na;2;TRUE;y\r\n"), 0o600))
	mapping := transfer.Mapping{Topic: "prices", KeyColumn: "sku", VersionColumn: "rev"}
	Check(t, move(t, &transfer.FileSource{Path: path}, &transfer.LogSink{Manager: m.Manager, Mapping: mapping}))
	WantSeqs(t, m.History(predicate.All().Latest()))
	m.Put(price("a", 3))
}

func TestKeysSurviveFilesAndTables(t *testing.T) {
	from := New(t, memory.New())
	from.Fill(1500, kfka.Message{Topic: "plain"}) // more than a file's columns are found in
	from.Put(price("a", 1), price("a", 2), price("a", 3), kfka.Message{Topic: "prices", Key: "b", Tombstone: true})
	wantCopy := func(t *testing.T, source transfer.Source) {
		to := New(t, memory.New())
		Check(t, move(t, source, &transfer.LogSink{Manager: to.Manager}))
		Equal(t, "prices", fmt.Sprint(to.History(predicate.Topic("prices"))), fmt.Sprint(from.History(predicate.Topic("prices"))))
		to.Put(price("a", 4))
	}
	path := filepath.Join(t.TempDir(), "log.jsonl")
	Check(t, move(t, &transfer.LogSource{Manager: from.Manager}, &transfer.FileSink{Path: path}))
	wantCopy(t, &transfer.FileSource{Path: path})
	testdb.Each(t, func(t *testing.T, l testdb.Log) {
		tb := newTable(t, l, "keys")
		Check(t, move(t, &transfer.LogSource{Manager: from.Manager}, tb.sink()))
		wantCopy(t, tb.source())
	})

	// A history that has lost its beginning keeps its versions.
	to := New(t, memory.New())
	latest := &transfer.LogSource{Manager: from.Manager, Filter: predicate.Topic("prices").Latest()}
	Check(t, move(t, latest, &transfer.LogSink{Manager: to.Manager}))
	to.Put(price("a", 4))
}

func TestTableWithoutAKeyColumnTakesOnlyMessagesWithoutKeys(t *testing.T) {
	m, tb := New(t, memory.New()), newTable(t, testdb.SQLite(t), "old")
	m.PutOn("t")
	old := strings.Fields("seq id topic type time properties payload")
	Check(t, move(t, &transfer.LogSource{Manager: m.Manager, Columns: old}, tb.sink()))
	m.PutOn("t")
	Check(t, move(t, &transfer.LogSource{Manager: m.Manager}, tb.sink()))
	m.Put(price("a", 0))
	err := move(t, &transfer.LogSource{Manager: m.Manager}, tb.sink())
	if err == nil || !strings.Contains(err.Error(), "it has a key") {
		t.Fatalf("got error %v, want one about the key", err)
	}

	keyed := New(t, memory.New())
	Check(t, move(t, tb.source(), &transfer.LogSink{Manager: keyed.Manager, Mapping: transfer.Mapping{Topic: "rows", KeyColumn: "seq"}}))
	WantSeqs(t, keyed.History(predicate.All().Key("2")), 2)
}
