package kfka

import (
	"context"
	"fmt"

	"github.com/kfka-go/eventlog/internal/core/read"
	"github.com/kfka-go/eventlog/predicate"
)

// Subscription is the pull interface under [Manager.Follow] and
// [Manager.AddListener], for code that needs batches, a position to store, or to
// wait for messages in a select. One goroutine at a time may use it; any may
// close it. It holds no goroutine of its own.
type Subscription struct {
	cfg *config
	sub *read.Subscription
}

// Subscribe fixes the start position of p and returns a Subscription, which the
// caller must close. ctx bounds only this call.
func (m *Manager) Subscribe(ctx context.Context, p predicate.Predicate) (*Subscription, error) {
	return m.subscribe(m.reader.Start(ctx, p))
}

// SubscribeAt resumes from the [Subscription.Position] of an earlier
// subscription with the same filter, in any process.
func (m *Manager) SubscribeAt(ctx context.Context, filter predicate.Predicate, pos Position) (*Subscription, error) {
	return m.subscribe(m.reader.StartAt(ctx, filter, pos))
}

func (m *Manager) subscribe(scan *read.Scan, err error) (*Subscription, error) {
	var sub *read.Subscription
	if err == nil {
		sub, err = scan.Follow()
	}
	if err != nil {
		return nil, fmt.Errorf("kfka: subscribe: %w", err)
	}
	return &Subscription{cfg: m.cfg, sub: sub}, nil
}

// Next waits for the next matches. If ctx ends, the subscription stays usable.
// While the database is away it waits for it to come back.
func (s *Subscription) Next(ctx context.Context) (Batch, error) {
	for {
		if batch, err := s.Poll(ctx); err != nil || batch.Len() > 0 {
			return batch, err
		}
		if err := s.wait(ctx); err != nil {
			return Batch{}, err
		}
	}
}

// Poll is [Subscription.Next] without the wait for new messages: it returns an
// empty batch when it has caught up with what this Manager has seen. It still
// waits for the database if it has history to read.
func (s *Subscription) Poll(ctx context.Context) (Batch, error) {
	batch, err := s.sub.Poll(ctx)
	return Batch{cfg: s.cfg, read: batch}, err
}

// Expect says that about n more messages will be taken, so that history is read
// in pages of that size, and no further ahead. More can still be taken.
func (s *Subscription) Expect(n int) { s.sub.Expect(n) }

// Ready receives a value when [Subscription.Poll] may have something to return,
// after it has returned an empty batch.
func (s *Subscription) Ready() <-chan struct{} { return s.sub.Ready() }

// Position is how far the subscription has come. It also moves past messages
// that do not match, whenever [Subscription.Poll] is called.
func (s *Subscription) Position() Position { return s.sub.Position() }

// PositionAfter is the position that follows a message of the last batch.
func (s *Subscription) PositionAfter(seq int64) Position { return s.sub.PositionAfter(seq) }

// LogID identifies the log, and differs in one that has been recreated.
func (s *Subscription) LogID() string { return s.sub.LogID() }

// Close ends the subscription, after which it returns [ErrClosed].
func (s *Subscription) Close() { s.sub.Close() }

func (s *Subscription) wait(ctx context.Context) error {
	select {
	case <-s.Ready():
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// deliver hands each match to yield until yield returns false or the subscription
// ends. It calls progress whenever all matches up to its position have been handled.
func (s *Subscription) deliver(ctx context.Context, yield func(Message) bool, progress func()) error {
	for {
		batch, err := s.Poll(ctx)
		if err != nil {
			return err
		}
		proceed := func(i int) error { return s.sub.Rescreen(ctx, &batch.read, i) }
		if more, err := batch.each(proceed, yield); !more {
			return err
		}
		progress()
		if batch.Len() == 0 {
			if err := s.wait(ctx); err != nil {
				return err
			}
		}
	}
}
