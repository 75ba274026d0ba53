package kfka

import (
	"context"
	"errors"
	"fmt"
	"slices"
)

// Tx is a transaction on the store's database: a *sql.Tx or *sqlx.Tx, or a
// memory.Tx for the memory store.
type Tx interface {
	Commit() error
	Rollback() error
}

// Outbox is a [MessageStore] that takes messages inside its callers' transactions.
type Outbox interface {
	// Stage adds recs to tx, and takes no lock that another transaction needs.
	Stage(ctx context.Context, tx Tx, recs []Record) error

	// Beside returns a store for reading that waits neither for tx nor for any
	// other caller's transaction to end.
	Beside(tx Tx) (MessageStore, error)

	// Staged returns the first committed records, in the order of staging, up to
	// the one that reaches either limit. Each has a key as its Seq.
	Staged(ctx context.Context, maxRecords, maxBytes int) ([]Record, error)

	// Sequence does all of a move or none. It fails as Append does, and with
	// [ErrUnstaged] if one of the keys is gone.
	Sequence(ctx context.Context, move Move) (first int64, err error)

	// Rejections returns the first that have a key above after.
	Rejections(ctx context.Context, after int64, maxRecords, maxBytes int) ([]Rejection, error)
}

// ErrUnstaged is how an [Outbox] says that another Manager was first. Callers of
// a Manager never see it.
var ErrUnstaged = errors.New("already sequenced")

// Move takes records out of staging.
type Move struct {
	Keys   []int64 // of all the records, also of those that repeat a stored one
	Append []Record
	Reject []Rejection
}

// Rejection is a staged record that the log refused.
type Rejection struct {
	Record
	Reason string
}

// PublishTx publishes msgs if, and only if, the caller's transaction commits.
// They get their Seqs shortly afterwards, from any Manager on the log, in the
// order given. An open transaction delays no other publisher, except on SQLite,
// which has one writer at a time.
//
// An ID that the log holds is treated as by [Manager.Publish]. A conflict that
// arises only after this call is logged and kept; see [Manager.Rejected]. After
// an error, roll the transaction back.
func (m *Manager) PublishTx(ctx context.Context, tx Tx, msgs ...Message) error {
	msgs = slices.Clone(msgs)
	if err := m.hooks.Publishing(ctx, msgs, func() error { return m.stage(ctx, tx, msgs) }); err != nil {
		return fmt.Errorf("kfka: publish in a transaction: %w", err)
	}
	return nil
}

func (m *Manager) outbox() (Outbox, error) {
	outbox, ok := m.store.(Outbox)
	if !ok {
		return nil, fmt.Errorf("%w by %T", errors.ErrUnsupported, m.store)
	}
	if m.serving.Err() != nil {
		return nil, ErrClosed
	}
	return outbox, nil
}

func (m *Manager) stage(ctx context.Context, tx Tx, msgs []Message) error {
	outbox, err := m.outbox()
	if err != nil {
		return err
	}
	size, err := m.checkAll(ctx, msgs)
	if err != nil || len(msgs) == 0 {
		return err
	}
	req := newRequest(msgs, size)
	if req.recs, err = m.encodeAll(msgs); err != nil {
		return err
	}
	var stored map[*Record]holder
	if m.ownIDs || slices.Contains(req.fresh, false) { // a new UUID needs no look-up
		store, err := outbox.Beside(tx)
		if err != nil {
			return err
		}
		if stored, _, err = m.holders(ctx, store, store.State, []*request{req}); err != nil {
			return err
		}
	}
	if err := m.checkIDs(req, stored, nil); err != nil {
		return err
	}
	// Repeats are staged too. The caller's commit then has something to make durable,
	// and with it the messages that it repeats.
	defer m.tail.expect()
	return outbox.Stage(ctx, tx, req.recs)
}

// RejectedMessage is a message of a committed transaction that could not enter
// the log. Its Seq is only its place among the rejected.
type RejectedMessage struct {
	Message
	Reason string
}

// Rejected returns the next few rejected messages whose Seq is above after, and
// none at the end. They are kept until you delete them from their table.
func (m *Manager) Rejected(ctx context.Context, after int64) ([]RejectedMessage, error) {
	msgs, err := m.rejected(ctx, after)
	if err != nil {
		return nil, fmt.Errorf("kfka: list rejected messages: %w", err)
	}
	return msgs, nil
}

func (m *Manager) rejected(ctx context.Context, after int64) ([]RejectedMessage, error) {
	outbox, err := m.outbox()
	if err != nil {
		return nil, err
	}
	rejections, err := outbox.Rejections(ctx, after, firstPageRecords, pageBytes)
	if err != nil {
		return nil, err
	}
	msgs := []RejectedMessage{}
	unpacked := 0 // the store has counted only stored bytes
	for i := 0; i < len(rejections) && unpacked < pageBytes; i++ {
		msg, err := m.decode(&rejections[i].Record, false)
		if err != nil {
			return nil, err
		}
		msgs = append(msgs, RejectedMessage{Message: msg, Reason: rejections[i].Reason})
		unpacked += msg.size()
	}
	return msgs, nil
}
