package consumer_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kfka-go/eventlog/consumer"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/predicate"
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
		alwaysFail := consumer.Each(func(context.Context, kfka.Message) error { return errFlaky })
		for range 6 {
			stop := run(m, c, alwaysFail, quietly(consumer.Options{MaxTries: 3}))
			time.Sleep(4 * time.Second)
			stop()
		}
		if dead := len(deadLetters(m)); dead > 8 { // each start counts four tries
			t.Errorf("got %d dead letters", dead)
		}
	})
}

func TestRepeatedAckSparesARedrivenMessage(t *testing.T) {
	onFakeClock(t, func(t *testing.T, m Log) {
		m.Put(keyed("ada bob")...)
		c := open(m, onT)
		stop := run(m, c, failFor("ada", consumer.Permanent(errFlaky), new(seen)), quietly(consumer.Options{}))
		Check(t, c.WaitCaughtUp(m.Ctx))
		stop()
		m.Put(keyed("bob")...)
		WantSeqs(t, fetch(m, c, consumer.Limits{}), 3)
		Check(t, c.Ack(m.Ctx, 3))
		Check(t, second(consumer.Redrive(m.Ctx, m.Manager, "c")))
		WantSeqs(t, fetch(m, c, consumer.Limits{}), 1)
		Check(t, c.Ack(m.Ctx, 3))
		status, err := consumer.Describe(m.Ctx, m.Manager, "c")
		Check(t, err)
		Equal(t, "lag", status.Lag, 1)
	})
}
