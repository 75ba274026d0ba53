//go:build linux

package faults

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/kfka-go/eventlog/internal/test/testdb"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/internal/test/testserver"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/kfkatest"
	"github.com/kfka-go/eventlog/migrations"
	"github.com/kfka-go/eventlog/predicate"
	"github.com/kfka-go/eventlog/store/contract"
)

// pair has the cases that need a replica of their server.
type pair struct{ replica *testserver.Server }

// observationTime is how long a reader is given to do what it must not.
const observationTime = 300 * time.Millisecond

// awaitRow waits until the replica has a row.
func (p pair) awaitRow(t *testing.T, l testdb.Log, seq int64) {
	t.Helper()
	query := fmt.Sprint("SELECT COUNT(*) FROM ", l.Table("messages"), " WHERE seq = ", seq)
	Eventually(t, fmt.Sprint("the replica has Seq ", seq), func() bool { return holds(p.replica, query) })
}

// replicaReader is a Manager on the replica, with a listener.
type replicaReader struct {
	Log
	delivered *atomic.Int64 // the last Seq
	in        *kfkatest.Collector
}

// readers returns one reader that has been told that it may only read, and one that has not.
// They may not write, and the log's lock on the replica is taken, so they can rely on neither writes nor the lock.
func (p pair) readers(t *testing.T, l testdb.Log) (readers []replicaReader) {
	t.Helper()
	p.awaitRow(t, l, 1)
	if l.Dialect == migrations.MySQL {
		// The first append changes the lock's row afterwards, and the replica must apply that change before this test locks the row.
		applied := "SELECT removed_seq IS NULL FROM " + l.Table("lock")
		Eventually(t, "the replica has all of the first append", func() bool { return holds(p.replica, applied) })
	}
	lock := "SELECT id FROM " + l.Table("lock") + " FOR UPDATE"
	if l.Dialect == migrations.Postgres {
		lock = "SELECT pg_advisory_xact_lock('" + l.Table("messages_seq") + "'::regclass::oid::int, 1)"
	}
	_, err := testdb.Begin(t, p.replica.Log("").DB(t)).ExecContext(t.Context(), lock)
	Check(t, err)
	l = at(l, p.replica.AsUser(hostOf(p.replica)))
	for _, m := range []Log{l.Manager(t, kfka.WithoutSequencing()), l.Manager(t)} {
		r := replicaReader{m, new(atomic.Int64), m.Listen(predicate.All().FromStart())}
		m.Add(predicate.All().FromStart(), func(_ context.Context, msg kfka.Message) error {
			r.delivered.Store(msg.Seq)
			return nil
		})
		Eventually(t, "the first message is delivered", func() bool { return r.delivered.Load() == 1 })
		readers = append(readers, r)
	}
	return readers
}

// wantWaitingAt stops the test if a listener, a replay or Stats goes past the gap after seq.
func (r replicaReader) wantWaitingAt(seq int64) {
	r.T.Helper()
	ctx, cancel := context.WithTimeout(r.Ctx, observationTime)
	defer cancel()
	counted := inBackground(func() error {
		_, err := r.Stats(ctx)
		return err
	})
	msgs, err := Collect(r.Read(ctx, predicate.All().After(seq)))
	WantSeqs(r.T, msgs)
	WantError(r.T, err, context.DeadlineExceeded)
	WantError(r.T, <-counted, context.DeadlineExceeded)
	Equal(r.T, "the last Seq delivered", r.delivered.Load(), seq)
}

func (r replicaReader) wantLog(seqs ...int64) {
	r.T.Helper()
	WantSeqs(r.T, r.in.Wait(len(seqs)), seqs...)
	WantSeqs(r.T, r.History(predicate.All()), seqs...)
	stats := r.Figures()
	Equal(r.T, "the count", stats.Count, int64(len(seqs)))
	Equal(r.T, "the last Seq", stats.LastSeq, seqs[len(seqs)-1])
}

// commit goes past any Manager, so that nobody settles the log.
func commit(t *testing.T, store contract.Store, ids ...string) (first int64) {
	t.Helper()
	first, err := store.Commit(t.Context(), commitOf(ids...))
	Check(t, err)
	return first
}

func (p pair) waitsForRowInFlight(t *testing.T, _ *testserver.Server, l testdb.Log) {
	store := l.Open(t)
	commit(t, store, fence)
	readers := p.readers(t, l)
	finish := holdAppend(t, l, held)
	p.awaitRow(t, l, commit(t, store, "later"))
	WantError(t, store.Abilities().Settler.Settle(t.Context(), 3), kfka.ErrUnavailable)
	for _, r := range readers {
		r.wantWaitingAt(1)
	}
	finish()
	for _, r := range readers {
		r.wantLog(1, 2, 3)
	}
}

func (p pair) passesSettledHole(t *testing.T, _ *testserver.Server, l testdb.Log) {
	store := l.Open(t)
	commit(t, store, "first")
	readers := p.readers(t, l)
	WantError(t, failAppend(t.Context(), store, "twice"), contract.ErrDuplicateID)
	p.awaitRow(t, l, commit(t, store, "later"))
	for _, r := range readers {
		r.wantWaitingAt(1)
	}
	l.Manager(t) // an idle Manager settles the log
	for _, r := range readers {
		r.wantLog(1, 4)
	}
}

// failover promotes the replica, which then follows no more.
func (p pair) failover(t *testing.T, s *testserver.Server, l testdb.Log) {
	defer p.replica.Kill()
	ends := prepareEnds(t, l)
	l.Manager(t).PutOn("t")
	p.awaitRow(t, l, 1)

	name := newLink(t, hostOf(s))
	behindOneName := at(l, s.AsUser(name.host))
	withBothHosts := at(l, s.AsUser(hostOf(s)+","+hostOf(p.replica)))
	managers := []Log{behindOneName.Manager(t), withBothHosts.Manager(t)}
	inboxes := []*kfkatest.Collector{behindOneName.Manager(t).Listen(predicate.All()), withBothHosts.Manager(t).Listen(predicate.All())}
	for _, m := range managers {
		m.Put(m.History(predicate.All())...) // opens a connection for writing, and writes nothing
	}
	p.replica.Promote()
	name.leadTo(hostOf(p.replica))
	s.SetReadOnly(true)
	defer s.SetReadOnly(false)
	published := Seqs(slices.Concat(managers[0].PutOn("t"), managers[1].PutOn("t")))
	for _, in := range inboxes {
		WantSeqs(t, in.Wait(2), published...)
	}
	ends.wantToGoOn(t, p.replica)
}
