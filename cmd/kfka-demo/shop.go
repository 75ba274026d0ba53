package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kfka-go/eventlog/consumer"
	"github.com/kfka-go/eventlog/evict"
	"github.com/kfka-go/eventlog/internal/base/retry"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/predicate"
)

// The mailer cannot reach these two customers, who order once in a while.
const (
	customerWithDeadServer = "dora"
	customerWithNoAddress  = "emil"
)

var regularCustomers = []string{"ada", "bob", "cleo", "farid", "gwen", "hana"}

// runShop publishes orders and consumes them, until ctx ends.
func runShop(ctx context.Context, m *kfka.Manager) error {
	policy := evict.Policy{MaxAge: usualRetention.MaxAge, Compact: []string{"prices"}}
	if err := m.SetRetention(ctx, policy); err != nil {
		return err
	}
	shop, running := errgroup.WithContext(ctx)
	shop.Go(func() error { return sell(running, m) })
	shop.Go(func() error {
		return consume(running, m, "order-ledger", func(context.Context, kfka.Message) error { return nil })
	})
	shop.Go(func() error { return consume(running, m, "order-mailer", mail) })
	if err := shop.Wait(); ctx.Err() == nil {
		return err
	}
	return nil
}

func consume(ctx context.Context, m *kfka.Manager, name string, handle func(context.Context, kfka.Message) error) error {
	c, err := consumer.Open(ctx, m, name, predicate.Topic("orders"), consumer.WithPartitioner(consumer.ByProperty("user")))
	if err != nil {
		return err
	}
	return c.Run(ctx, consumer.Each(handle), consumer.Options{Workers: 4, OnError: func(consumer.Failure) {}}) // the console shows failures
}

func mail(_ context.Context, msg kfka.Message) error {
	switch user := msg.Properties["user"]; {
	case user == customerWithDeadServer:
		return errors.New("dial tcp mail.dora.example:25: connection refused")
	case user == customerWithNoAddress && msg.Type == "placed":
		return consumer.Permanent(errors.New("550 no such mailbox"))
	}
	return nil
}

// sell takes orders at a pace that swells and ebbs.
func sell(ctx context.Context, m *kfka.Manager) error {
	for n := 0; ; n++ {
		user := regularCustomers[rand.N(len(regularCustomers))]
		switch n % 100 {
		case 1:
			user = customerWithDeadServer
		case 2:
			user = customerWithNoAddress
		}
		if err := takeOrder(ctx, m, user, n%10 == 0); err != nil {
			return err
		}
		const meanMillis, swingMillis, ordersPerRadian = 500, 350, 25
		pause := meanMillis + swingMillis*math.Sin(float64(n)/ordersPerRadian)
		if err := retry.Sleep(ctx, time.Duration(pause)*time.Millisecond); err != nil {
			return err
		}
	}
}

func takeOrder(ctx context.Context, m *kfka.Manager, user string, wantsReminder bool) error {
	const products, leastCents, mostCents = 20, 500, 10_000
	order := fmt.Sprintf("%012x", rand.Int64N(1<<48))
	sku := fmt.Sprint("sku-", 1+rand.N(products))
	cents := leastCents + rand.N(mostCents-leastCents)
	event := func(topic, kind string, version int64, payload string, args ...any) kfka.Message {
		return kfka.Message{
			Topic: topic, Key: order, Version: version, Type: kind,
			Properties: map[string]string{"user": user}, Payload: fmt.Appendf(nil, payload, args...),
		}
	}
	_, err := m.PublishAll(ctx, []kfka.Message{
		event("orders", "placed", 1, `{"items":[{"sku":%q,"count":%d}],"cents":%d}`, sku, 1+rand.N(3), cents),
		event("orders", "paid", 2, `{"cents":%d,"by":"card"}`, cents),
		{Topic: "prices", Key: sku, Payload: fmt.Appendf(nil, `{"cents":%d}`, cents)},
	})
	if err == nil && wantsReminder {
		_, err = m.Schedule(ctx, time.Now().Add(5*time.Minute), event("reminders", "review", 0, `{"sku":%q}`, sku))
	}
	return err
}
