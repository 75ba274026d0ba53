package kfka

import (
	"context"
	"fmt"
	"slices"
)

// Publish appends msg and returns it with its Seq, ID and Time, after a durable
// commit. Concurrent calls share commits.
//
// If the log holds the ID already, Publish writes nothing and returns the stored
// message, or fails with [ErrIDConflict] if that one differs.
//
// With [ErrOutcomeUnknown] the returned message has its ID: publish it again.
// After any other error nothing was written.
func (m *Manager) Publish(ctx context.Context, msg Message) (Message, error) {
	msgs := []Message{msg}
	err := m.publish(ctx, msgs, m.cfg.maxPayload)
	return msgs[0], err
}

// PublishAll is [Manager.Publish] for a batch: all of it is committed, or none.
// Its new messages get consecutive Seqs. It does not change msgs.
func (m *Manager) PublishAll(ctx context.Context, msgs []Message) ([]Message, error) {
	msgs = slices.Clone(msgs)
	return msgs, m.publish(ctx, msgs, m.cfg.maxPayload)
}

// publish completes msgs in place.
func (m *Manager) publish(ctx context.Context, msgs []Message, maxPayload int) error {
	err := traced(ctx, m.cfg.hooks.Publish, msgs, func() error { return m.commit(ctx, msgs, maxPayload) })
	if err != nil {
		return fmt.Errorf("kfka: publish: %w", err)
	}
	return nil
}

func (m *Manager) commit(ctx context.Context, msgs []Message, maxPayload int) error {
	batch, err := m.cfg.batch(msgs, maxPayload)
	if err != nil || len(msgs) == 0 {
		return err
	}
	recs, err := m.writer.Publish(ctx, batch)
	for i := range recs {
		msgs[i].Seq, msgs[i].Time = recs[i].Seq, recs[i].Time
	}
	return err
}

// Validate returns the [ErrInvalidMessage] that publishing msg would, or nil.
func (m *Manager) Validate(msg Message) error {
	_, err := checkAll([]Message{msg}, m.cfg.maxPayload)
	return err
}
