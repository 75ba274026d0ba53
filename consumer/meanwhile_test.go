package consumer_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kfka-go/eventlog/consumer"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/predicate"
	"github.com/kfka-go/eventlog/store/contract"
	"github.com/kfka-go/eventlog/store/memory"
)

// These tests change a consumer's messages behind the back of the member that has them in hand.

func onFakeClock(t *testing.T, test func(t *testing.T, m Log)) {
	synctest.Test(t, func(t *testing.T) { test(t, New(t, memory.New())) })
}

// blockAtFirst runs a consumer without a partitioner until the first of three messages has failed.
func blockAtFirst(m Log, got *seen) (c *consumer.Consumer, stop func()) {
	m.Put(keyed("ada bob bob")...)
	c = open(m, onT)
	stop = run(m, c, failFor("ada", consumer.RetryAfter(time.Hour, errFlaky), got), quietly(consumer.Options{}))
	awaitStatus(m, "it has failed", func(s consumer.Status) bool { return s.Failing == 1 })
	return c, stop
}

func TestStrictConsumerGoesOnOnceItsFailingMessageIsRemoved(t *testing.T) {
	for _, remove := range []func(Log){
		func(m Log) { Check(m.T, consumer.Skip(m.Ctx, m.Manager, "c", 1)) },
		func(m Log) { m.EraseAll(predicate.All().Key("ada")) },
	} {
		onFakeClock(t, func(t *testing.T, m Log) {
			var got seen
			c, _ := blockAtFirst(m, &got)
			remove(m)
			Check(t, c.WaitCaughtUp(m.Ctx))
			WantSeqs(t, got.all(), 2, 3)
		})
	}
}

func TestFetchWaitsBehindAFailingMessage(t *testing.T) {
	onFakeClock(t, func(t *testing.T, m Log) {
		c, stop := blockAtFirst(m, new(seen))
		stop()
		WantSeqs(t, fetch(m, c, consumer.Limits{Wait: 3 * time.Second}))
		_, err := consumer.RetryNow(m.Ctx, m.Manager, "c")
		Check(t, err)
		WantSeqs(t, fetch(m, c, consumer.Limits{}), 1)
		Check(t, c.Ack(m.Ctx, 1))
		WantSeqs(t, fetch(m, c, exactly(2)), 2, 3)
	})
}

func TestSuccessorGoesOnAfterASlowLastCall(t *testing.T) {
	onFakeClock(t, func(t *testing.T, m Log) {
		m.PutOn("t", "t", "t")
		stop := run(m, open(m, onT), consumer.Each(func(context.Context, kfka.Message) error {
			time.Sleep(3 * time.Second)
			return nil
		}), consumer.Options{})
		time.Sleep(100 * time.Millisecond)
		var got seen
		successor := open(m, onT)
		run(m, successor, consumer.Batches(got.add), consumer.Options{})
		stop()
		Check(t, successor.WaitCaughtUp(m.Ctx))
		WantSeqs(t, got.all(), 2, 3)
	})
}

func TestSkipHoldsForAMessageWhoseCallHasJustBegun(t *testing.T) {
	for _, lasts := range []time.Duration{20 * time.Millisecond, time.Hour} {
		onFakeClock(t, func(t *testing.T, m Log) {
			m.Put(keyed("ada ada")...)
			var got seen
			began := make(chan struct{}, 100)
			c := open(m, onT, byKey)
			run(m, c, consumer.Each(func(ctx context.Context, msg kfka.Message) error {
				if msg.Seq == 2 {
					return got.add(ctx, []kfka.Message{msg})
				}
				began <- struct{}{}
				select {
				case <-ctx.Done():
				case <-time.After(lasts):
				}
				return consumer.RetryAfter(time.Hour, errFlaky)
			}), quietly(consumer.Options{}))
			<-began
			Check(t, errors.Join(consumer.Skip(m.Ctx, m.Manager, "c", 1), c.WaitCaughtUp(m.Ctx)))
			WantSeqs(t, got.all(), 2)
		})
	}
}

