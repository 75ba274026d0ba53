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
	err := m.publish(ctx, msgs)
	return msgs[0], err
}

// PublishAll is [Manager.Publish] for a batch: all of it is committed, or none.
// Its new messages get consecutive Seqs. It does not change msgs.
func (m *Manager) PublishAll(ctx context.Context, msgs []Message) ([]Message, error) {
	msgs = slices.Clone(msgs)
	return msgs, m.publish(ctx, msgs)
}

// publish completes msgs in place.
func (m *Manager) publish(ctx context.Context, msgs []Message) error {
	if err := m.hooks.Publishing(ctx, msgs, func() error { return m.commit(ctx, msgs) }); err != nil {
		return fmt.Errorf("kfka: publish: %w", err)
	}
	return nil
}

func (m *Manager) commit(ctx context.Context, msgs []Message) error {
	size, err := m.checkAll(ctx, msgs)
	if err != nil || len(msgs) == 0 {
		return err
	}
	req := newRequest(msgs, size)
	if err := m.committer.do(ctx, req, func() ([]Record, error) { return m.encodeAll(msgs) }); err != nil {
		return err
	}
	for i := range msgs {
		msgs[i].Seq, msgs[i].Time = req.recs[i].Seq, req.recs[i].Time
	}
	return nil
}

// newRequest must be called before msgs get their IDs.
func newRequest(msgs []Message, size int) *request {
	req := &request{size: size, fresh: make([]bool, len(msgs)), done: make(chan struct{})}
	for i := range msgs {
		req.fresh[i] = msgs[i].ID == ""
	}
	return req
}

// Validate returns the [ErrInvalidMessage] that publishing msg would, or nil.
func (m *Manager) Validate(msg Message) error {
	_, err := m.checkAll(context.Background(), []Message{msg})
	return err
}
