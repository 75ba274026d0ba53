//go:build linux

package faults

import (
	"context"
	"database/sql"
	"fmt"
	"testing"
	"time"

	"github.com/kfka-go/eventlog/internal/test/testdb"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/migrations"
	"github.com/kfka-go/eventlog/store/contract"
)

// On MySQL, an append that waits for an ID also locks the IDs next to it, up to the nearest
// existing IDs. So gated IDs begin with held, which sorts before all other IDs, and the log
// first gets an ID that begins with fence, which sorts between.
const (
	held  = "!held"
	fence = "#fence"
)

// gate stops an append after it has drawn its numbers. It is an open transaction that has
// inserted one of the append's IDs under a negative Seq, so the unique index makes the append wait.
type gate struct {
	t  *testing.T
	l  testdb.Log
	id string
	db *sql.DB
	tx *sql.Tx
}

func closeGate(t *testing.T, l testdb.Log, id string) *gate {
	t.Helper()
	g := &gate{t: t, l: l, id: id, db: l.DB(t)}
	g.db.SetMaxIdleConns(0) // under completion_type=CHAIN a connection is never out of a transaction again
	g.tx = testdb.Begin(t, g.db)
	const insert = "INSERT INTO %s (seq, appended_us, size, time_us, id, topic, type, encoding, properties, payload) " +
		"VALUES (%d, 0, 0, 0, '%s', '', '', '', '', '')"
	_, err := g.tx.ExecContext(t.Context(), fmt.Sprintf(insert, l.Table("messages"), -clock(), id))
	Check(t, err)
	return g
}

// awaitAppend returns once an append waits at the gate, or has passed it on another node of a cluster.
func (g *gate) awaitAppend() {
	g.t.Helper()
	Eventually(g.t, "an append has drawn a number for "+g.id, g.isReached)
}

func (g *gate) isReached() bool {
	var count int
	if g.l.Dialect == migrations.Postgres {
		const waiters = "SELECT COUNT(*) FROM pg_locks WHERE NOT granted AND transactionid = pg_current_xact_id()::xid"
		Check(g.t, g.tx.QueryRowContext(g.t.Context(), waiters).Scan(&count))
		return count > 0
	}
	// A row enters the primary key before the unique index.
	dirty, err := g.db.BeginTx(g.t.Context(), &sql.TxOptions{Isolation: sql.LevelReadUncommitted})
	Check(g.t, err)
	defer dirty.Rollback()
	query := fmt.Sprintf("SELECT COUNT(*) FROM %s FORCE INDEX (PRIMARY) WHERE seq > 0 AND id = '%s'", g.l.Table("messages"), g.id)
	Check(g.t, dirty.QueryRowContext(g.t.Context(), query).Scan(&count))
	return count > 0
}

// open lets the append go on.
func (g *gate) open() {
	_ = g.tx.Rollback() // a cluster may have rolled the transaction back already
	Check(g.t, g.db.Close())
}

func inBackground(work func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- work() }()
	return result
}

// commitOf returns a commit of noise with these IDs.
func commitOf(ids ...string) (c contract.Commit) {
	for _, id := range ids {
		now := time.Now().UTC().Truncate(time.Microsecond)
		c.Records = append(c.Records, contract.Record{ID: id, Topic: "noise", Time: now, Properties: noProperties})
	}
	return c
}

// failAppend draws two numbers, and then fails because it has the same ID twice.
func failAppend(ctx context.Context, store contract.Store, id string) error {
	_, err := store.Commit(ctx, commitOf(id, id))
	return err
}

// holdAppend returns once a commit of the ID has drawn its number and waits at a gate. finish lets the commit go on.
func holdAppend(t *testing.T, l testdb.Log, id string) (finish func()) {
	t.Helper()
	store, g := l.Open(t), closeGate(t, l, id)
	committed := inBackground(func() error {
		_, err := store.Commit(t.Context(), commitOf(id))
		return err
	})
	g.awaitAppend()
	return func() {
		t.Helper()
		g.open()
		Check(t, <-committed)
	}
}
