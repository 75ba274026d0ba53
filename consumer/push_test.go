package consumer_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/kfka-go/eventlog/consumer"
	"github.com/kfka-go/eventlog/internal/test/testdb"
	"github.com/kfka-go/eventlog/internal/test/testgen"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/predicate"
	"github.com/kfka-go/eventlog/store/memory"
)

// run starts c, and returns a function that stops it and waits.
func run(m Log, c *consumer.Consumer, handler consumer.Handler, opts consumer.Options) (stop func()) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(m.Ctx))
	done := make(chan error, 1)
	go func() { done <- c.Run(ctx, handler, opts) }()
	stop = sync.OnceFunc(func() {
		cancel()
		Check(m.T, <-done)
	})
	m.T.Cleanup(stop)
	return stop
}

// seen collects what handlers get.
type seen struct {
	mu   sync.Mutex
	msgs []kfka.Message
}

func (s *seen) add(_ context.Context, msgs []kfka.Message) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.msgs = append(s.msgs, msgs...)
	return nil
}

func (s *seen) all() []kfka.Message {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.msgs)
}

// Members join and leave at random while messages flow. Nobody crashes, so nothing may repeat.
func TestGroupHandlesEachMessageOnceAndEachKeyInOrder(t *testing.T) {
	testdb.EachStore(t, func(t *testing.T, s testdb.Stores) {
		m, random := New(t, s.Open()), testgen.New(1)
		var all seen
		var stops []func()
		var last int64
		for round := range 7 {
			if len(stops) < 2 || random.IntN(3) > 0 {
				member, busy := New(t, s.Open()), new(atomic.Bool)
				c := open(member, predicate.All(), consumer.WithPartitioner(consumer.ByTopic()))
				stops = append(stops, run(member, c, consumer.Batches(func(ctx context.Context, msgs []kfka.Message) error {
					busy.Store(true)
					return all.add(ctx, msgs)
				}), consumer.Options{Workers: 1 + round%3, BatchSize: 7}))
				Eventually(t, "the newcomer has work", func() bool {
					topics := make([]string, 20)
					for i := range topics {
						topics[i] = fmt.Sprint("key", random.IntN(100))
					}
					last = m.PutOn(topics...)[19].Seq
					return busy.Load()
				})
				continue
			}
			i := random.IntN(len(stops))
			stops[i]()
			stops = slices.Delete(stops, i, i+1)
		}
		Check(t, consumer.WaitFor(m.Ctx, m.Manager, "c", last))
		latest := map[string]int64{}
		for _, msg := range all.all() {
			if msg.Seq <= latest[msg.Topic] {
				t.Fatalf("%s: %d came after %d", msg.Topic, msg.Seq, latest[msg.Topic])
			}
			latest[msg.Topic] = msg.Seq
		}
		Equal(t, "handled", int64(len(all.all())), last)
	})
}

func TestEachWorkerHasItsHandlerAndHooks(t *testing.T) {
	m := New(t, memory.New())
	m.Fill(40, kfka.Message{Topic: "t"})
	var started, handled, exited [4]int // each element has one user at a time
	c := open(m, onT, consumer.WithPartitioner(consumer.RoundRobin()), consumer.WithPartitions(4))
	stop := run(m, c, consumer.PerWorker(func(worker int) consumer.Handler {
		return consumer.Each(func(context.Context, kfka.Message) error { handled[worker]++; return nil })
	}), consumer.Options{
		Workers: 4,
		OnStart: func(_ context.Context, worker int) error { started[worker]++; return nil },
		OnExit:  func(worker int, _ error) { exited[worker]++ },
	})
	Check(t, c.WaitFor(m.Ctx, 40))
	stop()
	Equal(t, "calls", [3][4]int{started, handled, exited}, [3][4]int{{1, 1, 1, 1}, {10, 10, 10, 10}, {1, 1, 1, 1}})
}

