package write_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kfka-go/eventlog/internal/core/write"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/store/contract"
	"github.com/kfka-go/eventlog/store/memory"
)

const commitTime = 10 * time.Millisecond

// slow is the memory store with commits that take time, side by side.
type slow struct {
	*memory.Store
	commits, duplicates, lookUps atomic.Int64
}

func (s *slow) Abilities() contract.Abilities { return contract.Abilities{Concurrent: true} }

func (s *slow) Lookup(ctx context.Context, ids []string, found func(contract.Record)) error {
	s.lookUps.Add(1)
	return s.Store.Lookup(ctx, ids, found)
}

func (s *slow) Commit(ctx context.Context, c contract.Commit) (int64, error) {
	s.commits.Add(1)
	time.Sleep(commitTime)
	first, err := s.Store.Commit(ctx, c)
	if errors.Is(err, contract.ErrDuplicateID) {
		s.duplicates.Add(1)
	}
	return first, err
}

func start(t *testing.T, committed func(write.Committed)) (*write.Writer, *slow) {
	store := &slow{Store: memory.New()}
	w := write.New(write.Config{
		Store: store, Logger: slog.New(slog.DiscardHandler), Expire: store.State, Committed: committed,
		Compare: func(_, _ *contract.Record) error { return nil },
	})
	var running sync.WaitGroup
	running.Go(func() { w.Run(context.WithoutCancel(t.Context())) })
	t.Cleanup(func() {
		w.Close()
		running.Wait()
	})
	return w, store
}

func publish(ctx context.Context, w *write.Writer, id string) (int64, error) {
	receipt, err := w.Publish(ctx, write.Batch{Size: 1, Records: func() ([]contract.Record, error) {
		return []contract.Record{{ID: id, Topic: "t"}}, nil
	}})
	if err != nil {
		return 0, err
	}
	return receipt.Records[0].Seq, nil
}

func mustPublish(t *testing.T, w *write.Writer, id string) int64 {
	seq, err := publish(t.Context(), w, id)
	if err != nil {
		t.Error(err)
	}
	return seq
}

func TestFewCallersNeverWaitForEachOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, _ := start(t, nil)
		var callers sync.WaitGroup
		for i := range 4 {
			callers.Go(func() {
				began := time.Now()
				mustPublish(t, w, fmt.Sprint(i))
				if took := time.Since(began); took != commitTime {
					t.Errorf("caller %d took %v", i, took)
				}
			})
			time.Sleep(time.Millisecond)
		}
		callers.Wait()
	})
}

func TestManyCallersShareTheirCommits(t *testing.T) {
	const callers, rounds = 64, 50
	synctest.Test(t, func(t *testing.T) {
		w, store := start(t, nil)
		var all sync.WaitGroup
		for c := range callers {
			all.Go(func() {
				for n := range rounds {
					mustPublish(t, w, fmt.Sprint(c, ".", n))
				}
			})
		}
		all.Wait()
		if n := store.commits.Load(); n > 2*rounds {
			t.Fatalf("%d rounds took %d commits", rounds, n)
		}
	})
}

func TestPublishDoesNotOvertakeOneThatItsCallerGaveUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var ends []time.Time
		w, _ := start(t, func(write.Committed) { ends = append(ends, time.Now()) })
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		_, err := publish(ctx, w, "first")
		WantError(t, err, contract.ErrOutcomeUnknown)
		mustPublish(t, w, "second")
		if apart := ends[1].Sub(ends[0]); apart < commitTime {
			t.Fatalf("the second commit ended %v after the first, so they overlapped", apart)
		}
	})
}

func TestRepeatedIDsLeaveFewHolesAndTakeFewLookUps(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reported := 0
		w, store := start(t, func(c write.Committed) {
			if c.AfterFailure {
				reported++
			}
		})
		for n := range 1000 {
			seq := mustPublish(t, w, fmt.Sprint(n))
			if n%100 == 0 {
				Equal(t, "the Seq of a repeat", mustPublish(t, w, fmt.Sprint(n)), seq)
			}
		}
		Equal(t, "commits refused for this Writer's own IDs", store.duplicates.Load(), 0)
		if n := store.lookUps.Load(); n > 12 {
			t.Fatalf("10 repeats took %d look-ups", n)
		}

		for n := range 1000 {
			id := fmt.Sprint("elsewhere ", n)
			if n%100 == 0 {
				_, err := store.Store.Commit(t.Context(), contract.Commit{Records: []contract.Record{{ID: id, Topic: "t"}}})
				Check(t, err)
			}
			mustPublish(t, w, id)
		}
		Equal(t, "commits refused for another process's IDs", store.duplicates.Load(), 1)
		Equal(t, "commits reported as following a failure", reported, 1)
	})
}
