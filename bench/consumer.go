package main

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	wsql "github.com/ThreeDotsLabs/watermill-sql/v4/pkg/sql"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/kfka-go/eventlog/consumer"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/predicate"
)

const ackAll = "JetStream, acknowledging every 1,000th"

func consumerWorkloads(e *env, db database) []workload {
	acked := workload{name: "consume/" + small.Name, unit: "msg/s", targets: []target{{0, watermill}, {2, jetStream}, {1.5, ackAll}}}
	names := []string{ours, watermill, jetStream, ackAll}
	if db.Kind == "sqlite" {
		names = slices.Delete(names, 1, 2)
		acked.targets = acked.targets[1:]
	} else {
		acked.headline = db.Kind + ", acknowledged consumption"
	}
	for _, name := range names {
		as, n := name, int64(200_000)
		switch name {
		case watermill:
			n = 5000
		case ackAll:
			as = jetStream
		}
		log := e.filledAs(db, as, small, n)
		acked.contenders = append(acked.contenders, on(name, log, func(ctx context.Context, s system) (float64, error) {
			return rate(n, func() (int64, error) { return consumeAll(ctx, s, n, name == ackAll) })
		}))
	}
	if db.Kind == "sqlite" { // Watermill has no adapter to compare the rest with
		return []workload{acked}
	}
	return []workload{
		acked,
		{name: "transactions-32/" + small.Name, unit: "tx/s", targets: []target{{1, watermill}},
			contenders: each(db, []string{ours, watermill}, func(ctx context.Context, name string) (float64, error) {
				return fresh(ctx, db, name, func(p place, s system) (float64, error) { return businessTransactions(ctx, p, s, e.Time) })
			})},
		latencyWorkload(db, "delivery/from-transactions", 200, 10*time.Millisecond, inOwnTransaction, target{20, watermill}),
	}
}

func inOwnTransaction(ctx context.Context, s system, msgs []kfka.Message) error {
	return inTransaction(ctx, s, msgs, func(*sql.Tx) error { return nil })
}

// consumeAll handles one message at a time in a new durable consumer, and returns
// when the last acknowledgement is stored.
func consumeAll(ctx context.Context, s system, n int64, cumulative bool) (int64, error) {
	var handled atomic.Int64
	var err error
	switch s := s.(type) {
	case *kfkaLog:
		err = s.consume(ctx, n, &handled)
	case *jetStreamLog:
		err = s.consumeDurably(ctx, n, cumulative, &handled)
	default:
		err = s.replay(ctx, n, func(string, []byte) { handled.Add(1) })
	}
	return handled.Load(), err
}

func (k *kfkaLog) consume(ctx context.Context, n int64, handled *atomic.Int64) error {
	name := newName()
	c, err := consumer.Open(ctx, k.Manager, name, predicate.All())
	if err != nil {
		return err
	}
	running, stop := context.WithCancel(ctx)
	defer stop()
	err = c.Run(running, consumer.Each(func(context.Context, kfka.Message) error {
		if handled.Add(1) == n {
			stop()
		}
		return nil
	}), consumer.Options{})
	return errors.Join(err, c.WaitFor(ctx, n), consumer.Delete(ctx, k.Manager, name))
}

func (j *jetStreamLog) consumeDurably(ctx context.Context, n int64, cumulative bool, handled *atomic.Int64) error {
	config := jetstream.ConsumerConfig{Durable: newName(), AckPolicy: jetstream.AckExplicitPolicy, MaxAckPending: 20_000}
	if cumulative {
		config.AckPolicy = jetstream.AckAllPolicy
	}
	c, err := j.stream.CreateConsumer(ctx, config)
	if err != nil {
		return err
	}
	var ackErr error
	err = consume(ctx, c, n, func(msg jetstream.Msg) {
		switch done := handled.Add(1); {
		case done == n:
			ackErr = errors.Join(ackErr, msg.DoubleAck(ctx))
		case !cumulative || done%1000 == 0:
			ackErr = errors.Join(ackErr, msg.Ack())
		}
	})
	return errors.Join(err, ackErr, j.stream.DeleteConsumer(ctx, config.Durable))
}

func poolOf(s system) *sql.DB {
	if k, ok := s.(*kfkaLog); ok {
		return k.pool
	}
	return s.(*watermillLog).pool
}

func inTransaction(ctx context.Context, s system, msgs []kfka.Message, business func(*sql.Tx) error) error {
	tx, err := poolOf(s).BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback()
	if err := business(tx); err != nil {
		return err
	}
	switch s := s.(type) {
	case *kfkaLog:
		err = s.PublishTx(ctx, tx, msgs...)
	case *watermillLog:
		var publisher *wsql.Publisher
		publisher, err = wsql.NewPublisher(wsql.TxFromStdSQL(tx), wsql.PublisherConfig{SchemaAdapter: s.schema}, nil)
		if err == nil {
			err = publisher.Publish(s.name, toWatermill(msgs)...)
		}
	}
	if err != nil {
		return err
	}
	return tx.Commit()
}

// businessTransactions each write an order and its event. kfka's time runs until all are in the log.
func businessTransactions(ctx context.Context, p place, s system, d time.Duration) (float64, error) {
	if _, err := poolOf(s).ExecContext(ctx, "CREATE TABLE orders_"+p.Name+" (id VARCHAR(36) PRIMARY KEY, total INT)"); err != nil {
		return 0, err
	}
	pool := newEvents(small)
	step := func(ctx context.Context, call int64) error {
		return inTransaction(ctx, s, pool.batch(call, 1), func(tx *sql.Tx) error {
			_, err := tx.ExecContext(ctx, "INSERT INTO orders_"+p.Name+" VALUES ('"+newID()+"', 42)")
			return err
		})
	}
	warmUp, _, err := repeat(ctx, 32, d/5, step)
	if err != nil {
		return 0, err
	}
	start := time.Now()
	calls, _, err := repeat(ctx, 32, d, step)
	if k, ok := s.(*kfkaLog); ok && err == nil {
		_, err = k.Stats(ctx) // waits for what is staged
	}
	return float64(calls) / time.Since(start).Seconds(), errors.Join(err, holds(ctx, s, warmUp+calls))
}
