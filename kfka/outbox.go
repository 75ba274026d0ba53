package kfka

import (
	"context"
	"fmt"
	"slices"

	"github.com/kfka-go/eventlog/internal/core/read"
	"github.com/kfka-go/eventlog/store/contract"
)

// rejectedPage is the most messages that one call of Rejected returns.
const rejectedPage = 128

// PublishTx publishes msgs if, and only if, the caller's transaction commits.
// They get their Seqs shortly afterwards, from any Manager on the log, in the
// order given, and before whatever this Manager publishes after the commit. An
// open transaction delays no other publisher, except on SQLite, which has one
// writer at a time.
//
// A message's Version is checked by this call. Its key is then held until the
// transaction ends, and others who publish a version of that key wait.
//
// An ID that the log holds, or that a committed transaction has staged, is treated as
// by [Manager.Publish]. A conflict that arises only after this call rejects all of the
// transaction's messages; see [Manager.Rejected]. After an error, roll the transaction back.
func (m *Manager) PublishTx(ctx context.Context, tx Tx, msgs ...Message) error {
	return m.publishTx(ctx, tx, slices.Clone(msgs), m.cfg.maxPayload)
}

func (m *Manager) publishTx(ctx context.Context, tx Tx, msgs []Message, maxPayload int) error {
	err := traced(ctx, m.cfg.hooks.Publish, msgs, func() error { return m.stage(ctx, tx, msgs, maxPayload) })
	if err != nil {
		return fmt.Errorf("kfka: publish in a transaction: %w", err)
	}
	return nil
}

func (m *Manager) outbox() (Outbox, error) {
	outbox := m.store.Abilities().Outbox
	if outbox == nil {
		return nil, contract.Lacks(m.store, "Outbox")
	}
	if m.serving.Err() != nil {
		return nil, ErrClosed
	}
	return outbox, nil
}

func (m *Manager) stage(ctx context.Context, tx Tx, msgs []Message, maxPayload int) error {
	outbox, err := m.outbox()
	if err != nil {
		return err
	}
	batch, err := m.cfg.batch(msgs, maxPayload)
	if err != nil || len(msgs) == 0 {
		return err
	}
	defer m.reader.Expect()
	return m.writer.Stage(ctx, outbox, tx, batch)
}

// RejectedMessage is a message of a committed transaction, or a scheduled one, that could not enter
// the log. Its Seq is only its place among the rejected.
type RejectedMessage struct {
	Message
	Reason string
}

// Rejected returns the next few rejected messages whose Seq is above after, and
// none at the end. They are kept until you erase them, or call [Manager.DiscardRejected].
func (m *Manager) Rejected(ctx context.Context, after int64) ([]RejectedMessage, error) {
	msgs, err := m.rejected(ctx, after)
	if err != nil {
		return nil, fmt.Errorf("kfka: list rejected messages: %w", err)
	}
	return msgs, nil
}

// DiscardRejected deletes the rejected messages with these Seqs, and returns how many there were.
func (m *Manager) DiscardRejected(ctx context.Context, seqs ...int64) (n int64, err error) {
	outbox, err := m.outbox()
	if err == nil {
		n, err = outbox.DeleteRejections(ctx, seqs)
	}
	if err != nil {
		return n, fmt.Errorf("kfka: discard rejected messages: %w", err)
	}
	return n, nil
}

func (m *Manager) rejected(ctx context.Context, after int64) ([]RejectedMessage, error) {
	outbox, err := m.outbox()
	if err != nil {
		return nil, err
	}
	rejections, err := outbox.Rejections(ctx, after, rejectedPage, read.PageBytes)
	if err != nil {
		return nil, err
	}
	msgs := []RejectedMessage{}
	unpacked := 0 // the store has counted only stored bytes
	for i := 0; i < len(rejections) && unpacked < read.PageBytes; i++ {
		msg, err := m.cfg.decode(&rejections[i].Record, false)
		if err != nil {
			return nil, err
		}
		msgs = append(msgs, RejectedMessage{Message: msg, Reason: rejections[i].Reason})
		unpacked += msg.size()
	}
	return msgs, nil
}
