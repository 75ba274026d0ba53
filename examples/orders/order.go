package main

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/predicate"
)

// order is what its events add up to.
type order struct {
	version int64
	state   string // the type of the last event
}

func (s shop) load(ctx context.Context, id string) (o order, err error) {
	for event, err := range s.m.Read(ctx, predicate.Topic("orders").Key(id)) {
		if err != nil {
			return o, err
		}
		o = order{version: event.Version, state: event.Type}
	}
	return o, nil
}

// decision returns the type of an order's next event. What it does through tx happens together with that event.
type decision func(o order, tx *sql.Tx) (string, error)

// execute decides again whenever somebody else has added an event meanwhile.
func (s shop) execute(ctx context.Context, id string, decide decision) error {
	for {
		err := s.try(ctx, id, decide)
		if !errors.Is(err, kfka.ErrVersionConflict) {
			return err
		}
	}
}

func (s shop) try(ctx context.Context, id string, decide decision) error {
	o, err := s.load(ctx, id)
	if err != nil {
		return err
	}
	tx, err := s.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback()
	event, err := decide(o, tx)
	if err != nil {
		return err
	}
	err = s.m.PublishTx(ctx, tx, kfka.Message{Topic: "orders", Key: id, Version: o.version + 1, Type: event})
	if err != nil {
		return err
	}
	return tx.Commit()
}

func reminderID(orderID string) string { return "remind-" + orderID }

func (s shop) place(ctx context.Context, id string, timeToPay time.Duration) error {
	return s.execute(ctx, id, func(o order, tx *sql.Tx) (string, error) {
		if o.state != "" {
			return "", errors.New("the order exists")
		}
		reminder := kfka.Message{ID: reminderID(id), Topic: "reminders", Key: id}
		_, err := s.m.ScheduleTx(ctx, tx, time.Now().Add(timeToPay), reminder)
		return "placed", err
	})
}

func (s shop) pay(ctx context.Context, id string) error {
	return s.execute(ctx, id, func(o order, tx *sql.Tx) (string, error) {
		if o.state != "placed" {
			return "", errors.New("the order does not wait for payment")
		}
		_, err := s.m.CancelTx(ctx, tx, reminderID(id))
		return "paid", err
	})
}
