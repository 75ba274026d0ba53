package consumer_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kfka-go/eventlog/consumer"
	"github.com/kfka-go/eventlog/evict"
	"github.com/kfka-go/eventlog/internal/test/testdb"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/predicate"
	"github.com/kfka-go/eventlog/store/contract"
	"github.com/kfka-go/eventlog/store/memory"
)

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

func lease(m Log, q *consumer.Queue, count int) []consumer.Leased {
	m.T.Helper()
	leased, err := q.Lease(m.Ctx, consumer.Loan{MaxCount: count, Wait: 10 * time.Second})
	Check(m.T, err)
	return leased
}

// settle gives each message the same outcome, and wants none to be stale.
func settle(m Log, q *consumer.Queue, leased []consumer.Leased, outcome error) {
	m.T.Helper()
	var outcomes []consumer.Outcome
	for _, msg := range leased {
		outcomes = append(outcomes, consumer.Outcome{Receipt: msg.Receipt, Err: outcome})
	}
	stale, err := q.Settle(m.Ctx, outcomes)
	Check(m.T, err)
	Equal(m.T, "stale receipts", fmt.Sprint(stale), "[]")
}

func isLent(msg consumer.Leased) bool { return strings.Contains(msg.Receipt, "_") }

// lendingQueue returns a queue that has settled 20 messages, and so lends from memory.
func lendingQueue(m Log) *consumer.Queue {
	open(m, onT, byKey)
	q := openQueue(m)
	for i := range 20 {
		m.Put(kfka.Message{Topic: "t", Key: fmt.Sprint("warm-up ", i)})
		settle(m, q, lease(m, q, 1), nil)
	}
	return q
}

func lendOne(m Log, q *consumer.Queue, key string) []consumer.Leased {
	m.T.Helper()
	m.Put(kfka.Message{Topic: "t", Key: key})
	leased := lease(m, q, 1)
	if len(leased) != 1 || !isLent(leased[0]) {
		m.T.Fatalf("got %+v, want one message from memory", leased)
	}
	return leased
}

func TestLentMessageCanBeSettledThroughAnotherProcess(t *testing.T) {
	testdb.EachStore(t, func(t *testing.T, s testdb.Stores) {
		m, other := New(t, s.Open()), New(t, s.Open())
		q := lendingQueue(m)
		first, second := lendOne(m, q, "ada"), lendOne(m, q, "bob")
		settle(other, openQueue(other), first, nil)
		Check(t, q.Close(m.Ctx))
		settle(other, openQueue(other), second, nil)
		awaitStatus(m, "all is done", func(s consumer.Status) bool { return s.Lag == 0 })
	})
}

func TestLentMessagesObeyOperators(t *testing.T) {
	for name, act := range map[string]func(Log) error{
		"erase": func(m Log) error { return second(m.Erase(m.Ctx, predicate.All().Key("ada"))) },
		"pause": func(m Log) error { return consumer.Pause(m.Ctx, m.Manager, "c") },
		"skip":  func(m Log) error { return consumer.Skip(m.Ctx, m.Manager, "c", 21) },
	} {
		onFakeClock(t, func(t *testing.T, m Log) {
			q := lendingQueue(m)
			m.Put(keyed("ada")...)
			time.Sleep(100 * time.Millisecond)
			Check(t, act(m))
			time.Sleep(time.Second)
			Equal(t, "leased after "+name, len(lease(m, q, 1)), 0)
		})
	}
}

func second[T any](_ T, err error) error { return err }

func TestRedrivenMessageWaitsForALentOneOfItsKey(t *testing.T) {
	onFakeClock(t, func(t *testing.T, m Log) {
		q := lendingQueue(m)
		settle(m, q, lendOne(m, q, "ada"), consumer.Permanent(errFlaky))
		later := lendOne(m, q, "ada")
		Check(t, second(consumer.Redrive(m.Ctx, m.Manager, "c")))
		Equal(t, "leased meanwhile", len(lease(m, q, 1)), 0)
		settle(m, q, later, nil)
		Equal(t, "the redriven one", lease(m, q, 1)[0].Seq, 21)
	})
}

