package kfkaotel_test

import (
	"context"
	"fmt"
	"log"

	"go.opentelemetry.io/otel/sdk/trace"

	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/kfkaotel"
	"github.com/kfka-go/eventlog/store/memory"
)

func Example() {
	ctx := context.Background()
	hooks, err := kfkaotel.Hooks(kfkaotel.Options{TracerProvider: trace.NewTracerProvider()})
	if err != nil {
		log.Fatal(err)
	}
	m, err := kfka.New(ctx, memory.New(), kfka.WithHooks(hooks))
	if err != nil {
		log.Fatal(err)
	}
	defer m.Close(ctx)

	msg, err := m.Publish(ctx, kfka.Message{Topic: "orders"})
	fmt.Println("carries a trace:", msg.Properties[kfka.TraceProperty] != "", err)
	// Output: carries a trace: true <nil>
}
