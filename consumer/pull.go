package consumer

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/kfka-go/eventlog/internal/base/retry"
	"github.com/kfka-go/eventlog/kfka"
)

const (
	maxFetch = 10_000
	// outagePause is how long a fetch waits before it asks a database that is away again.
	outagePause = 100 * time.Millisecond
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
		l.MaxCount = max(1000, l.MinCount)
	}
	if min(l.MaxCount, l.MaxBytes, l.MinCount, l.MinBytes) < 0 || l.Wait < 0 || l.MaxCount > maxFetch {
		return fmt.Errorf("a limit is below 0, or a count above %d", maxFetch)
	}
	return nil
}

// Fetch returns the next messages. Those that are not acknowledged come again
// after a restart or a takeover. While another process holds the consumer, there
// are none. It needs a consumer without a partitioner.
func (c *Consumer) Fetch(ctx context.Context, limits Limits) ([]kfka.Message, error) {
	msgs, err := c.pull(ctx, limits, (*lane).take)
	return msgs, failed(c.name, "fetch", err)
}

// Peek returns what [Consumer.Fetch] would, and leaves it to be fetched.
func (c *Consumer) Peek(ctx context.Context, limits Limits) ([]kfka.Message, error) {
	msgs, err := c.pull(ctx, limits, func(l *lane, n int) (copies []kfka.Message) {
		queue, _, _ := l.waiting()
		for _, msg := range queue[:n] {
			msg.Payload, msg.Properties = bytes.Clone(msg.Payload), maps.Clone(msg.Properties)
			copies = append(copies, msg)
		}
		return copies
	})
	return msgs, failed(c.name, "peek", err)
}

// Ack acknowledges every fetched message up to and including seq, and returns
// when that is stored.
func (c *Consumer) Ack(ctx context.Context, seq int64) error {
	s, err := c.acknowledge(seq)
	if err == nil {
		err = s.save(ctx)
	}
	return failed(c.name, "acknowledge", err)
}

// AckAsync is [Consumer.Ack] without the wait. It is stored within moments, and
// at the latest by Close; after a crash the messages may come again.
func (c *Consumer) AckAsync(seq int64) error {
	s, err := c.acknowledge(seq)
	if err == nil {
		s.dirty.Raise()
	}
	return failed(c.name, "acknowledge", err)
}

func (c *Consumer) acknowledge(seq int64) (*session, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.open.Err() != nil:
		return nil, kfka.ErrClosed
	case c.member != nil && c.member.work != nil:
		return nil, errors.New("a consumer that runs handlers acknowledges by itself")
	case seq > c.fetched || seq < 1:
		return nil, fmt.Errorf("message %d has not been fetched", seq)
	case c.member == nil:
		return nil, ErrFenced
	}
	s := c.member.session.Load()
	if s == nil || s.held.Err() != nil || !s.lanes[0].ack(seq) {
		return nil, ErrFenced
	}
	return s, nil
}

func (c *Consumer) pullingMember() (*member, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.open.Err() != nil:
		return nil, kfka.ErrClosed
	case c.def.Partitions > 1:
		return nil, errors.New("a partitioned consumer can only be run")
	case c.member == nil:
		return c.join(context.Background(), 1, nil), nil
	case c.member.work != nil:
		return nil, errors.New("the consumer is running handlers")
	}
	return c.member, nil
}

// retire waits for a member that is leaving, so that the next call starts afresh.
func (c *Consumer) retire(ctx context.Context, m *member) error {
	select {
	case <-m.done:
	case <-ctx.Done():
		return ctx.Err()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.member == m && c.open.Err() == nil {
		c.member = nil
	}
	return nil
}

func (c *Consumer) pull(ctx context.Context, limits Limits, get func(*lane, int) []kfka.Message) ([]kfka.Message, error) {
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
	if !c.pulling.TryAcquire(1) && c.pulling.Acquire(waiting, 1) != nil {
		return nil, ctx.Err()
	}
	defer c.pulling.Release(1)

	b := batcher{Limits: limits}
	for ctx.Err() == nil {
		m, err := c.pullingMember()
		if err != nil {
			return nil, err
		}
		timeUp := waiting
		if waiting.Err() != nil {
			timeUp = m.firstLook
		}
		lastLook := waiting.Err() != nil && m.firstLook.Err() != nil

		var arrived, lost <-chan struct{}
		if s := m.session.Load(); s != nil && !s.stopped() {
			l := s.lanes[0]
			n, ready, err := b.consider(l)
			if n == 0 && err != nil {
				m.leave(err)
			} else if ready || lastLook {
				dropped, err := l.dropErased(ctx, c.newScreen(), n)
				switch {
				case err == nil && !dropped:
					return c.hand(get(l, n)), nil
				case err == nil:
					b.lane = nil // the batch begins again
					continue
				case !isOutage(err):
					return nil, err
				case retry.Sleep(waiting, outagePause) == nil:
					continue
				}
				return nil, ctx.Err()
			}
			arrived, lost = l.arrived, s.feeding.Done()
		}
		if m.stopping.Err() != nil {
			if err := cmp.Or(c.retire(ctx, m), m.failure()); err != nil {
				return nil, err
			}
			continue
		}
		if lastLook {
			break
		}
		select {
		case <-arrived:
		case <-lost:
		case <-m.changed:
		case <-timeUp.Done():
		case <-m.stopping.Done():
		case <-ctx.Done():
		}
	}
	return nil, ctx.Err()
}

func (c *Consumer) hand(msgs []kfka.Message) []kfka.Message {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(msgs) > 0 {
		c.fetched = max(c.fetched, msgs[len(msgs)-1].Seq)
	}
	return msgs
}

// batcher grows a batch at the front of a lane.
type batcher struct {
	Limits

	lane         *lane
	count, bytes int
}

// consider returns the size of the batch, whether it is ready, and why the lane has ended, if it has.
func (b *batcher) consider(l *lane) (n int, ready bool, err error) {
	if b.lane != l {
		b.lane, b.count, b.bytes = l, 0, 0
	}
	queue, full, err := l.waiting()
	enough := func() bool { return b.count >= max(b.MinCount, 1) && b.bytes >= b.MinBytes }
	for _, msg := range queue[b.count:] {
		tooLarge := b.count > 0 && b.MaxBytes > 0 && b.bytes+len(msg.Payload) > b.MaxBytes
		if tooLarge || b.StopBefore != nil && b.StopBefore(msg) {
			return b.count, true, nil
		}
		if b.count, b.bytes = b.count+1, b.bytes+len(msg.Payload); b.count == b.MaxCount || b.MinBytes > 0 && enough() {
			return b.count, true, nil
		}
	}
	return b.count, enough() || full || err != nil, err
}
