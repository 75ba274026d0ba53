package kfka

import (
	"context"
	"fmt"
	"slices"

	"github.com/kfka-go/eventlog/internal/core/write"
)

// Publish appends msg and returns it with its Seq, ID and Time, after a durable
// commit. Concurrent calls share commits.
//
// If the log holds the ID already, Publish writes nothing and returns the stored
// message with Duplicate set, or fails with [ErrIDConflict] if the two differ. Nothing
// is compared with a message that has been erased or compacted.
//
// A message with a Version waits, for up to 30 seconds, for an open transaction that has
// published a version of the same key.
//
// With [ErrOutcomeUnknown] the returned message has its ID: publish it again.
// After any other error nothing was written.
func (m *Manager) Publish(ctx context.Context, msg Message) (Message, error) {
	msgs := []Message{msg}
	err := m.publish(ctx, msgs, m.cfg.rules())
	return msgs[0], err
}

// PublishAll is [Manager.Publish] for a batch: all of it is committed, or none.
// Its new messages get consecutive Seqs. It does not change msgs.
func (m *Manager) PublishAll(ctx context.Context, msgs []Message) ([]Message, error) {
	msgs = slices.Clone(msgs)
	return msgs, m.publish(ctx, msgs, m.cfg.rules())
}

// rules are what a publish is checked by.
type rules struct {
	maxPayload int
	versions   write.VersionRule
}

func (c *config) rules() rules { return rules{maxPayload: c.maxPayload} }

// publish completes msgs in place.
func (m *Manager) publish(ctx context.Context, msgs []Message, rules rules) error {
	err := traced(ctx, m.cfg.hooks.Publish, msgs, func() error { return m.commit(ctx, msgs, rules) })
	if err != nil {
		return fmt.Errorf("kfka: publish: %w", err)
	}
	return nil
}

func (m *Manager) commit(ctx context.Context, msgs []Message, rules rules) error {
	batch, err := m.cfg.batch(msgs, rules.maxPayload)
	if err != nil || len(msgs) == 0 {
		return err
	}
	batch.Versions = rules.versions
	receipt, err := m.writer.Publish(ctx, batch)
	complete(msgs, receipt)
	return err
}

// complete gives the messages what their receipt says of them.
func complete(msgs []Message, receipt write.Receipt) {
	for i := range receipt.Records {
		r := &receipt.Records[i]
		msgs[i].Seq = r.Seq
		msgs[i].Time = r.Time
		msgs[i].Duplicate = receipt.IsDuplicate(i)
	}
}

// Validate returns the [ErrInvalidMessage] that publishing msg would, or nil.
func (m *Manager) Validate(msg Message) error {
	_, err := checkAll([]Message{msg}, m.cfg.maxPayload)
	return err
}
