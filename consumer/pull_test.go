package consumer_test

import (
	"context"
	"fmt"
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

func TestMain(m *testing.M) { testdb.Main(m) }

var onT = predicate.Topic("t")

func open(m Log, p predicate.Predicate, opts ...consumer.Option) *consumer.Consumer {
	m.T.Helper()
	return openAs(m, "c", p, opts...)
}

func openAs(m Log, name string, p predicate.Predicate, opts ...consumer.Option) *consumer.Consumer {
	m.T.Helper()
	c, err := consumer.Open(m.Ctx, m.Manager, name, p, opts...)
	Check(m.T, err)
	m.T.Cleanup(func() { Check(m.T, c.Close(context.WithoutCancel(m.Ctx))) })
	return c
}

func fetch(m Log, c *consumer.Consumer, limits consumer.Limits) []kfka.Message {
	m.T.Helper()
	msgs, err := c.Fetch(m.Ctx, limits)
	Check(m.T, err)
	return msgs
}

func exactly(n int) consumer.Limits { return consumer.Limits{MinCount: n, MaxCount: n} }

func TestUnacknowledgedMessagesComeAgain(t *testing.T) {
	testdb.EachStore(t, func(t *testing.T, s testdb.Stores) {
		m := New(t, s.Open())
		m.Fill(10, kfka.Message{Topic: "t", Payload: []byte("abc")})
		c := open(m, onT)
		WantSeqs(t, fetch(m, c, exactly(6)), Range(1, 6)...)
		Check(t, c.Ack(m.Ctx, 2))
		backlog, err := c.Pending(m.Ctx)
		Check(t, err)
		Equal(t, "pending", backlog, consumer.Backlog{Count: 8, Bytes: 24})
		if c.Ack(m.Ctx, 7) == nil {
			t.Fatal("message 7 was acknowledged before it was fetched")
		}
		Check(t, c.AckAsync(4))
		Check(t, c.Close(m.Ctx))
		_, err = c.Fetch(m.Ctx, consumer.Limits{})
		WantError(t, err, kfka.ErrClosed)

		next := New(t, s.Open())
		WantSeqs(t, fetch(next, open(next, onT.Rewind(1)), exactly(6)), Range(5, 10)...)
	})
}

func TestLimitsShapeABatch(t *testing.T) { synctest.Test(t, limitsShapeABatch) }

func limitsShapeABatch(t *testing.T) {
	m := New(t, memory.New())
	c := open(m, onT)
	WantSeqs(t, fetch(m, c, consumer.Limits{Wait: time.Nanosecond}))
	m.Fill(20, kfka.Message{Topic: "t", Payload: make([]byte, 10)})

	peeked, err := c.Peek(m.Ctx, exactly(20))
	Check(t, err)
	peeked[0].Payload[0] = 1
	first := fetch(m, c, consumer.Limits{MaxBytes: 5})
	WantSeqs(t, first, 1)
	Equal(t, "the payload after a peek changed it", first[0].Payload[0], 0)
	WantSeqs(t, fetch(m, c, consumer.Limits{MaxBytes: 29}), 2, 3)
	WantSeqs(t, fetch(m, c, consumer.Limits{MinBytes: 21}), 4, 5, 6)
	offered := 0
	WantSeqs(t, fetch(m, c, consumer.Limits{StopBefore: func(kfka.Message) bool { offered++; return offered == 3 }}), 7, 8)
	WantSeqs(t, fetch(m, c, consumer.Limits{MinCount: 100, Wait: time.Millisecond}), Range(9, 20)...)

	// A short wait is no reason to miss what was there all along.
	WantSeqs(t, fetch(m, openAs(m, "late", onT), consumer.Limits{Wait: time.Nanosecond}), Range(1, 20)...)
}

func TestSeekListAndDelete(t *testing.T) {
	testdb.EachStore(t, func(t *testing.T, s testdb.Stores) {
		m := New(t, s.Open())
		sent := m.PutOn("t", "other", "t", "t", "other")
		c, all := open(m, onT.Rewind(0)), predicate.All()
		for _, step := range []struct {
			start predicate.Predicate
			want  []int64
		}{{all.FromStart(), []int64{1, 3, 4}}, {all, nil}, {all.Rewind(2), []int64{3, 4}}, {onT.LastSeenID(sent[2].ID), []int64{4}}} {
			Check(t, c.Seek(m.Ctx, step.start))
			limits := exactly(len(step.want))
			if len(step.want) == 0 {
				limits.Wait = time.Millisecond
			}
			WantSeqs(t, fetch(m, c, limits), step.want...)
		}
		infos, err := consumer.List(m.Ctx, m.Manager)
		Check(t, err)
		infos[0].OldestSeconds = 0
		wantInfos := []consumer.Info{{Name: "c", Filter: `topic "t"`, Partitions: 1, Members: 1, Position: 3, Lag: 1}}
		Equal(t, "list", fmt.Sprint(infos), fmt.Sprint(wantInfos))

		Check(t, consumer.Delete(m.Ctx, m.Manager, "c"))
		WantError(t, c.Ack(m.Ctx, 4), consumer.ErrFenced)
		_, err = c.Fetch(m.Ctx, consumer.Limits{})
		WantError(t, err, consumer.ErrNotFound)
		WantError(t, consumer.Delete(m.Ctx, m.Manager, "c"), consumer.ErrNotFound)
	})
}

func TestAnotherFilterMustBeAskedFor(t *testing.T) {
	testdb.EachStore(t, func(t *testing.T, s testdb.Stores) {
		m := New(t, s.Open())
		m.PutOn("t", "t", "u")
		old := open(m, onT)
		Check(t, old.Ack(m.Ctx, fetch(m, old, exactly(1))[0].Seq))
		wider := predicate.Topic("t", "u")
		_, err := consumer.Open(m.Ctx, m.Manager, "c", wider)
		WantError(t, err, consumer.ErrDefinitionChanged)
		WantSeqs(t, fetch(m, open(m, wider, consumer.WithRedefine()), exactly(2)), 2, 3)
		_, err = old.Fetch(m.Ctx, exactly(5))
		WantError(t, err, consumer.ErrDefinitionChanged)
	})
}

func TestEvictionStopsAConsumerUntilItIsMoved(t *testing.T) {
	testdb.EachStore(t, func(t *testing.T, s testdb.Stores) {
		m := New(t, s.Open())
		c := open(m, onT)
		m.PutOn("t", "t")
		fetch(m, c, exactly(2))
		Check(t, m.Clear(m.Ctx))
		m.PutOn("t")
		_, err := c.Pending(m.Ctx)
		WantError(t, err, kfka.ErrHistoryLost)
		Check(t, c.Close(m.Ctx))

		c = open(m, onT)
		ignore := consumer.Each(func(context.Context, kfka.Message) error { return nil })
		WantError(t, c.Run(m.Ctx, ignore, consumer.Options{}), kfka.ErrHistoryLost)
		_, err = c.Fetch(m.Ctx, consumer.Limits{})
		WantError(t, err, kfka.ErrHistoryLost)
		Check(t, c.Seek(m.Ctx, predicate.All().FromStart()))
		WantSeqs(t, fetch(m, c, consumer.Limits{}), 3)
	})
}

func TestRetentionCanWaitForConsumersAndQuietOnesAdvance(t *testing.T) {
	testdb.EachStore(t, func(t *testing.T, s testdb.Stores) {
		m := New(t, s.Open(), kfka.WithRetention(evict.Policy{MaxCount: 1, WaitForConsumers: true, Interval: time.Hour}))
		c, quiet := open(m, onT), openAs(m, "quiet", predicate.Topic("quiet"))
		m.Fill(10, kfka.Message{Topic: "t"})
		fetch(m, c, exactly(10))
		Check(t, c.Ack(m.Ctx, 4))
		Equal(t, "evicted", m.Sweep(), 0)
		WantSeqs(t, fetch(m, quiet, consumer.Limits{Wait: time.Millisecond}))
		Check(t, quiet.WaitFor(m.Ctx, 10))
		Equal(t, "evicted", m.Sweep(), 4)
	})
}

// cutOff is a store whose process can stop reaching the ledger, except to save.
type cutOff struct {
	kfka.MessageStore
	contract.Ledger
	frozen atomic.Bool
}

func (s *cutOff) Abilities() contract.Abilities {
	abilities := s.MessageStore.Abilities()
	abilities.Ledger = s
	return abilities
}

func (s *cutOff) Save(ctx context.Context, all []contract.Progress) ([]string, error) {
	if s.frozen.Load() && all[0].Position.Seq == 0 {
		return nil, nil // believes that it has its lease
	}
	return s.Ledger.Save(ctx, all)
}

func (s *cutOff) Pulses(ctx context.Context) (map[string]contract.Pulse, error) {
	if s.frozen.Load() {
		return nil, kfka.ErrUnavailable
	}
	return s.Ledger.Pulses(ctx)
}

func (s *cutOff) Update(ctx context.Context, name string, change func(contract.Book) error) error {
	if s.frozen.Load() {
		return kfka.ErrUnavailable
	}
	return s.Ledger.Update(ctx, name, change)
}

func TestDatabaseRefusesAFormerHoldersAcknowledgement(t *testing.T) {
	testdb.EachStore(t, func(t *testing.T, s testdb.Stores) {
		inner := s.Open()
		store := &cutOff{MessageStore: inner, Ledger: inner.Abilities().Ledger}
		m, other := New(t, store), New(t, s.Open())
		m.PutOn("t", "t")
		former, standby := open(m, onT, consumer.WithLease(time.Second)), open(other, onT)
		fetch(m, former, exactly(2))
		store.frozen.Store(true)
		WantSeqs(t, fetch(other, standby, exactly(2)), 1, 2)
		WantError(t, former.Ack(m.Ctx, 2), consumer.ErrFenced)
		store.frozen.Store(false)
		backlog, err := standby.Pending(m.Ctx)
		Check(t, err)
		Equal(t, "pending", backlog.Count, 2)
	})
}

func TestPositionSurvivesACopyOfTheTables(t *testing.T) {
	testdb.Each(t, func(t *testing.T, l testdb.Log) {
		m := l.Manager(t)
		m.Fill(100, kfka.Message{Topic: "t"})
		c := open(m, onT)
		fetch(m, c, exactly(100))
		Check(t, c.Ack(m.Ctx, 50))
		Check(t, c.Close(m.Ctx))

		restored, db := l, l.DB(t)
		restored.Name += "_copy"
		t.Cleanup(func() { restored.Drop(t, db) })
		restored.Open(t)
		for _, table := range testdb.Tables {
			if table == "staged" || table == "scheduled" || table == "rejected" { // empty, and with keys that only the database may set
				continue
			}
			testdb.Exec(t, db, "DELETE FROM "+restored.Table(table))
			testdb.Exec(t, db, "INSERT INTO "+restored.Table(table)+" SELECT * FROM "+l.Table(table))
		}
		m = restored.Manager(t)
		m.PutOn("t")
		WantSeqs(t, fetch(m, open(m, onT), exactly(51)), Range(51, 101)...)
	})
}

func TestMistakesAreNamed(t *testing.T) {
	m := New(t, memory.New())
	for cause, opt := range map[string]consumer.Option{
		"need WithPartitioner":   consumer.WithPartitions(2),
		"outside 1 to 256":       consumer.WithPartitions(257),
		"below the limit of 1s":  consumer.WithLease(0),
		"property name is empty": consumer.WithPartitioner(consumer.ByProperty("")),
	} {
		if _, err := consumer.Open(m.Ctx, m.Manager, "c", onT, opt); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want %q", err, cause)
		}
	}
	c, handler := open(m, onT), consumer.Each(func(context.Context, kfka.Message) error { return nil })
	badOptions := map[string]consumer.Options{"2 workers": {Workers: 2}, "Timeout": {Timeout: -1}, "BatchSize": {BatchSize: -1}}
	for cause, opts := range badOptions {
		if err := c.Run(m.Ctx, handler, opts); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want %q", err, cause)
		}
	}
}
