package main

import (
	"context"
	"database/sql"

	"github.com/kfka-go/eventlog/consumer"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/predicate"
)

// shipPaidOrders ships each paid order exactly once, until ctx ends.
func (s *shop) shipPaidOrders(ctx context.Context) error {
	paid := predicate.Topic("orders").Type("paid")
	shipping, err := consumer.Open(ctx, s.events, "shipping", paid, consumer.WithPartitioner(consumer.ByMessageKey()))
	if err != nil {
		return err
	}
	defer shutDown(shipping.Close)

	ship := consumer.EachTx(func(ctx context.Context, tx *sql.Tx, msg kfka.Message) error {
		_, err := s.setStatus(ctx, tx, msg.Key, "shipped")
		return err
	})
	return shipping.Run(ctx, ship, consumer.Options{Workers: 4})
}
