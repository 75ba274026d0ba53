package upgrade

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/kfka-go/eventlog/consumer"
	"github.com/kfka-go/eventlog/internal/app/dburl"
	"github.com/kfka-go/eventlog/internal/test/testdb"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/migrations"
	"github.com/kfka-go/eventlog/predicate"
)

var (
	everything = predicate.All().FromStart()
	orders     = predicate.Topic("orders").FromStart()
)

// migrate opens the log and closes it.
func migrate(ctx context.Context, l testdb.Log, opts ...dburl.Option) error {
	store, err := dburl.Open(ctx, l.Address, append(opts, dburl.WithLog(l.Name))...)
	if err != nil {
		return err
	}
	return store.Close()
}

// another returns a new log on the same kind of database.
func another(t *testing.T, l testdb.Log) testdb.Log {
	switch l.Dialect {
	case migrations.MySQL:
		return testdb.MySQL(t)
	case migrations.Postgres:
		return testdb.Postgres(t)
	default:
		return testdb.SQLite(t)
	}
}

// wantSame shows the first difference.
func wantSame[T any](t *testing.T, what string, got, want []T) {
	t.Helper()
	for i := range min(len(got), len(want)) {
		gotText, err := json.Marshal(got[i])
		Check(t, err)
		wantText, err := json.Marshal(want[i])
		Check(t, err)
		if !slices.Equal(gotText, wantText) {
			t.Fatalf("%s at index %d:\n got %.500s\nwant %.500s", what, i, gotText, wantText)
		}
	}
	Equal(t, "number of "+what, len(got), len(want))
}

func wantErrorWith(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got error %v, want one with %q", err, text)
	}
}

func ids(msgs []kfka.Message) (all []string) {
	for _, msg := range msgs {
		all = append(all, msg.ID)
	}
	return all
}

func wantSnapshot(t *testing.T, m Log, want snapshot) {
	t.Helper()
	wantSame(t, "messages", m.History(everything), want.Messages)
	Equal(t, "stats", m.Figures(), want.Stats)
	rejected, err := m.Rejected(m.Ctx, 0)
	Check(t, err)
	wantSame(t, "rejected messages", rejected, want.Rejected)
	consumers, err := consumer.List(m.Ctx, m.Manager)
	Check(t, err)
	wantSame(t, "consumers", storedOf(consumers), storedOf(want.Consumers))
}

// storedOf leaves out the figures that each release derives in its own way.
func storedOf(infos []consumer.Info) (stored []consumer.Info) {
	for _, c := range infos {
		stored = append(stored, consumer.Info{Name: c.Name, Filter: c.Filter, Partitions: c.Partitions, Position: c.Position, Lost: c.Lost})
	}
	return stored
}

// wantMigrated checks that the log is as it was, needs no more DDL, and numbers on from its last Seq.
func wantMigrated(t *testing.T, l testdb.Log, want snapshot) {
	t.Helper()
	m := New(t, l.Open(t, dburl.WithoutMigrations()))
	wantSnapshot(t, m, want)
	for n := range int64(2) { // on MySQL only the second append takes its number from the counter
		WantSeqs(t, m.PutOn("next"), want.Stats.LastSeq+1+n)
	}
	wantNoWorkTables(t, l)
}

func wantNoWorkTables(t *testing.T, l testdb.Log) {
	t.Helper()
	if l.Dialect != migrations.MySQL {
		return
	}
	var left string
	query := "SELECT COALESCE(GROUP_CONCAT(table_name), '') FROM information_schema.tables " +
		"WHERE table_schema = DATABASE() AND table_name REGEXP '^" + l.Table("(messages|lock)_") + "'"
	Check(t, l.DB(t).QueryRowContext(Context(t), query).Scan(&left))
	Equal(t, "tables left by the rebuild", left, "")
}

// wantExactTotals compares Stats with the rows that a read returns.
func wantExactTotals(t *testing.T, l testdb.Log, m Log) {
	t.Helper()
	rows, err := l.DB(t).QueryContext(m.Ctx, "SELECT seq, size FROM "+l.Table("messages"))
	Check(t, err)
	defer rows.Close()
	sizes := map[int64]int64{}
	for rows.Next() {
		var seq, size int64
		Check(t, rows.Scan(&seq, &size))
		sizes[seq] = size
	}
	Check(t, rows.Err())
	msgs := m.History(everything)
	var bytes int64
	for _, msg := range msgs {
		bytes += sizes[msg.Seq]
	}
	stats := m.Figures()
	Equal(t, "count", stats.Count, int64(len(msgs)))
	Equal(t, "bytes", stats.Bytes, bytes)
}
