package watermill_test

import (
	"context"
	"fmt"
	"log"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/kfka-go/eventlog/contrib/watermill"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/store/memory"
)

func Example() {
	ctx := context.Background()
	m, err := kfka.New(ctx, memory.New())
	if err != nil {
		log.Fatal(err)
	}
	defer m.Close(ctx)

	publisher := watermill.NewPublisher(m)
	if err := publisher.Publish("mail", message.NewMessage("welcome-1", []byte("Hello, Ada"))); err != nil {
		log.Fatal(err)
	}

	subscriber := watermill.NewSubscriber(m, watermill.SubscriberConfig{ConsumerGroup: "mailer"})
	defer subscriber.Close()
	messages, err := subscriber.Subscribe(ctx, "mail")
	if err != nil {
		log.Fatal(err)
	}
	msg := <-messages
	fmt.Println(msg.UUID, string(msg.Payload))
	msg.Ack()
	// Output: welcome-1 Hello, Ada
}
