package main

import (
	"context"
	"crypto/rand"
	"database/sql"

	"github.com/kfka-go/eventlog/kfka"
)

type order struct {
	ID     string `json:"id"`
	Item   string `json:"item"`
	Status string `json:"status"`
}

// place stores a new order and its event: both, or neither.
func (s *shop) place(ctx context.Context, item string) (order, error) {
	o := order{ID: rand.Text(), Item: item, Status: "placed"}
	tx, err := s.db.BeginTx(ctx, nil)
	if err != nil {
		return order{}, err
	}
	defer tx.Rollback()
	if _, err := tx.ExecContext(ctx, "INSERT INTO orders VALUES (?, ?, ?)", o.ID, o.Item, o.Status); err != nil {
		return order{}, err
	}
	if err := s.publish(ctx, tx, o); err != nil {
		return order{}, err
	}
	return o, tx.Commit()
}

// versions gives each status its place in an order's history. Only one event can take each place.
var versions = map[string]int64{"placed": 1, "paid": 2, "cancelled": 2, "shipped": 3}

func (s *shop) publish(ctx context.Context, tx *sql.Tx, o order) error {
	header := kfka.Message{Topic: "orders", Key: o.ID, Type: o.Status, Version: versions[o.Status]}
	msg, err := kfka.NewTyped[order](s.events).Encode(header, o)
	if err != nil {
		return err
	}
	return s.events.PublishTx(ctx, tx, msg)
}

// setStatus changes an order and publishes the change, in the caller's transaction.
func (s *shop) setStatus(ctx context.Context, tx *sql.Tx, id, status string) (order, error) {
	o := order{ID: id, Status: status}
	if _, err := tx.ExecContext(ctx, "UPDATE orders SET status = ? WHERE id = ?", status, id); err != nil {
		return order{}, err
	}
	if err := tx.QueryRowContext(ctx, "SELECT item FROM orders WHERE id = ?", id).Scan(&o.Item); err != nil {
		return order{}, err
	}
	return o, s.publish(ctx, tx, o)
}

// decide pays or cancels an order. It fails with kfka.ErrVersionConflict if either has happened already.
func (s *shop) decide(ctx context.Context, id, status string) (order, error) {
	tx, err := s.db.BeginTx(ctx, nil)
	if err != nil {
		return order{}, err
	}
	defer tx.Rollback()
	o, err := s.setStatus(ctx, tx, id, status)
	if err != nil {
		return order{}, err
	}
	return o, tx.Commit()
}
