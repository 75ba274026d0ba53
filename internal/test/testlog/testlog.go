// Package testlog is what this module's tests do with a Manager again and again.
package testlog

import (
	"context"
	"errors"
	"iter"
	"log/slog"
	"os"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/kfka-go/eventlog/evict"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/kfkatest"
	"github.com/kfka-go/eventlog/predicate"
)

// patience is how long a test waits for something that should happen. It only
// turns a hang into a failure; no test depends on being faster.
var patience = func() time.Duration {
	if d, err := time.ParseDuration(os.Getenv("KFKA_TEST_PATIENCE")); err == nil {
		return d
	}
	return 3 * time.Minute
}()

// Context returns a context for the calls of one test.
func Context(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

// Check stops the test at an error.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// WantError stops the test unless err is target.
func WantError(t testing.TB, err, target error) {
	t.Helper()
	if !errors.Is(err, target) {
		t.Fatalf("got error %v, want %v", err, target)
	}
}

// Equal stops the test unless the two are the same.
func Equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

// Eventually waits until done reports true, for what has no event to wait on.
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for !done() {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
		time.Sleep(5 * time.Millisecond)
	}
}

// Heap returns the bytes that are in use.
func Heap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// Log is a Manager whose helpers stop the test at an error.
type Log struct {
	*kfka.Manager
	T   testing.TB
	Ctx context.Context
}

// New starts a Manager that is closed with the test.
func New(t testing.TB, store kfka.MessageStore, opts ...kfka.Option) Log {
	t.Helper()
	m := kfkatest.NewOn(t, store, append([]kfka.Option{kfka.WithLogger(slog.New(slog.DiscardHandler))}, opts...)...)
	return Log{Manager: m, T: t, Ctx: Context(t)}
}

// Put publishes a batch.
func (l Log) Put(msgs ...kfka.Message) []kfka.Message {
	l.T.Helper()
	msgs, err := l.PublishAll(l.Ctx, msgs)
	Check(l.T, err)
	return msgs
}

// PutOn publishes one message on each topic.
func (l Log) PutOn(topics ...string) []kfka.Message {
	l.T.Helper()
	msgs := make([]kfka.Message, len(topics))
	for i, topic := range topics {
		msgs[i].Topic = topic
	}
	return l.Put(msgs...)
}

// Fill publishes n copies of msg.
func (l Log) Fill(n int, msg kfka.Message) {
	l.T.Helper()
	step := max(1, min(4000, 4<<20/(len(msg.Payload)+1)))
	for ; n > 0; n -= step {
		l.Put(slices.Repeat([]kfka.Message{msg}, min(n, step))...)
	}
}

// History reads everything that p asks for.
func (l Log) History(p predicate.Predicate) []kfka.Message {
	l.T.Helper()
	msgs, err := Collect(l.Read(l.Ctx, p))
	Check(l.T, err)
	return msgs
}

// Figures returns the log's Stats.
func (l Log) Figures() kfka.Stats {
	l.T.Helper()
	stats, err := l.Stats(l.Ctx)
	Check(l.T, err)
	return stats
}

// Sweep evicts, and returns the number of rows deleted.
func (l Log) Sweep() int64 {
	l.T.Helper()
	n, err := l.Evict(l.Ctx)
	Check(l.T, err)
	return n
}

// EraseAll erases what matches, and returns the number of messages.
func (l Log) EraseAll(filter predicate.Predicate) int64 {
	l.T.Helper()
	n, err := l.Erase(l.Ctx, filter)
	Check(l.T, err)
	return n
}

// Retain stores a policy by which only [Log.Sweep] sweeps.
func (l Log) Retain(policy evict.Policy) {
	l.T.Helper()
	policy.Interval = time.Hour
	Check(l.T, l.SetRetention(l.Ctx, policy))
}

// Add adds a listener.
func (l Log) Add(p predicate.Predicate, handler kfka.Handler) *kfka.Listener {
	l.T.Helper()
	listener, err := l.AddListener(l.Ctx, p, handler)
	Check(l.T, err)
	return listener
}

// Listen adds a listener that keeps what it gets.
func (l Log) Listen(p predicate.Predicate) *kfkatest.Collector {
	l.T.Helper()
	c := kfkatest.Collect(l.T, l.Manager, p)
	c.Patience = patience
	return c
}

// Collect returns what an iterator yields before its first error.
func Collect[T any](seq iter.Seq2[T, error]) (all []T, err error) {
	for value, err := range seq {
		if err != nil {
			return all, err
		}
		all = append(all, value)
	}
	return all, nil
}

// Range returns the Seqs from first to last.
func Range(first, last int64) (seqs []int64) {
	for seq := first; seq <= last; seq++ {
		seqs = append(seqs, seq)
	}
	return seqs
}

// Seqs returns the Seqs of msgs.
func Seqs(msgs []kfka.Message) (seqs []int64) {
	for i := range msgs {
		seqs = append(seqs, msgs[i].Seq)
	}
	return seqs
}

// WantSeqs stops the test unless msgs have exactly these Seqs.
func WantSeqs(t testing.TB, msgs []kfka.Message, want ...int64) {
	t.Helper()
	if got := Seqs(msgs); !slices.Equal(got, want) {
		i := 0
		for i < min(len(got), len(want)) && got[i] == want[i] {
			i++
		}
		t.Fatalf("got %d messages, want %d; from index %d got Seqs %v, want %v",
			len(got), len(want), i, got[i:min(i+10, len(got))], want[i:min(i+10, len(want))])
	}
}
