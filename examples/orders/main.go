// Command orders keeps each order as a history of events, and reminds the customers who
// have not paid. It runs on a temporary SQLite file.
package main

import (
	"context"
	"database/sql"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"time"

	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/predicate"
	"github.com/kfka-go/eventlog/store/sqlite"
)

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "orders")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	db, err := sqlite.OpenDB(filepath.Join(dir, "shop.db"))
	if err != nil {
		return err
	}
	defer db.Close()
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
	return trade(ctx, shop{db: db, m: m})
}

type shop struct {
	db *sql.DB
	m  *kfka.Manager
}

func trade(ctx context.Context, s shop) error {
	if err := s.place(ctx, "41", time.Hour); err != nil {
		return err
	}
	if err := s.pay(ctx, "41"); err != nil {
		return err
	}
	fmt.Println("paying 41 again:", s.pay(ctx, "41"))
	if err := s.place(ctx, "42", 100*time.Millisecond); err != nil {
		return err
	}
	// A service would use a consumer, so that only one replica sends each reminder.
	for reminder, err := range s.m.Follow(ctx, predicate.Topic("reminders").FromStart()) {
		if err != nil {
			return err
		}
		fmt.Println("please pay order", reminder.Key)
		break
	}
	return nil
}