func TestLargeLettersThatAreRedrivenOutOfOrderAllCome(t *testing.T) {
	m := New(t, memory.New(), kfka.WithCompression(kfka.Zstd()))
	m.Fill(12, kfka.Message{Topic: "t", Key: "ada", Payload: make([]byte, 1_000_000)})
	var got seen
	c := open(m, onT, byKey)
	stop := run(m, c, failFor("ada", consumer.Permanent(errFlaky), &got), quietly(consumer.Options{}))
	Check(t, c.WaitCaughtUp(m.Ctx))
	stop()
	_, lastErr := consumer.Redrive(m.Ctx, m.Manager, "c", 12)
	_, restErr := consumer.Redrive(m.Ctx, m.Manager, "c")
	Check(t, errors.Join(lastErr, restErr))
	run(m, c, consumer.Batches(got.add), consumer.Options{})
	Check(t, c.WaitCaughtUp(m.Ctx))
	WantSeqs(t, got.all(), append([]int64{12}, Range(1, 11)...)...)
}

func TestRestartsInAnOutageCountNoTriesForMostKeys(t *testing.T) {
	onFakeClock(t, func(t *testing.T, m Log) {
		m.Put(inTurns(100, 100)...)
		c := open(m, onT, byKey)
		for range 6 {
			stop := run(m, c, consumer.Each(func(context.Context, kfka.Message) error { return errFlaky }), quietly(consumer.Options{MaxTries: 3}))
			time.Sleep(4 * time.Second)
			stop()
		}
		if dead := len(deadLetters(m)); dead > 8 { // each start counts four tries
			t.Errorf("got %d dead letters", dead)
		}
	})
}

func TestIdleQueueLeavesItsPartitionsToGoHandlers(t *testing.T) {
	onFakeClock(t, func(t *testing.T, m Log) {
		c := open(m, onT, byKey)
		_, err := openQueue(m).Lease(m.Ctx, consumer.Loan{})
		Check(t, err)
		var got seen
		run(m, c, consumer.Batches(got.add), consumer.Options{})
		m.Put(inTurns(100, 100)...)
		time.Sleep(5 * time.Second)
		wantOnceAndInOrder(t, got.all(), 100)
	})
}

func openQueue(m Log) *consumer.Queue {
	q, err := consumer.NewQueue(m.Manager, "c")
	Check(m.T, err)
	m.T.Cleanup(func() { Check(m.T, q.Close(context.WithoutCancel(m.Ctx))) })
	return q
}

// forgetful is a store that can lose the answer to the next update that adds deliveries.
type forgetful struct {
	kfka.MessageStore
	contract.Ledger
	isArmed atomic.Bool
}

func (s *forgetful) Abilities() contract.Abilities {
	abilities := s.MessageStore.Abilities()
	abilities.Ledger = s
	return abilities
}

func (s *forgetful) Update(ctx context.Context, name string, change func(contract.Book) error) error {
	var book watchedBook
	err := s.Ledger.Update(ctx, name, func(b contract.Book) error {
		book.Book = b
		return change(&book)
	})
	if err == nil && book.hasGrown && s.isArmed.Swap(false) {
		return kfka.ErrOutcomeUnknown
	}
	return err
}

type watchedBook struct {
	contract.Book
	hasGrown bool
}

func (b *watchedBook) Add(deliveries []contract.Delivery) error {
	b.hasGrown = b.hasGrown || len(deliveries) > 0
	return b.Book.Add(deliveries)
}

func TestRemoteWorkersGetNothingThatWasErasedInAMembersMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		inner := memory.New()
		store := &forgetful{MessageStore: inner, Ledger: inner.Abilities().Ledger}
		m := New(t, store)
		msgs := inTurns(3000, 3000)
		for i := 2000; i < len(msgs); i++ {
			msgs[i].Type = "secret"
		}
		m.Put(msgs...)
		open(m, onT, byKey)
		q, count := openQueue(m), 0
		for round := range 10 {
			leased, err := q.Lease(m.Ctx, consumer.Loan{MaxCount: 1 + 499*min(round, 1), Wait: time.Second})
			Check(t, err)
			for _, msg := range leased {
				Equal(t, "type", msg.Type, "")
			}
			count += len(leased)
			if round == 0 {
				m.EraseAll(predicate.All().Type("secret"))
				store.isArmed.Store(true)
			}
		}
		Equal(t, "leased", count, 2000)
	})
}
