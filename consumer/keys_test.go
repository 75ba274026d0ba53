package consumer_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/kfka-go/eventlog/consumer"
	"github.com/kfka-go/eventlog/evict"
	"github.com/kfka-go/eventlog/internal/test/testdb"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/predicate"
)

func keyed(keys string) (msgs []kfka.Message) {
	for key := range strings.FieldsSeq(keys) {
		msgs = append(msgs, kfka.Message{Topic: "t", Key: key, Properties: map[string]string{"user": key}, Payload: []byte("about " + key)})
	}
	return msgs
}

func TestConsumerStartsWithTheLatestAndOutlastsCompaction(t *testing.T) {
	testdb.EachStore(t, func(t *testing.T, s testdb.Stores) {
		m := New(t, s.Open())
		m.Put(keyed("a b a c b")...)
		c := open(m, onT.Latest())
		WantSeqs(t, fetch(m, c, exactly(1)), 3)
		Check(t, c.Ack(m.Ctx, 3))
		Check(t, c.Close(m.Ctx))
		m.Put(keyed("c c")...)
		m.Retain(evict.Policy{Compact: []string{"t"}})
		m.Sweep()

		next := New(t, s.Open())
		WantSeqs(t, fetch(next, open(next, onT), exactly(2)), 5, 7)
	})
}

func TestErasedMessagesLeaveAConsumersMemory(t *testing.T) {
	testdb.EachStore(t, func(t *testing.T, s testdb.Stores) {
		m := New(t, s.Open())
		m.Put(keyed("ada bob ada cat ada")...)
		pulling := openAs(m, "pulling", onT)
		_, err := pulling.Peek(m.Ctx, exactly(5))
		Check(t, err)
		var handled seen
		failed := make(chan struct{}, 1)
		c := open(m, onT, consumer.WithPartitioner(consumer.ByMessageKey()))
		run(m, c, consumer.Each(func(ctx context.Context, msg kfka.Message) error {
			if msg.Key == "ada" {
				return errors.New("no such customer")
			}
			return handled.add(ctx, []kfka.Message{msg})
		}), consumer.Options{MaxBackoff: time.Millisecond, OnError: func(consumer.Failure) {
			select {
			case failed <- struct{}{}:
			default:
			}
		}})
		<-failed

		Equal(t, "erased", m.EraseAll(predicate.All().Key("ada")), 3)
		WantSeqs(t, fetch(m, pulling, exactly(2)), 2, 4)
		Check(t, c.WaitFor(m.Ctx, 5))
		Equal(t, "handled", len(handled.all()), 2)
	})
}

func TestErasureReachesDeadLetters(t *testing.T) {
	testdb.EachStore(t, func(t *testing.T, s testdb.Stores) {
		m := New(t, s.Open())
		msgs := keyed("ada bob cat eve")
		for i := range kfka.MaxProperties - 1 { // so that one letter needs an annex
			msgs[2].Properties[fmt.Sprint(i)] = strings.Repeat(`"`, 250)
		}
		m.Put(msgs...)
		c := open(m, onT)
		failing := consumer.Each(func(context.Context, kfka.Message) error { return errors.New("no") })
		stop := run(m, c, failing, consumer.Options{MaxTries: 1, DeadLetterTopic: "dead", OnError: func(consumer.Failure) {}})
		Check(t, c.WaitFor(m.Ctx, 4))
		stop()
		alerts := openAs(m, "alerts", predicate.Topic("dead"))
		stop = run(m, alerts, failing, consumer.Options{MaxTries: 1, OnError: func(consumer.Failure) {}})
		Check(t, alerts.WaitFor(m.Ctx, m.Figures().LastSeq))
		stop()

		m.EraseAll(predicate.Topic("t").Key("ada"))
		m.EraseAll(predicate.All().Property("user", "bob", "cat"))
		copies, err := Collect(consumer.DeadLetters(m.Ctx, m.Manager, "alerts", 0))
		Check(t, err)
		Equal(t, "the copies of announcements that are left", len(copies), 1)
		Equal(t, "its payload", string(copies[0].Payload), "about eve")
		for _, msg := range m.History(predicate.All()) {
			Equal(t, "a payload that is left", string(msg.Payload), "about eve")
		}
		n, err := consumer.Redrive(m.Ctx, m.Manager, "c")
		Check(t, err)
		Equal(t, "redriven", n, 1)
	})
}