func TestFailingMessageIsNeverSkipped(t *testing.T) {
	m := New(t, memory.New())
	m.PutOn("t", "t", "t")
	var calls []int64
	var tries []int
	c := open(m, onT)
	stop := run(m, c, consumer.Each(func(_ context.Context, msg kfka.Message) error {
		calls = append(calls, msg.Seq)
		if len(calls) == 2 {
			panic("boom")
		}
		if len(calls) == 3 {
			return errors.New("not yet")
		}
		return nil
	}), consumer.Options{MaxBackoff: time.Millisecond, OnError: func(f consumer.Failure) { tries = append(tries, f.Try) }})
	Check(t, c.WaitFor(m.Ctx, 3))
	stop()
	Equal(t, "calls and tries", fmt.Sprint(calls, tries), "[1 2 2 2 3] [1 2]")
}

func TestDeadLetterIsDrivenAgainToItsOwnConsumer(t *testing.T) {
	testdb.EachStore(t, func(t *testing.T, s testdb.Stores) {
		m := New(t, s.Open())
		poison := kfka.Message{Topic: "t", Type: "poison", Properties: map[string]string{"user": `"1"`}, Payload: []byte("x")}
		m.Put(kfka.Message{Topic: "t"}, poison, kfka.Message{Topic: "t"})
		var cured atomic.Bool
		var got, others seen
		c, other := open(m, predicate.All()), openAs(m, "other", onT)
		run(m, other, consumer.Batches(others.add), consumer.Options{})
		run(m, c, consumer.Batches(func(ctx context.Context, msgs []kfka.Message) error {
			if !cured.Load() && slices.ContainsFunc(msgs, func(msg kfka.Message) bool { return msg.Type == "poison" }) {
				return errors.New("indigestible")
			}
			return got.add(ctx, msgs)
		}), consumer.Options{MaxTries: 3, DeadLetterTopic: "dead", MaxBackoff: time.Millisecond})
		Check(t, c.WaitFor(m.Ctx, 4))
		Equal(t, "error", m.History(predicate.Topic("dead"))[0].Properties[consumer.DeadError], "indigestible")

		cured.Store(true)
		for _, want := range []int{1, 0} {
			n, err := consumer.Redrive(m.Ctx, m.Manager, "c")
			Check(t, err)
			Equal(t, "redriven", n, want)
		}
		Check(t, errors.Join(c.WaitCaughtUp(m.Ctx), other.WaitCaughtUp(m.Ctx)))
		WantSeqs(t, others.all(), 1, 2, 3)
		WantSeqs(t, got.all(), 1, 3, 2)
		WantSeqs(t, m.History(onT), 1, 2, 3)
		again := got.all()[2]
		fields := []string{again.Topic, again.Type, again.Properties["user"], string(again.Payload)}
		Equal(t, "message", strings.Join(fields, " "), `t poison "1" x`)
	})
}

func TestMessageWithTheMostPropertiesBecomesADeadLetterAndComesBack(t *testing.T) {
	var deadCount atomic.Int64
	store := memory.New()
	m := New(t, store, kfka.WithMaxPayload(10), kfka.WithHooks(kfka.Hooks{DeadLetter: func(string) { deadCount.Add(1) }}))
	quotes := strings.Repeat(`"`, kfka.MaxPropertyBytes-1)
	New(t, store).Put(kfka.Message{Topic: "t", Properties: map[string]string{"q": quotes}, Payload: make([]byte, kfka.DefaultMaxPayload)})
	var got seen
	c := open(m, predicate.All())
	run(m, c, consumer.Batches(func(ctx context.Context, msgs []kfka.Message) error {
		if deadCount.Load() == 0 {
			return errors.New("indigestible")
		}
		return got.add(ctx, msgs)
	}), consumer.Options{MaxTries: 1, DeadLetterTopic: "dead"})
	Check(t, c.WaitFor(m.Ctx, 1))
	n, err := consumer.Redrive(m.Ctx, m.Manager, "c")
	Check(t, errors.Join(err, c.WaitCaughtUp(m.Ctx)))
	Equal(t, "dead letters, and how many were redriven", fmt.Sprint(deadCount.Load(), n), "1 1")
	WantSeqs(t, got.all(), 1)
	redriven := got.all()[0]
	Equal(t, "property", redriven.Properties["q"], quotes)
	Equal(t, "payload bytes", len(redriven.Payload), kfka.DefaultMaxPayload)
}

