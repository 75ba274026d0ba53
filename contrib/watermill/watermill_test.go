package watermill_test

import (
	"bytes"
	"context"
	"encoding/gob"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/pubsub/tests"

	"github.com/kfka-go/eventlog/contrib/watermill"
	"github.com/kfka-go/eventlog/internal/test/testdb"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/predicate"
	"github.com/kfka-go/eventlog/store/memory"
)

func TestMain(m *testing.M) { testdb.Main(m) }

func TestWatermillsOwnSuite(t *testing.T) {
	testdb.Each(t, func(t *testing.T, log testdb.Log) {
		writer, reader := log.Manager(t), log.Manager(t)
		inGroup := func(t *testing.T, group string) (message.Publisher, message.Subscriber) {
			config := watermill.SubscriberConfig{
				ConsumerGroup: group, ResendInterval: time.Millisecond, CloseTimeout: 100 * time.Millisecond,
			}
			sub := watermill.NewSubscriber(reader.Manager, config)
			t.Cleanup(func() { Check(t, sub.Close()) })
			return watermill.NewPublisher(writer.Manager), sub
		}
		tests.TestPubSub(t, tests.Features{ConsumerGroups: true, GuaranteedOrder: true, Persistent: true},
			func(t *testing.T) (message.Publisher, message.Subscriber) { return inGroup(t, "test") }, inGroup)
	})
}

func TestOnlyACommittedTransactionPublishes(t *testing.T) {
	log := testdb.SQLite(t)
	m, db := log.Manager(t), log.DB(t)
	tx := testdb.Begin(t, db)
	Check(t, watermill.NewTxPublisher(m.Manager, tx).Publish("t", message.NewMessage("lost", nil)))
	Check(t, tx.Rollback())
	tx = testdb.Begin(t, db)
	Check(t, watermill.NewTxPublisher(m.Manager, tx).Publish("t", message.NewMessage("kept", nil), message.NewMessage("kept", nil)))
	Check(t, tx.Commit())

	sub := watermill.NewSubscriber(m.Manager, watermill.SubscriberConfig{})
	type key struct{}
	msgs, err := sub.Subscribe(context.WithValue(Context(t), key{}, "value"), "t")
	Check(t, err)
	for range 2 {
		msg := <-msgs
		Equal(t, "UUID", msg.UUID, "kept")
		Equal[any](t, "the value in the subscription's context", msg.Context().Value(key{}), "value")
		msg.Ack()
	}
	Check(t, sub.Close())
}

func TestCloseWaitsForTheRunningHandler(t *testing.T) {
	m := testdb.SQLite(t).Manager(t)
	m.PutOn("t", "t")
	for seq := range int64(2) {
		sub := watermill.NewSubscriber(m.Manager, watermill.SubscriberConfig{})
		msgs, err := sub.Subscribe(Context(t), "t")
		Check(t, err)
		msg := <-msgs
		original, _ := watermill.Original(msg)
		Equal(t, "Seq", original.Seq, seq+1)
		closed := make(chan error)
		go func() { closed <- sub.Close() }()
		<-msg.Context().Done()
		if !msg.Ack() {
			t.Fatalf("the Ack of message %d was refused while the Subscriber closed", original.Seq)
		}
		Check(t, <-closed)
	}
}

func TestCloseSaysThatItGaveUpOnAnAck(t *testing.T) {
	var logged bytes.Buffer
	m := New(t, memory.New(), kfka.WithLogger(slog.New(slog.NewTextHandler(&logged, nil))))
	m.PutOn("t")
	sub := watermill.NewSubscriber(m.Manager, watermill.SubscriberConfig{CloseTimeout: time.Millisecond})
	msgs, err := sub.Subscribe(m.Ctx, "t")
	Check(t, err)
	<-msgs
	Check(t, sub.Close())
	if !strings.Contains(logged.String(), "no Ack within CloseTimeout") {
		t.Fatalf("got the log %q, want a warning", logged.String())
	}
}

