package kfka_test

import (
	"context"
	"fmt"
	"log"

	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/predicate"
	"github.com/kfka-go/eventlog/store/memory"
)

func Example() {
	ctx := context.Background()
	m, err := kfka.New(ctx, memory.New())
	if err != nil {
		log.Fatal(err)
	}
	defer m.Close(ctx)

	say := func(text string) {
		if _, err := m.Publish(ctx, kfka.Message{Topic: "chat", Payload: []byte(text)}); err != nil {
			log.Fatal(err)
		}
	}
	say("too old")
	say("history")
	l, err := m.AddListener(ctx, predicate.Topic("chat").Rewind(1), func(_ context.Context, msg kfka.Message) error {
		fmt.Println(msg.Seq, string(msg.Payload))
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
	say("live")
	if err := l.WaitCaughtUp(ctx); err != nil {
		log.Fatal(err)
	}
	// Output:
	// 2 history
	// 3 live
}

func ExampleTyped() {
	type Order struct{ Total int }

	ctx := context.Background()
	m, err := kfka.New(ctx, memory.New())
	if err != nil {
		log.Fatal(err)
	}
	defer m.Close(ctx)

	orders := kfka.NewTyped[Order](m)
	if _, err := orders.Publish(ctx, kfka.Message{Topic: "orders"}, Order{Total: 42}); err != nil {
		log.Fatal(err)
	}
	for event, err := range orders.Read(ctx, predicate.Topic("orders")) {
		fmt.Println(event.Seq, event.Value.Total, string(event.Payload), err)
	}
	// Output: 1 42 {"Total":42} <nil>
}
