package retention_test

import (
	"context"
	"fmt"
	"reflect"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kfka-go/eventlog/evict"
	"github.com/kfka-go/eventlog/internal/core/retention"
	"github.com/kfka-go/eventlog/internal/test/testgen"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/store/contract"
	"github.com/kfka-go/eventlog/store/memory"
)

// held is a log with one consumer, which the test moves.
type held struct {
	*memory.Store
	contract.Ledger
	position int64
}

func (h *held) Abilities() contract.Abilities { return contract.Abilities{Ledger: h} }

func (h *held) LowestPosition(context.Context) (int64, bool, error) { return h.position, true, nil }

func newEvictor(t *testing.T, store contract.Store, policy evict.Policy) *retention.Evictor {
	t.Helper()
	e := retention.New(store, store.State)
	Check(t, e.Assume(t.Context(), policy))
	return e
}

// A view remembers its earlier work. That must never show, whatever other processes and consumers do meanwhile.
func TestViewIsWhatANewEvictorWouldSee(t *testing.T) {
	topics := []string{"short", "long", "exempt", "plain"}
	for seed := range uint64(40) {
		synctest.Test(t, func(t *testing.T) {
			g, ctx := testgen.New(seed), t.Context()
			store := &held{Store: memory.New()}
			policy := evict.Policy{
				MaxAge: time.Minute, WaitForConsumers: seed%2 == 0,
				TopicMaxAge: map[string]time.Duration{"short": 10 * time.Second, "long": 3 * time.Minute, "exempt": 0},
			}
			viewer, sweeper := newEvictor(t, store, policy), newEvictor(t, store, policy)
			other := newEvictor(t, store, evict.Policy{MaxCount: 60, TopicMaxAge: map[string]time.Duration{"plain": 30 * time.Second}})
			var head int64
			for step := range 300 {
				var err error
				switch n := g.IntN(20); {
				case n < 10:
					rec := contract.Record{ID: fmt.Sprint(step), Topic: g.Pick(topics), Payload: g.Bytes(20)}
					head, err = store.Commit(ctx, contract.Commit{Records: []contract.Record{rec}})
				case n < 15:
					time.Sleep(time.Duration(g.IntN(20)) * time.Second)
				case n < 18:
					store.position = head - g.Int64N(head/2+1)
				case n < 19:
					_, err = sweeper.Sweep(ctx)
				case seed%4 < 2:
					_, err = other.Sweep(ctx)
				}
				Check(t, err)
				got, err := viewer.View(ctx)
				Check(t, err)
				want, err := newEvictor(t, store, policy).View(ctx)
				Check(t, err)
				if !reflect.DeepEqual(got.Horizon, want.Horizon) {
					t.Fatalf("seed %d, step %d:\n got %+v\nwant %+v", seed, step, got.Horizon, want.Horizon)
				}
			}
		})
	}
}
