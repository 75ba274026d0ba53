package consumer_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kfka-go/eventlog/consumer"
	"github.com/kfka-go/eventlog/internal/test/testdb"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/store/memory"
)

var (
	byKey    = consumer.WithPartitioner(consumer.ByMessageKey())
	errFlaky = errors.New("the endpoint is down")
)

// quickly adds short pauses, and keeps failures out of the test's output.
func quickly(opts consumer.Options) consumer.Options {
	opts.MaxBackoff = 20 * time.Millisecond
	return quietly(opts)
}

func quietly(opts consumer.Options) consumer.Options {
	opts.OnError = func(consumer.Failure) {}
	return opts
}

// failFor fails the messages of one key, and collects the others.
func failFor(key string, err error, others *seen) consumer.Handler {
	return consumer.Each(func(ctx context.Context, msg kfka.Message) error {
		if msg.Key == key {
			return err
		}
		return others.add(ctx, []kfka.Message{msg})
	})
}

func awaitStatus(m Log, what string, test func(consumer.Status) bool) (status consumer.Status) {
	m.T.Helper()
	Eventually(m.T, what, func() bool {
		var err error
		status, err = consumer.Describe(m.Ctx, m.Manager, "c")
		Check(m.T, err)
		return test(status)
	})
	return status
}

// inTurns returns count messages that take the keys "0" and up in turn.
func inTurns(count, keys int) []kfka.Message {
	msgs := make([]kfka.Message, count)
	for i := range msgs {
		msgs[i] = kfka.Message{Topic: "t", Key: fmt.Sprint(i % keys)}
	}
	return msgs
}

func wantOnceAndInOrder(t *testing.T, msgs []kfka.Message, count int) {
	t.Helper()
	latest := map[string]int64{}
	for _, msg := range msgs {
		if msg.Seq <= latest[msg.Key] {
			t.Fatalf("key %s: %d came after %d", msg.Key, msg.Seq, latest[msg.Key])
		}
		latest[msg.Key] = msg.Seq
	}
	Equal(t, "handled", len(msgs), count)
}

func TestDeadKeyHoldsUpNoOtherHoweverMuchWaitsBehindIt(t *testing.T) {
	testdb.EachStore(t, func(t *testing.T, s testdb.Stores) {
		m := New(t, s.Open())
		msgs := inTurns(1200, 100)
		for i := 0; i < len(msgs); i += 100 {
			msgs[i].Payload = make([]byte, 1<<20) // together more than a process keeps in memory
		}
		m.Put(msgs...)
		var got seen
		c := open(m, onT, byKey)
		stop := run(m, c, failFor("0", errFlaky, &got), quickly(consumer.Options{Workers: 8}))
		status := awaitStatus(m, "the other keys are done", func(s consumer.Status) bool { return s.Position == 1200 && s.Lag == 12 })
		stop()
		wantOnceAndInOrder(t, got.all(), 1188)
		stuck := status.Stuck[0]
		Equal(t, "what is stuck", fmt.Sprintln(len(status.Stuck), stuck.Seq, stuck.Key, stuck.LastError), "1 1 0 the endpoint is down\n")

		next := New(t, s.Open())
		run(next, open(next, onT, byKey), consumer.Batches(got.add), consumer.Options{Workers: 8})
		Check(t, c.WaitCaughtUp(m.Ctx))
		wantOnceAndInOrder(t, got.all(), 1200)
	})
}

func TestOutageMakesNoDeadLetters(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := New(t, memory.New())
		var got seen
		var failedCalls atomic.Int64
		start := time.Now()
		c := open(m, onT, byKey)
		run(m, c, consumer.Each(func(ctx context.Context, msg kfka.Message) error {
			if since := time.Since(start); since > time.Second && since < 6*time.Second {
				failedCalls.Add(1)
				return errFlaky
			}
			return got.add(ctx, []kfka.Message{msg})
		}), quietly(consumer.Options{Workers: 8, MaxTries: 5}))
		for _, msg := range inTurns(1600, 1000) {
			m.Put(msg)
			time.Sleep(5 * time.Millisecond)
		}
		Check(t, c.WaitCaughtUp(m.Ctx))
		wantOnceAndInOrder(t, got.all(), 1600)
		if calls := failedCalls.Load(); calls < 5 || calls > 40 {
			t.Errorf("the outage saw %d calls, want a few probes", calls)
		}
	})
}

func TestAsManyCallsRunAsThereAreWorkers(t *testing.T) {
	const workers = 1000
	m := New(t, memory.New())
	m.Put(inTurns(workers, workers)...)
	var entered sync.WaitGroup
	entered.Add(workers)
	c := open(m, onT, byKey)
	run(m, c, consumer.Each(func(context.Context, kfka.Message) error {
		entered.Done()
		entered.Wait()
		return nil
	}), consumer.Options{Workers: workers})
	Check(t, c.WaitFor(m.Ctx, workers))
}

