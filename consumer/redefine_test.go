package consumer_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kfka-go/eventlog/consumer"
	"github.com/kfka-go/eventlog/internal/test/testdb"
	"github.com/kfka-go/eventlog/internal/test/testgen"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/predicate"
	"github.com/kfka-go/eventlog/store/memory"
)

func TestOlderProcessStandsByWhileANewerOneLives(t *testing.T) {
	testdb.EachStore(t, func(t *testing.T, s testdb.Stores) {
		m := New(t, s.Open())
		newer := New(t, s.Open())
		restarted := New(t, s.Open())
		var got seen
		handler, redefine := consumer.Batches(got.add), consumer.WithRedefine()
		m.PutOn("t")
		old := open(m, onT, redefine)
		stop := run(m, old, handler, consumer.Options{})
		Check(t, old.WaitFor(m.Ctx, 1))
		wider := open(newer, predicate.Topic("t", "u"), redefine)
		run(newer, wider, handler, consumer.Options{})
		stop()
		awaitStatus(m, "the newer one runs", func(s consumer.Status) bool { return s.Members == 1 && s.Processes[0].Partitions == 1 })

		run(restarted, open(restarted, onT, redefine), handler, consumer.Options{})
		awaitStatus(m, "the older one stands by", func(s consumer.Status) bool {
			return slices.ContainsFunc(s.Processes, func(p consumer.Process) bool { return p.State == "standby" })
		})
		m.PutOn("u", "t", "u")
		Check(t, wider.WaitFor(m.Ctx, 4))
		WantSeqs(t, got.all(), 1, 2, 3, 4)
	})
}

// churn starts, stops and redefines members at random, while handlers fail and dawdle. Nobody crashes, so nothing may repeat.
func churn(t *testing.T, seed uint64, openStore func() kfka.MessageStore, slow time.Duration) {
	const rounds, perRound = 8, 150
	m, random := New(t, openStore()), testgen.New(seed)
	var got seen
	var called sync.Map
	handler := consumer.Each(func(ctx context.Context, msg kfka.Message) error {
		_, isRepeat := called.LoadOrStore(msg.Seq, true)
		switch luck := (uint64(msg.Seq)*7919 + seed) % 200; {
		case luck < 10 && !isRepeat:
			return errFlaky
		case luck < 12 && !isRepeat:
			return consumer.RetryAfter(slow, errFlaky)
		case luck == 12:
			time.Sleep(slow)
		}
		return got.add(ctx, []kfka.Message{msg})
	})
	var stops []func()
	partitions := 64
	for round := range rounds {
		m.Put(inTurns(perRound, 1+random.IntN(40))...)
		if round%3 == 2 {
			partitions = 1 + random.IntN(128)
		}
		member := New(t, openStore())
		c := open(member, onT, byKey, consumer.WithPartitions(partitions), consumer.WithRedefine())
		stops = append(stops, run(member, c, handler, quickly(consumer.Options{Workers: 1 + random.IntN(6)})))
		time.Sleep(time.Duration(random.IntN(int(slow))))
		if older := len(stops) - 1; older > 0 && random.IntN(3) > 0 {
			stops[random.IntN(older)]()
		}
	}
	Check(t, consumer.WaitFor(m.Ctx, m.Manager, "c", rounds*perRound))
	wantOnceAndInOrder(t, got.all(), rounds*perRound)
}

func TestKeysStayInOrderThroughFailuresAndRollingDeploys(t *testing.T) {
	for seed := range uint64(12) {
		synctest.Test(t, func(t *testing.T) {
			store := memory.New()
			churn(t, seed, func() kfka.MessageStore { return store }, 1500*time.Millisecond)
		})
	}
	testdb.EachStore(t, func(t *testing.T, s testdb.Stores) {
		churn(t, 1, func() kfka.MessageStore { return s.Open() }, 200*time.Millisecond)
	})
}

func TestAnotherPartitionerTakesOverWhatWaits(t *testing.T) {
	testdb.EachStore(t, func(t *testing.T, s testdb.Stores) {
		m := New(t, s.Open())
		m.Put(keyed("ada bob ada cat ada")...)
		var got seen
		stop := run(m, open(m, onT, byKey), failFor("ada", errors.New("not yet"), &got), quickly(consumer.Options{}))
		awaitStatus(m, "only ada is left", func(s consumer.Status) bool { return s.Position == 5 && s.Lag == 3 })
		stop()
		m.Put(keyed("ada bob")...)

		c := open(m, onT, consumer.WithPartitioner(consumer.ByProperty("user")), consumer.WithRedefine())
		run(m, c, consumer.Batches(got.add), consumer.Options{Workers: 3})
		Check(t, c.WaitCaughtUp(m.Ctx))
		wantOnceAndInOrder(t, got.all(), 7)
	})
}
