package consumer_test

import (
	"context"
	"errors"
	"testing"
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

// evictBy sweeps once under a policy, and then lets the log keep everything again.
func evictBy(m Log, policy evict.Policy) {
	m.T.Helper()
	m.Retain(policy)
	m.Sweep()
	m.Retain(evict.Policy{})
}

// expireTopic evicts all of one topic, and nothing else.
func expireTopic(m Log, topic string) {
	m.T.Helper()
	Eventually(m.T, topic+" has expired", func() bool {
		evictBy(m, evict.Policy{TopicMaxAge: map[string]time.Duration{topic: time.Millisecond}})
		return len(m.History(predicate.Topic(topic))) == 0
	})
}

// wantLoss stops the test unless List, Pending and Run all report a loss.
func wantLoss(m Log, c *consumer.Consumer) {
	m.T.Helper()
	infos, err := consumer.List(m.Ctx, m.Manager)
	Check(m.T, err)
	if !infos[0].Lost {
		m.T.Fatalf("List reports no loss: %+v", infos[0])
	}
	_, err = c.Pending(m.Ctx)
	WantError(m.T, err, kfka.ErrHistoryLost)
	var got seen
	WantError(m.T, c.Run(m.Ctx, consumer.Batches(got.add), consumer.Options{}), kfka.ErrHistoryLost)
	WantSeqs(m.T, got.all())
}

func TestEvictionOfAFailingFirstMessageIsALoss(t *testing.T) {
	testdb.EachStore(t, func(t *testing.T, s testdb.Stores) {
		m := New(t, s.Open())
		m.Fill(100, kfka.Message{Topic: "t"})
		c := open(m, onT, consumer.WithPartitioner(consumer.RoundRobin()), consumer.WithPartitions(4))
		stop := run(m, c, consumer.Each(func(_ context.Context, msg kfka.Message) error {
			if msg.Seq == 1 {
				return errors.New("not yet")
			}
			return nil
		}), consumer.Options{Workers: 4})
		Eventually(t, "only the failing partition is left", func() bool {
			backlog, err := c.Pending(m.Ctx)
			Check(t, err)
			return backlog.Count == 25
		})
		stop()
		evictBy(m, evict.Policy{MaxCount: 10})
		wantLoss(m, c)
	})
}

func TestStartPositionIsFixedWhenItIsGiven(t *testing.T) {
	starts := map[string]predicate.Predicate{
		"FromStart": onT.FromStart(), "Rewind": onT.Rewind(8), "Since": onT.Since(time.Unix(1, 0)),
	}
	for name, start := range starts {
		t.Run(name, func(t *testing.T) {
			m := New(t, memory.New())
			m.Fill(10, kfka.Message{Topic: "t"})
			c := open(m, start)
			evictBy(m, evict.Policy{MaxCount: 7})
			wantLoss(m, c)

			Check(t, c.Seek(m.Ctx, start))
			evictBy(m, evict.Policy{MaxCount: 6})
			wantLoss(m, c)

			Check(t, c.Seek(m.Ctx, start))
			WantSeqs(t, fetch(m, c, exactly(6)), Range(5, 10)...)
		})
	}
}

func TestOnlyWhatExpiresAfterCreationIsALoss(t *testing.T) {
	testdb.EachStore(t, func(t *testing.T, s testdb.Stores) {
		m := New(t, s.Open())
		m.PutOn("long", "short", "long", "short")
		expireTopic(m, "short")
		c := open(m, predicate.All())
		WantSeqs(t, fetch(m, c, exactly(2)), 1, 3)
		Check(t, c.Close(m.Ctx))

		expireTopic(m, "long")
		wantLoss(m, open(m, predicate.All()))
	})
}

func TestRedefinedConsumerIsNotExcusedByItsFormerTopics(t *testing.T) {
	m := New(t, memory.New())
	m.PutOn("t", "t", "short", "short", "short")
	expireTopic(m, "short")
	open(m, predicate.Topic("t", "short"))
	c := open(m, onT, consumer.WithRedefine())
	expireTopic(m, "t")
	wantLoss(m, c)
}

func TestStoredPositionThatTakesWhatIsLeftReportsLoss(t *testing.T) {
	testdb.EachStore(t, func(t *testing.T, s testdb.Stores) {
		m := New(t, s.Open())
		m.Fill(10, kfka.Message{Topic: "t"})
		c := open(m, onT)
		Check(t, m.Store().Abilities().Ledger.Rewrite(m.Ctx, "c", func(g *contract.Group) error {
			g.Partitions[0].Position = kfka.Position{Seq: 0, Excused: -10} // as the first release stored a new consumer
			return nil
		}))
		backlog, err := c.Pending(m.Ctx)
		Check(t, err)
		Equal(t, "pending", backlog.Count, 10)
		evictBy(m, evict.Policy{MaxCount: 5})
		wantLoss(m, c)
	})
}

func TestRedriveWorksOnALogThatHasBeenEvicted(t *testing.T) {
	m := New(t, memory.New())
	m.PutOn("other", "t")
	c := open(m, onT)
	refuse := consumer.Each(func(context.Context, kfka.Message) error { return errors.New("indigestible") })
	stop := run(m, c, refuse, consumer.Options{MaxTries: 1, DeadLetterTopic: "dead"})
	Check(t, c.WaitFor(m.Ctx, 2))
	stop()
	evictBy(m, evict.Policy{MaxCount: 1})
	redriven, err := consumer.Redrive(m.Ctx, m.Manager, "c")
	Check(t, err)
	Equal(t, "redriven", redriven, 1)
}