func TestLendingQueueGetsPastALongKey(t *testing.T) {
	for _, outcome := range []error{nil, consumer.RetryAfter(time.Hour, errFlaky)} {
		onFakeClock(t, func(t *testing.T, m Log) {
			q := lendingQueue(m)
			m.Fill(300, kfka.Message{Topic: "t", Key: "long", Payload: make([]byte, 100_000)})
			m.Put(keyed("ada")...)
			for range 100 {
				leased := lease(m, q, 2)
				if slices.ContainsFunc(leased, func(l consumer.Leased) bool { return l.Key == "ada" }) {
					return
				}
				time.Sleep(200 * time.Millisecond)
				settle(m, q, leased, outcome)
			}
			t.Errorf("with the outcome %v, another key waits behind the long one", outcome)
		})
	}
}

// repeating is a store that rolls an update back once if its context has a function, and calls the function between the tries.
type repeating struct {
	kfka.MessageStore
	contract.Ledger
}

func (s *repeating) Abilities() contract.Abilities {
	abilities := s.MessageStore.Abilities()
	abilities.Ledger = s
	return abilities
}

type repeatedKey struct{}

func (s *repeating) Update(ctx context.Context, name string, change func(contract.Book) error) error {
	if between, isRepeated := ctx.Value(repeatedKey{}).(func()); isRepeated {
		_ = s.Ledger.Update(ctx, name, func(b contract.Book) error { return errors.Join(change(b), errFlaky) })
		between()
	}
	return s.Ledger.Update(ctx, name, change)
}

func TestLeaseKeepsNothingOfAnUpdateThatWasRolledBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		inner := memory.New()
		m := New(t, &repeating{MessageStore: inner, Ledger: inner.Abilities().Ledger})
		open(m, onT, byKey)
		m.Put(keyed("ada bob")...)
		q := openQueue(m)
		lease(m, q, 1)
		pause := func() { Check(t, consumer.Pause(m.Ctx, m.Manager, "c")) }
		leased, err := q.Lease(context.WithValue(m.Ctx, repeatedKey{}, pause), consumer.Loan{})
		Check(t, err)
		Equal(t, "leased", len(leased), 0)
	})
}

func TestBacklogIsNotCopiedWhileDeliveriesKeepWorkersBusy(t *testing.T) {
	onFakeClock(t, func(t *testing.T, m Log) {
		open(m, onT, byKey)
		m.Put(inTurns(10_000, 100)...)
		q := openQueue(m)
		for range 100 {
			leased := lease(m, q, 5)
			time.Sleep(100 * time.Millisecond)
			settle(m, q, leased, nil)
		}
		status, err := consumer.Describe(m.Ctx, m.Manager, "c")
		Check(t, err)
		if status.Position > 3000 {
			t.Errorf("500 messages are done, and all up to %d have been set aside", status.Position)
		}
	})
}

func TestRetriesLeaveRoomForNewKeys(t *testing.T) {
	onFakeClock(t, func(t *testing.T, m Log) {
		q := lendingQueue(m)
		m.Put(inTurns(20, 20)...)
		for round := range 110 {
			if round == 100 {
				m.Put(keyed("ada")...)
			}
			leased := lease(m, q, 1)
			if leased[0].Key == "ada" {
				return
			}
			time.Sleep(100 * time.Millisecond)
			settle(m, q, leased, consumer.RetryAfter(time.Second, errFlaky))
		}
		t.Error("a new key did not come in ten fetches")
	})
}

