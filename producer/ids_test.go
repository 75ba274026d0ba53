package producer_test

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/kfka-go/eventlog/internal/test/testdb"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/predicate"
	"github.com/kfka-go/eventlog/producer"
	"github.com/kfka-go/eventlog/store/contract"
	"github.com/kfka-go/eventlog/store/memory"
	"github.com/kfka-go/eventlog/store/sqlite"
)

var (
	sameID = kfka.WithIDGenerator(func() string { return "same" })
	// With a time of its own, nothing tells one send of it from another.
	click = kfka.Message{Topic: "t", Time: time.Unix(1, 0)}
)

func countingIDs() kfka.Option {
	var last atomic.Int64
	return kfka.WithIDGenerator(func() string { return fmt.Sprint(last.Add(1)) })
}

func eachMode(t *testing.T, test func(t *testing.T, opts producer.Options)) {
	t.Run("no spill", func(t *testing.T) { test(t, producer.Options{}) })
	modes := map[string]producer.SpillMode{"Offload": producer.Offload, "Durable": producer.Durable, "Volatile": producer.Volatile}
	for name, mode := range modes {
		t.Run(name, func(t *testing.T) { test(t, producer.Options{SpillDir: t.TempDir(), SpillMode: mode}) })
	}
}

func newProducer(m Log, opts producer.Options) *producer.Producer {
	m.T.Helper()
	p, err := producer.New(m.Ctx, m.Manager, opts)
	Check(m.T, err)
	m.T.Cleanup(func() { _ = p.Close(ended()) })
	return p
}

// sendClicks returns a function that waits for their fate, and counts those refused for their ID.
func sendClicks(m Log, p *producer.Producer, n int) (conflicts func() int) {
	m.T.Helper()
	results, errs := make([]*producer.Result, n), make([]error, n)
	for i := range n {
		results[i], errs[i] = p.SendTracked(m.Ctx, click)
	}
	return func() (conflicts int) {
		for i, err := range errs {
			if err == nil {
				_, err = results[i].Wait(m.Ctx)
			}
			if err != nil {
				WantError(m.T, err, kfka.ErrIDConflict)
				conflicts++
			}
		}
		return conflicts
	}
}

func TestRepeatedGeneratedIDIsReported(t *testing.T) {
	testdb.EachStore(t, func(t *testing.T, s testdb.Stores) {
		m := New(t, s.Open(), sameID)
		p := newProducer(m, producer.Options{})
		Equal(t, "conflicts", sendClicks(m, p, 3)(), 2)
		WantError(t, p.Flush(m.Ctx), kfka.ErrIDConflict)
		Equal(t, "sent, dropped and stored", [3]int64{p.Stats().Sent, p.Stats().Dropped, m.Figures().Count}, [3]int64{1, 2, 1})
	})
}

func TestRepeatedGeneratedIDIsReportedAfterAnOutage(t *testing.T) {
	for inLog := range 2 {
		t.Run(fmt.Sprint(inLog, " in the log"), func(t *testing.T) {
			eachMode(t, func(t *testing.T, opts producer.Options) {
				store := &switched{Store: memory.New()}
				m := New(t, store, sameID)
				m.Fill(inLog, kfka.Message{Topic: "t"})
				store.away.Store(true)
				p := newProducer(m, opts)
				conflicts := sendClicks(m, p, 3)
				Eventually(t, "any spill has them", func() bool { return opts.SpillDir == "" || p.Stats().Buffered == 0 })
				store.away.Store(false)
				Equal(t, "conflicts", conflicts(), 2+inLog)
				Equal(t, "stored", m.Figures().Count, 1)
			})
		})
	}
}

func TestRepeatedGeneratedIDIsReportedAfterARestart(t *testing.T) {
	store := &switched{Store: memory.New()}
	m, opts := New(t, store, sameID), producer.Options{SpillDir: t.TempDir()}
	m.PutOn("t")
	store.away.Store(true)
	p := newProducer(m, opts)
	Check(t, p.Send(m.Ctx, click))
	WantError(t, p.Close(ended()), producer.ErrUnsent)

	store.away.Store(false)
	WantError(t, newProducer(New(t, store), opts).Close(m.Ctx), kfka.ErrIDConflict)
}

// forgetful is a log that commits, and then neither says so nor answers a look-up.
type forgetful struct {
	*memory.Store
	mute atomic.Bool
}

func (s *forgetful) Commit(ctx context.Context, c contract.Commit) (int64, error) {
	first, err := s.Store.Commit(ctx, c)
	if err == nil && s.mute.Load() {
		return 0, kfka.ErrOutcomeUnknown
	}
	return first, err
}

func (s *forgetful) Lookup(ctx context.Context, ids []string, found func(contract.Record)) error {
	if s.mute.Load() {
		return errAway
	}
	return s.Store.Lookup(ctx, ids, found)
}

func TestLostAnswerIsNoRepeatOfAGeneratedID(t *testing.T) {
	for _, restart := range []bool{false, true} {
		t.Run(fmt.Sprint("restart ", restart), func(t *testing.T) {
			eachMode(t, func(t *testing.T, opts producer.Options) {
				store := &forgetful{Store: memory.New()}
				store.mute.Store(true)
				m := New(t, store, countingIDs())
				p := newProducer(m, opts)
				Check(t, p.Send(m.Ctx, click))
				Eventually(t, "the answer is lost", func() bool { return p.Stats().Err != nil })
				Eventually(t, "any spill has it", func() bool { return opts.SpillDir == "" || p.Stats().Buffered == 0 })
				if restart {
					WantError(t, p.Close(ended()), producer.ErrUnsent)
					p = newProducer(m, opts)
				}
				store.mute.Store(false)
				Check(t, errors.Join(p.Send(m.Ctx, click), p.Close(m.Ctx)))
				stored := m.History(predicate.All())
				WantSeqs(t, stored, 1, 2)
				Equal(t, "properties", fmt.Sprint(stored[0].Properties, stored[1].Properties), "map[] map[]")
			})
		})
	}
}

func TestGeneratedIDMayBeGivenToARetry(t *testing.T) {
	store := &switched{Store: memory.New()}
	store.away.Store(true)
	m := New(t, store, sameID)
	p := newProducer(m, producer.Options{SpillDir: t.TempDir(), SpillMode: producer.Durable})
	Check(t, p.Send(m.Ctx, kfka.Message{Topic: "t"}))
	Check(t, p.Send(m.Ctx, kfka.Message{Topic: "t", ID: "same"}))
	store.away.Store(false)
	Check(t, p.Close(m.Ctx))
	Equal(t, "stored", m.Figures().Count, 1)
}

// The first release's spill is a plain log, which does not say where its IDs came from.
func TestSpillOfTheFirstReleaseIsSentOnce(t *testing.T) {
	dir := t.TempDir()
	old, err := sqlite.Open(Context(t), filepath.Join(dir, "spill.db"))
	Check(t, err)
	spill, m := New(t, old, countingIDs()), New(t, memory.New(), countingIDs())
	waiting := spill.PutOn("t", "t")
	Check(t, errors.Join(spill.Close(m.Ctx), old.Close()))
	m.Put(waiting[0]) // sent just before a crash

	Check(t, newProducer(m, producer.Options{SpillDir: dir}).Close(m.Ctx))
	WantSeqs(t, m.History(predicate.All()), 1, 2)
}
