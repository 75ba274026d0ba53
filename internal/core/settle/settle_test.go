package settle_test

import (
	"context"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kfka-go/eventlog/internal/core/settle"
	"github.com/kfka-go/eventlog/internal/test/testflight"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/store/contract"
)

func start(t *testing.T, store contract.Store, readOnly bool) *settle.Settler {
	s := settle.New(store, readOnly, slog.New(slog.DiscardHandler))
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { s.Run(ctx) })
	t.Cleanup(func() {
		stop()
		running.Wait()
	})
	return s
}

// withGap returns a log in which 1 is in flight and 2 is committed.
func withGap() *testflight.Store {
	store := testflight.New()
	store.Begin()
	store.End(store.Begin(), true)
	return store
}

func wantMark(t *testing.T, s *settle.Settler, seq, count int64) {
	t.Helper()
	st, err := s.State(t.Context())
	Check(t, err)
	Equal(t, "the mark", st.Settled, contract.Mark{Seq: seq, Count: count})
}

func TestGapThatClosesWithinACommitTakesNoBarrier(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := withGap()
		time.AfterFunc(3*time.Millisecond, func() { store.End(1, true) })
		wantMark(t, start(t, store, false), 2, 2)
		Equal(t, "barriers", store.Barriers(), 0)
	})
}

func TestSlowCommitsSoonTakeNoBarriers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := testflight.New()
		s := start(t, store, false)
		for range 50 {
			slow, quick := store.Begin(), store.Begin()
			store.End(quick, true)
			time.AfterFunc(60*time.Millisecond, func() { store.End(slow, true) })
			wantMark(t, s, quick, quick)
		}
		if n := store.Barriers(); n > 5 {
			t.Fatalf("50 slow commits took %d barriers", n)
		}
	})
}

func TestOneHoleCostsOneBarrierAndReadOnlyProcessesPassIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := withGap()
		store.End(1, false)
		reader := start(t, store, true)
		_, err := reader.State(t.Context())
		WantError(t, err, contract.ErrUnavailable)
		if !strings.Contains(err.Error(), "start one that may write") {
			t.Fatalf("the error does not say what helps: %v", err)
		}
		Equal(t, "the barriers of a read-only process", store.Barriers(), 0)

		for range 3 {
			wantMark(t, start(t, store, false), 2, 1)
		}
		wantMark(t, reader, 2, 1)
		Equal(t, "barriers", store.Barriers(), 1)
	})
}

func TestNoTimeSkipsANumberInFlight(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := withGap()
		s := start(t, store, false)
		for range 10 {
			_, err := s.State(t.Context())
			WantError(t, err, contract.ErrUnavailable)
		}
		store.End(1, true)
		wantMark(t, s, 2, 2)
	})
}

func TestMarkIsStoredWithoutAnyReader(t *testing.T) {
	for name, prompt := range map[string]func(*testing.T, *settle.Settler, contract.State){
		"by polls": func(_ *testing.T, s *settle.Settler, st contract.State) {
			s.Observe(st)
			time.Sleep(time.Second)
			s.Observe(st)
		},
		"after a failed append": func(_ *testing.T, s *settle.Settler, st contract.State) { s.Appended(st.Last, true) },
		"at closing": func(t *testing.T, s *settle.Settler, st contract.State) {
			s.Appended(st.Last, false)
			s.Finish(t.Context())
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				store := withGap()
				store.End(1, false)
				st, err := store.State(t.Context())
				Check(t, err)
				prompt(t, start(t, store, false), st)
				time.Sleep(time.Second)
				st, err = store.State(t.Context())
				Check(t, err)
				Equal(t, "the stored mark", st.Settled, contract.Mark{Seq: 2, Count: 1})
			})
		})
	}
}