func TestFailedTransactionLeavesNoTrace(t *testing.T) {
	testdb.Each(t, func(t *testing.T, l testdb.Log) {
		m, table := l.Manager(t), l.OwnTable(t, "seen", "seq INT")
		m.PutOn("t", "t", "t")
		c := open(m, onT)
		run(m, c, consumer.EachTx(func(ctx context.Context, tx *sql.Tx, msg kfka.Message) error {
			if _, err := tx.ExecContext(ctx, fmt.Sprintf("INSERT INTO %s VALUES (%d)", table, msg.Seq)); err != nil || msg.Seq != 2 {
				return err
			}
			return errors.New("after the write")
		}), consumer.Options{MaxTries: 2, DeadLetterTopic: "dead", MaxBackoff: time.Millisecond})
		Check(t, c.WaitFor(m.Ctx, 3))
		Equal(t, "sum", testdb.Number(t, l.DB(t), "SELECT SUM(seq) FROM "+table), 4)
		WantSeqs(t, m.History(predicate.Topic("dead")), 4)
	})
}

func TestSlowTransactionsStayWithinTheLease(t *testing.T) {
	testdb.Each(t, func(t *testing.T, l testdb.Log) {
		m := l.Manager(t)
		m.Fill(60, kfka.Message{Topic: "t"})
		c := open(m, onT, consumer.WithLease(time.Second))
		run(m, c, consumer.EachTx(func(context.Context, *sql.Tx, kfka.Message) error {
			time.Sleep(25 * time.Millisecond) // together, the calls outlast the lease
			return nil
		}), consumer.Options{})
		Check(t, c.WaitCaughtUp(m.Ctx))
	})
}

func TestClosingTwiceKeepsARunningHandlersAcknowledgement(t *testing.T) {
	testdb.EachStore(t, func(t *testing.T, s testdb.Stores) {
		m := New(t, s.Open())
		m.PutOn("t", "t")
		c, entered := open(m, onT), make(chan struct{})
		run(m, c, consumer.Each(func(ctx context.Context, _ kfka.Message) error {
			close(entered)
			time.Sleep(500 * time.Millisecond) // neither Close may cancel the call meanwhile
			return ctx.Err()
		}), consumer.Options{})
		<-entered
		var wg sync.WaitGroup
		for range 2 {
			wg.Go(func() { Check(t, c.Close(m.Ctx)) })
		}
		wg.Wait()
		WantSeqs(t, fetch(m, open(m, onT), consumer.Limits{}), 2)
	})
}

func TestRunningConsumerFollowsASeek(t *testing.T) {
	testdb.EachStore(t, func(t *testing.T, s testdb.Stores) {
		m := New(t, s.Open())
		m.PutOn("t", "t")
		var got seen
		c := open(m, onT)
		run(m, c, consumer.Batches(got.add), consumer.Options{})
		Check(t, c.WaitFor(m.Ctx, 2))
		Check(t, consumer.Seek(m.Ctx, m.Manager, "c", predicate.All().After(1)))
		Check(t, c.WaitFor(m.Ctx, 2))
		WantSeqs(t, got.all(), 1, 2, 2)
	})
}

func Example() {
	ctx := context.Background()
	m, err := kfka.New(ctx, memory.New())
	if err != nil {
		log.Fatal(err)
	}
	defer m.Close(ctx)
	if _, err := m.PublishAll(ctx, []kfka.Message{{Topic: "mail"}, {Topic: "mail"}}); err != nil {
		log.Fatal(err)
	}

	for range 2 { // two runs of a program
		c, err := consumer.Open(ctx, m, "mailer", predicate.Topic("mail"))
		if err != nil {
			log.Fatal(err)
		}
		msgs, err := c.Fetch(ctx, consumer.Limits{MaxCount: 1})
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(msgs[0].Seq, c.Ack(ctx, msgs[0].Seq), c.Close(ctx))
	}
	// Output:
	// 1 <nil> <nil>
	// 2 <nil> <nil>
}
