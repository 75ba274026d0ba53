package memory_test

import (
	"context"
	"fmt"
	"log"
	"testing"

	"go.uber.org/goleak"

	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/store/memory"
	"github.com/kfka-go/eventlog/store/storetest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestConformance(t *testing.T) {
	storetest.Run(t, func(*testing.T) func() kfka.MessageStore {
		store := memory.New()
		return func() kfka.MessageStore {
			return storetest.WithTransactions(store, func() kfka.Tx { return store.Begin() })
		}
	})
}

func Example() {
	ctx := context.Background()
	m, err := kfka.New(ctx, memory.New())
	if err != nil {
		log.Fatal(err)
	}
	defer m.Close(ctx)

	msg, err := m.Publish(ctx, kfka.Message{Topic: "chat"})
	fmt.Println(msg.Seq, err)
	// Output: 1 <nil>
}
