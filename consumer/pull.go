package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/kfka-go/eventlog/consumer/internal/board"
	"github.com/kfka-go/eventlog/internal/base/retry"
	"github.com/kfka-go/eventlog/kfka"
)

const (
	maxFetch     = 10_000
	defaultFetch = 1000
	// Roughly what a message, and each entry in its map of properties, take besides their text.
	messageOverhead  = 400
	propertyOverhead = 64
)

// Limits shape one batch. The zero value waits for a message, and returns up to
// 1,000. However they are set, a batch is ready once it has about 8 MiB.
type Limits struct {
	MaxCount int // up to 10,000
	// MaxBytes limits the payloads together, but a batch always has one message.
	MaxBytes int
	// MinCount and MinBytes make the fetch wait until it has at least that much.
	// With MinBytes, the batch ends with the message that reaches it.
	MinCount, MinBytes int
	// Wait limits the time spent waiting for messages and for the database, after
	// which the batch is whatever has been read, perhaps nothing. The first fetch,
	// which joins the group, may take half a second if Wait is less. Zero waits
	// until the context ends.
	Wait time.Duration
	// StopBefore is offered each message once, in order, and ends the batch before
	// the first for which it returns true. It may keep state, and must not change
	// the message.
	StopBefore func(kfka.Message) bool
}

func (l *Limits) complete() error {
	if l.MaxCount == 0 {
		l.MaxCount = max(defaultFetch, l.MinCount)
	}
	if min(l.MaxCount, l.MaxBytes, l.MinCount, l.MinBytes) < 0 || l.Wait < 0 || l.MaxCount > maxFetch {
		return fmt.Errorf("a limit is below 0, or a count above %d", maxFetch)
	}
	return nil
}

// puller is the state of a consumer that is fetched from.
type puller struct {
	turn *semaphore.Weighted // guards next
	// next has the items that have been taken from the board, and not yet fetched.
	next []*board.Item
	// The consumer's mutex guards the fields below. unacknowledged has the fetched items, in the order of their fetching.
	unacknowledged []*board.Item
	highest        int64 // the highest Seq that has been fetched
	// The items come from this member, and from this generation of its board.
	from       *member
	generation int
	// The highest Seqs that have been fetched and acknowledged since the member or the generation changed.
	highestOfSession    int64
	highestAcknowledged int64
}

// Fetch returns the next messages. Messages that are not acknowledged come again
// after a restart or a takeover. While another process holds the consumer, there
// are none. It needs a consumer without a partitioner.
func (c *Consumer) Fetch(ctx context.Context, limits Limits) ([]kfka.Message, error) {
	msgs, err := c.pull(ctx, limits, true)
	return msgs, failed(c.name, "fetch", err)
}

// Peek returns what [Consumer.Fetch] would, and leaves it to be fetched.
func (c *Consumer) Peek(ctx context.Context, limits Limits) ([]kfka.Message, error) {
	msgs, err := c.pull(ctx, limits, false)
	return msgs, failed(c.name, "peek", err)
}

// Ack acknowledges the message with this Seq and every message that was fetched before it, and
// returns when the acknowledgement is stored.
func (c *Consumer) Ack(ctx context.Context, seq int64) error {
	m, id, err := c.acknowledge(seq)
	if err == nil {
		err = m.storeNow(ctx, id)
	}
	return failed(c.name, "acknowledge", err)
}

// storeNow returns once all that has been acknowledged under a member's ID is stored.
func (m *member) storeNow(ctx context.Context, id string) error {
	m.hurried.Add(1)
	defer m.hurried.Add(-1)
	m.hub.hurry.Raise()
	isStale := false
	err := m.inTurn(ctx, func(context.Context) error {
		if m.id != id {
			isStale = true
			return nil
		}
		return m.flushAll(ctx)
	})
	if isStale {
		return ErrFenced
	}
	return err
}

// AckAsync is [Consumer.Ack] without the wait. The acknowledgement is stored within moments, and
// at the latest by Close; after a crash the messages may come again.
func (c *Consumer) AckAsync(seq int64) error {
	_, _, err := c.acknowledge(seq)
	return failed(c.name, "acknowledge", err)
}

func (c *Consumer) acknowledge(seq int64) (m *member, id string, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	m, p := c.member, &c.puller
	switch {
	case c.open.Err() != nil:
		return nil, "", kfka.ErrClosed
	case m != nil && m.manner != pulled:
		return nil, "", errors.New("a consumer that runs handlers acknowledges by itself")
	case seq > p.highest || seq < 1:
		return nil, "", fmt.Errorf("message %d has not been fetched", seq)
	case m == nil || m != p.from || seq > p.highestOfSession:
		return nil, "", ErrFenced
	}
	// A redriven message can come after higher ones.
	n := 1 + slices.IndexFunc(p.unacknowledged, func(item *board.Item) bool { return item.Seq == seq })
	if n == 0 && seq > p.highestAcknowledged { // so this is no repeated acknowledgement
		for n < len(p.unacknowledged) && p.unacknowledged[n].Seq < seq {
			n++
		}
	}
	l := m.lease.Load()
	if l == nil || !m.board.Acknowledge(p.generation, p.unacknowledged[:n]) {
		return nil, "", ErrFenced
	}
	p.highestAcknowledged = max(p.highestAcknowledged, seq)
	clear(p.unacknowledged[:n])
	p.unacknowledged = p.unacknowledged[n:]
	return m, l.member, nil
}

func (c *Consumer) pullingMember() (*member, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.open.Err() != nil:
		return nil, kfka.ErrClosed
	case c.shape.Partitions > 1:
		return nil, errors.New("a partitioned consumer can only be run")
	case c.member == nil:
		return c.join(pulled, board.Config{}), nil
	case c.member.manner != pulled:
		return nil, errors.New("the consumer is running handlers")
	}
	return c.member, nil
}

func (c *Consumer) pull(ctx context.Context, limits Limits, takes bool) ([]kfka.Message, error) {
	if err := limits.complete(); err != nil {
		return nil, err
	}
	waiting := ctx
	if limits.Wait > 0 {
		var cancel context.CancelFunc
		waiting, cancel = context.WithTimeout(ctx, limits.Wait)
		defer cancel()
	}
	// A turn that is free is taken even if Wait has passed.
	if !c.puller.turn.TryAcquire(1) && c.puller.turn.Acquire(waiting, 1) != nil {
		return nil, ctx.Err()
	}
	defer c.puller.turn.Release(1)

	b := batcher{Limits: limits, c: c}
	for ctx.Err() == nil {
		m, err := c.pullingMember()
		if err != nil {
			return nil, err
		}
		timeUp := waiting
		if waiting.Err() != nil {
			timeUp = m.firstLook
		}
		isLastLook := waiting.Err() != nil && m.firstLook.Err() != nil
		isReady, err := b.grow(ctx, m)
		switch {
		case isOutage(err):
			if retry.Sleep(waiting, outagePause) != nil {
				return nil, ctx.Err()
			}
			continue
		case len(b.msgs) > 0 && (isReady || isLastLook || err != nil):
			if b.isCurrent(ctx) {
				return b.hand(takes), nil
			}
			continue
		case isReady:
			return nil, nil
		case err != nil:
			m.leave(err)
		}
		if m.stopping.Err() != nil {
			if err := cmp.Or(c.retire(ctx, m), m.failure()); err != nil {
				return nil, err
			}
			continue
		}
		if isLastLook {
			break
		}
		select {
		case <-m.arrivals:
		case <-timeUp.Done():
		case <-m.stopping.Done():
		case <-ctx.Done():
		}
	}
	return nil, ctx.Err()
}
