package main

import (
	"context"
	"database/sql"
	"errors"
	"strings"

	"github.com/kfka-go/eventlog/consumer"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/predicate"
)

const readCommitted = "read committed"

// isolationWorkloads has handlers that insert a row each, under a server's stricter default isolation levels.
func isolationWorkloads(db database) (all []workload) {
	if db.Kind != "postgres" {
		return nil
	}
	j := backlogJob{count: 20_000, keys: 1000, workers: 8, handle: doNothing}
	for _, level := range []string{"repeatable read", "serializable"} {
		all = append(all, workload{
			name: "jobs/" + strings.ReplaceAll(level, " ", "-"), unit: "msg/s", targets: []target{{0.8, readCommitted}},
			contenders: []contender{j.inTransactions(ours, level, db), j.inTransactions(readCommitted, readCommitted, db)},
		})
	}
	return all
}

func (j backlogJob) inTransactions(name, level string, db database) contender {
	separator := "?"
	if strings.Contains(db.Address, "?") {
		separator = "&"
	}
	db.Address += separator + "default_transaction_isolation=" + strings.ReplaceAll(level, " ", "%20")
	return onKfka(name, db, func(ctx context.Context, p place, k *kfkaLog) (float64, error) {
		_, createErr := k.pool.ExecContext(ctx, "CREATE TABLE orders_"+p.Name+" (seq BIGINT PRIMARY KEY)")
		c, err := consumer.Open(ctx, k.Manager, "jobs", predicate.All(), consumer.WithPartitioner(consumer.ByMessageKey()))
		if err := errors.Join(createErr, err, j.fill(ctx, k)); err != nil {
			return 0, err
		}
		return j.run(ctx, func(ctx context.Context, handle func(int64) error) error {
			return c.Run(ctx, consumer.EachTx(func(ctx context.Context, tx *sql.Tx, msg kfka.Message) error {
				_, err := tx.ExecContext(ctx, "INSERT INTO orders_"+p.Name+" VALUES ($1)", msg.Seq)
				return errors.Join(err, handle(msg.Seq))
			}), consumer.Options{Workers: j.workers})
		})
	})
}
