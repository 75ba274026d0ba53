// Command outbox writes orders and their events in one transaction, and keeps a
// table of totals exact from those events. It runs on a temporary SQLite file.
package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/kfka-go/eventlog/consumer"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/predicate"
	"github.com/kfka-go/eventlog/store/sqlite"
)

type order struct {
	Customer string
	Cents    int
}

const schema = `
CREATE TABLE orders (customer TEXT, cents INTEGER);
CREATE TABLE totals (customer TEXT PRIMARY KEY, cents INTEGER);`

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "outbox")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	db, err := sqlite.OpenDB(filepath.Join(dir, "shop.db"))
	if err != nil {
		return err
	}
	defer db.Close()
	if _, err := db.ExecContext(ctx, schema); err != nil {
		return err
	}
	store, err := sqlite.Open(ctx, filepath.Join(dir, "shop.db"))
	if err != nil {
		return err
	}
	defer store.Close()
	m, err := kfka.New(ctx, store)
	if err != nil {
		return err
	}
	defer m.Close(ctx)

	// Every replica of the service would run this, and they would share the customers.
	totals, err := consumer.Open(ctx, m, "totals", predicate.Topic("orders"), consumer.WithPartitioner(consumer.ByProperty("customer")))
	if err != nil {
		return err
	}
	working, stop := context.WithCancel(ctx)
	done := make(chan error, 1)
	go func() {
		defer stop()
		done <- totals.Run(working, project(m), consumer.Options{Workers: 2})
	}()
	err = trade(working, db, m, totals)
	stop()
	return errors.Join(err, <-done)
}

// project adds each order to its customer's total, in the transaction that also stores the position.
func project(m *kfka.Manager) consumer.Handler {
	return consumer.EachTx(func(ctx context.Context, tx *sql.Tx, msg kfka.Message) error {
		event, err := kfka.NewTyped[order](m).Decode(msg)
		if err != nil {
			return err
		}
		_, err = tx.ExecContext(ctx, "INSERT INTO totals VALUES (?, ?) ON CONFLICT DO UPDATE SET cents = cents + excluded.cents",
			event.Value.Customer, event.Value.Cents)
		return err
	})
}

// place stores an order and its event: both, or neither.
func place(ctx context.Context, db *sql.DB, m *kfka.Manager, o order) error {
	msg, err := kfka.NewTyped[order](m).Encode(kfka.Message{Topic: "orders", Properties: map[string]string{"customer": o.Customer}}, o)
	if err != nil {
		return err
	}
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback()
	if _, err := tx.ExecContext(ctx, "INSERT INTO orders VALUES (?, ?)", o.Customer, o.Cents); err != nil {
		return err
	}
	if err := m.PublishTx(ctx, tx, msg); err != nil {
		return err
	}
	return tx.Commit()
}

func trade(ctx context.Context, db *sql.DB, m *kfka.Manager, totals *consumer.Consumer) error {
	for _, o := range []order{{"ada", 1200}, {"bob", 500}, {"ada", 300}} {
		if err := place(ctx, db, m, o); err != nil {
			return err
		}
	}
	if err := totals.WaitCaughtUp(ctx); err != nil {
		return err
	}
	var cents int
	if err := db.QueryRowContext(ctx, "SELECT cents FROM totals WHERE customer = 'ada'").Scan(&cents); err != nil {
		return err
	}
	fmt.Println("ada has spent", cents)
	return nil
}