func TestHangingHandlerHoldsUpOnlyItsKeyWhenAProcessJoins(t *testing.T) {
	testdb.EachStore(t, func(t *testing.T, s testdb.Stores) {
		m, second := New(t, s.Open()), New(t, s.Open())
		var got seen
		entered, release := make(chan struct{}), make(chan struct{})
		handler := consumer.Each(func(ctx context.Context, msg kfka.Message) error {
			if msg.Seq == 1 {
				close(entered)
				<-release
			}
			return got.add(ctx, []kfka.Message{msg})
		})
		m.Put(inTurns(1, 1)...)
		c := open(m, onT, byKey)
		run(m, c, handler, consumer.Options{Workers: 2})
		<-entered
		run(second, open(second, onT, byKey), handler, consumer.Options{Workers: 2})
		awaitStatus(m, "both have partitions", func(s consumer.Status) bool {
			return s.Members == 2 && s.Processes[0].Partitions > 0 && s.Processes[1].Partitions > 0
		})
		m.Put(inTurns(200, 100)...)
		Eventually(t, "the other keys are done", func() bool { return len(got.all()) == 198 })
		close(release)
		Check(t, c.WaitCaughtUp(m.Ctx))
		wantOnceAndInOrder(t, got.all(), 201)
	})
}

func TestTriesOutlastARestartAndNotASeek(t *testing.T) {
	testdb.EachStore(t, func(t *testing.T, s testdb.Stores) {
		m := New(t, s.Open())
		m.PutOn("t")
		c := open(m, onT)
		tries := make(chan int, 10)
		failUntil := func(last int) consumer.Handler {
			return consumer.Each(func(ctx context.Context, _ kfka.Message) error {
				tries <- consumer.Try(ctx)
				if consumer.Try(ctx) < last {
					return errFlaky
				}
				return nil
			})
		}
		stop := run(m, c, failUntil(3), quietly(consumer.Options{MaxTries: 3, MinBackoff: time.Hour}))
		status := awaitStatus(m, "it has failed", func(s consumer.Status) bool { return s.Failing == 1 })
		if pause := time.Until(status.Stuck[0].NextTry); pause <= 20*time.Minute {
			t.Fatalf("the next try is in %v, want over 20 minutes", pause)
		}
		stop()

		run(m, c, failUntil(3), quickly(consumer.Options{MaxTries: 3}))
		hurried, err := consumer.RetryNow(m.Ctx, m.Manager, "c")
		Check(t, errors.Join(err, c.WaitCaughtUp(m.Ctx)))
		Check(t, errors.Join(c.Seek(m.Ctx, onT.FromStart()), c.WaitCaughtUp(m.Ctx)))
		Equal(t, "hurried, and the tries", fmt.Sprint(hurried, <-tries, <-tries, <-tries, <-tries, <-tries, <-tries), "1 1 2 3 1 2 3")
	})
}

func TestKindsOfFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := New(t, memory.New())
		m.Put(keyed("permanent later slow")...)
		start := time.Now()
		var laterTry atomic.Int64
		c := open(m, onT, byKey)
		run(m, c, consumer.Each(func(ctx context.Context, msg kfka.Message) error {
			switch {
			case msg.Key == "permanent":
				return fmt.Errorf("wrapped: %w", consumer.Permanent(errFlaky))
			case msg.Key == "slow":
				<-ctx.Done()
				return ctx.Err()
			case time.Since(start) < 30*time.Second:
				return consumer.RetryAfter(10*time.Second, errFlaky)
			}
			laterTry.Store(int64(consumer.Try(ctx)))
			return nil
		}), quietly(consumer.Options{Workers: 3, MaxTries: 2, Timeout: time.Second}))
		Check(t, c.WaitCaughtUp(m.Ctx))
		Equal(t, "the try that was put off three times", laterTry.Load(), 1)
		var letters string
		for _, letter := range deadLetters(m) {
			letters += fmt.Sprintln(letter.Key, letter.Tries, letter.Error)
		}
		Equal(t, "dead letters", letters, "permanent 1 wrapped: the endpoint is down\nslow 2 context deadline exceeded\n")
	})
}

func TestBadMessageInALargeBatchIsFoundInFewCalls(t *testing.T) {
	onFakeClock(t, func(t *testing.T, m Log) {
		m.Put(inTurns(4096, 50)...)
		var got seen
		var calls atomic.Int64
		c := open(m, onT, byKey)
		run(m, c, consumer.Batches(func(ctx context.Context, msgs []kfka.Message) error {
			calls.Add(1)
			if slices.Contains(Seqs(msgs), 1000) {
				return consumer.Permanent(errFlaky)
			}
			return got.add(ctx, msgs)
		}), quietly(consumer.Options{BatchSize: 4096}))
		Check(t, c.WaitCaughtUp(m.Ctx))
		wantOnceAndInOrder(t, got.all(), 4095)
		Equal(t, "the dead letter", deadLetters(m)[0].Seq, 1000)
		if calls.Load() > 100 {
			t.Errorf("it took %d calls", calls.Load())
		}
	})
}