func TestWorkerThatHangsUpCostsOthersNoLease(t *testing.T) {
	m := testdb.SQLite(t).Manager(t)
	q := lendingQueue(m)
	ada, bob := lendOne(m, q, "ada"), lendOne(m, q, "bob")
	gone, cancel := context.WithCancel(m.Ctx)
	cancel()
	_, err := q.Settle(gone, []consumer.Outcome{{Receipt: bob[0].Receipt, Extend: time.Minute}})
	WantError(t, err, context.Canceled)
	settle(m, q, append(ada, bob...), nil)
}

func TestRedefinitionLeavesOneLeaseForOneKey(t *testing.T) {
	onFakeClock(t, func(t *testing.T, m Log) {
		open(m, onT, byKey)
		m.Put(keyed("ada bob cy")...)
		q := openQueue(m)
		Equal(t, "leased by key", len(lease(m, q, 3)), 3)
		open(m, onT, consumer.WithRedefine())
		lease(m, q, 1)
		time.Sleep(21 * time.Second) // the leases end
		Equal(t, "leased without a partitioner", len(lease(m, q, 3)), 1)
	})
}

func TestCompactedMessageThatIsErasedIsNotSetAside(t *testing.T) {
	onFakeClock(t, func(t *testing.T, m Log) {
		q := lendingQueue(m)
		first := lendOne(m, q, "ada")
		m.Put(keyed("ada ada")...)
		time.Sleep(100 * time.Millisecond)
		m.Retain(evict.Policy{Compact: []string{"t"}})
		m.Sweep()
		m.EraseAll(predicate.All().Key("ada"))
		time.Sleep(2 * time.Second)
		Check(t, second(q.Settle(m.Ctx, []consumer.Outcome{{Receipt: first[0].Receipt}})))
		Equal(t, "leased", len(lease(m, q, 5)), 0)
	})
}

// downable is a store whose consumers cannot write while it is down.
type downable struct {
	kfka.MessageStore
	contract.Ledger
	isDown atomic.Bool
}

func newDownable(inner kfka.MessageStore) *downable {
	return &downable{MessageStore: inner, Ledger: inner.Abilities().Ledger}
}

func (s *downable) Abilities() contract.Abilities {
	abilities := s.MessageStore.Abilities()
	abilities.Ledger = s
	return abilities
}

func (s *downable) Update(ctx context.Context, name string, change func(contract.Book) error) error {
	if s.isDown.Load() {
		return kfka.ErrUnavailable
	}
	return s.Ledger.Update(ctx, name, change)
}

func (s *downable) Save(ctx context.Context, all []contract.Progress) ([]string, error) {
	if s.isDown.Load() {
		return nil, kfka.ErrUnavailable
	}
	return s.Ledger.Save(ctx, all)
}

func TestSettleReturnsAfterALongOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := newDownable(memory.New())
		m := New(t, store)
		q := lendingQueue(m)
		ack := []consumer.Outcome{{Receipt: lendOne(m, q, "ada")[0].Receipt}}
		store.isDown.Store(true)
		WantError(t, second(q.Settle(m.Ctx, ack)), kfka.ErrUnavailable)
		time.Sleep(20 * time.Second)
		store.isDown.Store(false)
		Check(t, second(q.Settle(m.Ctx, ack)))
		Equal(t, "what comes again", lease(m, q, 1)[0].Key, "ada")
	})
}

func TestRedrivenMessageWaitsForALenderThatCannotWrite(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		inner := memory.New()
		store := newDownable(inner)
		m, other := New(t, store), New(t, inner)
		q := lendingQueue(m)
		settle(m, q, lendOne(m, q, "ada"), consumer.Permanent(errFlaky))
		lendOne(m, q, "ada")
		store.isDown.Store(true)
		defer store.isDown.Store(false)
		Check(t, second(consumer.Redrive(m.Ctx, other.Manager, "c")))
		leased, err := openQueue(other).Lease(m.Ctx, consumer.Loan{Wait: 2 * time.Second})
		Check(t, err)
		Equal(t, "leased while the key is lent", len(leased), 0)
	})
}