func TestForwardedMessageCarriesNoStaleTrace(t *testing.T) {
	handle := func(ctx context.Context, _ string, _ []kfka.Message) (context.Context, func(error)) { return ctx, nil }
	m := New(t, memory.New(), kfka.WithHooks(kfka.Hooks{Handle: handle}))
	m.Put(kfka.Message{Topic: "t", Properties: map[string]string{"a": "1", kfka.TraceProperty: "parent", kfka.TraceStateProperty: "state"}})
	sub := watermill.NewSubscriber(m.Manager, watermill.SubscriberConfig{})
	msgs, err := sub.Subscribe(m.Ctx, "t")
	Check(t, err)
	got := <-msgs
	Equal(t, "metadata", fmt.Sprint(got.Metadata), "map[a:1]")
	got.Ack()
	Check(t, sub.Close())
}

func TestAnyMetadataArrivesAsItWasSent(t *testing.T) {
	m := testdb.SQLite(t).Manager(t)
	many := message.Metadata{}
	for i := range 200 {
		many.Set(fmt.Sprint("key", i), "value")
	}
	sub := watermill.NewSubscriber(m.Manager, watermill.SubscriberConfig{})
	msgs, err := sub.Subscribe(m.Ctx, "t")
	Check(t, err)
	for _, metadata := range []message.Metadata{
		many,
		{"reason_poisoned": strings.Repeat("long ", 10_000)},
		{"bytes": "\xff\x00", "": "no name", "a\nb": ""},
		{watermill.PackedProperty: "3"},
	} {
		sent := message.NewMessage("uuid", []byte("payload"))
		sent.Metadata = metadata
		sent.Metadata.Set("a", "1")
		Check(t, watermill.NewPublisher(m.Manager).Publish("t", sent))
		got := <-msgs
		if !got.Equals(sent) {
			const format = "UUID %q, payload %q and metadata %.40q"
			t.Fatalf("got "+format+", want "+format, got.UUID, got.Payload, got.Metadata, sent.UUID, sent.Payload, sent.Metadata)
		}
		got.Ack()
	}
	WantSeqs(t, m.History(predicate.All().Property("a", "1")), 1, 2, 3, 4)
	Check(t, sub.Close())
}

func TestPackedMetadataCannotReplaceAProperty(t *testing.T) {
	m := testdb.SQLite(t).Manager(t)
	var front bytes.Buffer
	Check(t, gob.NewEncoder(&front).Encode(map[string]string{"user": "2"}))
	properties := map[string]string{"user": "1", watermill.PackedProperty: fmt.Sprint(front.Len())}
	m.Put(kfka.Message{Topic: "t", Properties: properties, Payload: front.Bytes()})
	sub := watermill.NewSubscriber(m.Manager, watermill.SubscriberConfig{})
	msgs, err := sub.Subscribe(m.Ctx, "t")
	Check(t, err)
	got := <-msgs
	Equal(t, "user", got.Metadata["user"], "1")
	got.Ack()
	Check(t, sub.Close())
}

func TestSubscriptionsOfOneGroupShareTheMessages(t *testing.T) {
	m := New(t, memory.New())
	var channels [2]<-chan *message.Message
	for i := range channels {
		sub := watermill.NewSubscriber(m.Manager, watermill.SubscriberConfig{})
		t.Cleanup(func() { Check(t, sub.Close()) })
		var err error
		channels[i], err = sub.Subscribe(m.Ctx, "t")
		Check(t, err)
	}
	var counts [2]int
	for seq := int64(1); counts[0] == 0 || counts[1] == 0; seq++ {
		m.PutOn("t")
		var msg *message.Message
		select {
		case msg = <-channels[0]:
			counts[0]++
		case msg = <-channels[1]:
			counts[1]++
		}
		original, _ := watermill.Original(msg)
		Equal(t, "Seq", original.Seq, seq)
		msg.Ack()
	}
}
