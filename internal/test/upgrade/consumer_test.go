package upgrade

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"

	"github.com/kfka-go/eventlog/consumer"
	"github.com/kfka-go/eventlog/internal/test/testdb"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/kfka"
)

func TestConsumerResumesEachPartitionAndRedrives(t *testing.T) {
	testdb.Each(t, func(t *testing.T, l testdb.Log) {
		old := startUsed(t, l)
		old.do("put", "poison", "orders")
		old.do("put", "stuck", "orders")
		old.do("fill", 40, "orders")
		handled := ask[[]string](old, "consume")
		before := ask[snapshot](old, "snapshot")
		old.kill()

		m := l.Manager(t)
		wantSnapshot(t, m, before)
		want := ids(m.History(orders))
		redriven, err := consumer.Redrive(m.Ctx, m.Manager, "mailer")
		Check(t, err)
		Equal(t, "redriven messages", redriven, 1)

		var payloadOfPoison []byte
		byUser := consumer.WithPartitioner(consumer.ByProperty("user"))
		for _, msg := range consumeAll(t, m, "mailer", 2, consumer.WithPartitions(2), byUser) {
			if msg.ID == "poison" {
				payloadOfPoison = msg.Payload
			}
			handled = append(handled, msg.ID)
		}
		wantSame(t, "handled IDs", slices.Sorted(slices.Values(handled)), slices.Sorted(slices.Values(want)))
		poison, err := m.Get(m.Ctx, "poison")
		Check(t, err)
		wantSame(t, "bytes of the redriven payload", payloadOfPoison, poison.Payload)
	})
}

// consumeAll runs a consumer of the orders until it has caught up.
func consumeAll(t *testing.T, m Log, name string, workers int, opts ...consumer.Option) (handled []kfka.Message) {
	t.Helper()
	c, err := consumer.Open(m.Ctx, m.Manager, name, orders, opts...)
	Check(t, err)
	var mu sync.Mutex
	handle := consumer.Each(func(_ context.Context, msg kfka.Message) error {
		mu.Lock()
		defer mu.Unlock()
		handled = append(handled, msg)
		return nil
	})
	ctx, stop := context.WithCancel(m.Ctx)
	ended := make(chan error, 1)
	go func() {
		defer stop()
		ended <- c.Run(ctx, handle, consumer.Options{Workers: workers})
	}()
	waitErr := c.WaitCaughtUp(ctx)
	stop()
	if err := <-ended; !errors.Is(err, context.Canceled) {
		Check(t, err)
	}
	Check(t, waitErr)
	Check(t, c.Close(m.Ctx))
	return handled
}
