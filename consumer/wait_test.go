package consumer_test

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kfka-go/eventlog/consumer"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/store/contract"
	"github.com/kfka-go/eventlog/store/memory"
)

// stalling is a store that holds back one kind of call until it is released.
type stalling struct {
	*memory.Store
	contract.Ledger
	call     atomic.Value
	released chan struct{}
}

func (s *stalling) stall(ctx context.Context, call string) {
	if s.call.Load() == call {
		select {
		case <-s.released:
		case <-ctx.Done():
		}
	}
}

func (s *stalling) Abilities() contract.Abilities { return contract.Abilities{Ledger: s} }

func (s *stalling) Update(ctx context.Context, name string, change func(contract.Book) error) error {
	s.stall(ctx, "Update")
	return s.Ledger.Update(ctx, name, change)
}

func (s *stalling) Read(ctx context.Context, q contract.Query) (contract.Page, error) {
	s.stall(ctx, "Read")
	return s.Store.Read(ctx, q)
}

func wantEmptyAfter(m Log, c *consumer.Consumer, wait, want time.Duration) {
	m.T.Helper()
	start := time.Now()
	WantSeqs(m.T, fetch(m, c, consumer.Limits{Wait: wait}))
	Equal(m.T, "time taken on the fake clock", time.Since(start), want)
}

func TestFirstFetchHonoursWait(t *testing.T) {
	for _, call := range []string{"Update", "Read"} {
		t.Run(call, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				store := &stalling{Store: memory.New(), released: make(chan struct{})}
				store.Ledger = store.Store.Abilities().Ledger
				New(t, store.Store).PutOn("t")
				m := New(t, store)
				c := open(m, onT)
				store.call.Store(call)
				wantEmptyAfter(m, c, time.Millisecond, 500*time.Millisecond)
				wantEmptyAfter(m, c, time.Millisecond, time.Millisecond)
				wantEmptyAfter(m, c, 2*time.Second, 2*time.Second)
				close(store.released)
				WantSeqs(t, fetch(m, c, consumer.Limits{}), 1)
			})
		})
	}
}

func TestFetchHonoursWaitBehindAnotherFetch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := New(t, memory.New())
		c := open(m, onT)
		first := make(chan []kfka.Message, 1)
		go func() {
			msgs, _ := c.Fetch(m.Ctx, consumer.Limits{}) // an error shows as a missing message
			first <- msgs
		}()
		synctest.Wait()
		wantEmptyAfter(m, c, time.Second, time.Second)
		m.PutOn("t")
		WantSeqs(t, <-first, 1)
	})
}

func TestWaitingForALostConsumerFails(t *testing.T) {
	for name, use := range map[string]func(Log, *consumer.Consumer){
		"that never ran": func(Log, *consumer.Consumer) {},
		"whose Fetch has failed": func(m Log, c *consumer.Consumer) {
			_, err := c.Fetch(m.Ctx, consumer.Limits{})
			WantError(m.T, err, kfka.ErrHistoryLost)
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				m := New(t, memory.New())
				c := open(m, onT)
				m.PutOn("t", "t")
				Check(t, m.Clear(m.Ctx))
				use(m, c)
				WantError(t, c.WaitCaughtUp(m.Ctx), kfka.ErrHistoryLost)
				WantError(t, c.WaitFor(m.Ctx, 1), kfka.ErrHistoryLost)
			})
		})
	}
}

func TestWaitingOutlastsTheEvictionOfWhatAConsumerHasInHand(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := New(t, memory.New())
		c := open(m, onT)
		m.PutOn("t")
		run(m, c, consumer.Each(func(context.Context, kfka.Message) error {
			time.Sleep(5 * time.Second)
			return nil
		}), consumer.Options{})
		time.Sleep(time.Second)
		Check(t, m.Clear(m.Ctx))
		Check(t, c.WaitCaughtUp(m.Ctx))
	})
}
