package consumer_test

import (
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

func TestFailingMessageOutlastsItsEviction(t *testing.T) {
	testdb.EachStore(t, func(t *testing.T, s testdb.Stores) {
		m := New(t, s.Open())
		m.Put(keyed("ada bob ada cat")...)
		c := open(m, onT, byKey)
		stop := run(m, c, failFor("ada", errors.New("not yet"), new(seen)), quickly(consumer.Options{}))
		awaitStatus(m, "only ada is left", func(s consumer.Status) bool { return s.Position == 4 && s.Lag == 2 })
		stop()
		Check(t, m.Clear(m.Ctx))

		var got seen
		run(m, c, consumer.Batches(got.add), consumer.Options{})
		Check(t, c.WaitCaughtUp(m.Ctx))
		WantSeqs(t, got.all(), 1, 3)
		Equal(t, "payload", string(got.all()[1].Payload), "about ada")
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

func TestRedefinedConsumerReportsLossDespiteItsFormerTopics(t *testing.T) {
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
		Check(t, m.Store().Abilities().Ledger.Update(m.Ctx, "c", func(b contract.Book) error {
			b.Group().Partitions[0].Position = kfka.Position{Seq: 0, Excused: -10} // as the first release stored a new consumer
			return nil
		}))
		backlog, err := c.Pending(m.Ctx)
		Check(t, err)
		Equal(t, "pending", backlog.Count, 10)
		evictBy(m, evict.Policy{MaxCount: 5})
		wantLoss(m, c)
	})
}
