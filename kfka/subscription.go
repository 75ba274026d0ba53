package kfka

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/kfka-go/eventlog/internal/retry"
	"github.com/kfka-go/eventlog/internal/wake"
	"github.com/kfka-go/eventlog/predicate"
)

// maxSpans bounds what a subscription remembers of where its unread matches are.
const maxSpans = 32

// span is the Seqs above after, up to and including through.
type span struct{ after, through int64 }

// Subscription is the pull interface under [Manager.Follow] and
// [Manager.AddListener], for code that needs batches, a position to store, or to
// wait for messages in a select. One goroutine at a time may use it; any may
// close it. It holds no goroutine of its own.
type Subscription struct {
	scan *scan
	wake wake.Signal
	err  atomic.Pointer[error]

	// Every match between the scan's position and the tail's head lies in a span.
	mu     sync.Mutex
	spans  []span
	polled int64 // the scan's position at the last poll

	// These belong to the tail.
	keys   []predicate.Key
	tested int64 // the last Seq tested against the filter
}

// Subscribe fixes the start position of p and returns a Subscription, which the
// caller must close. ctx bounds only this call.
func (m *Manager) Subscribe(ctx context.Context, p predicate.Predicate) (*Subscription, error) {
	return m.subscribe(m.startScan(ctx, p))
}

// SubscribeAt resumes from the [Subscription.Position] of an earlier
// subscription with the same filter, in any process.
func (m *Manager) SubscribeAt(ctx context.Context, filter predicate.Predicate, pos Position) (*Subscription, error) {
	return m.subscribe(m.startScanAt(ctx, filter, pos))
}

func (m *Manager) subscribe(s *scan, err error) (*Subscription, error) {
	var sub *Subscription
	if err == nil {
		sub, err = m.follow(s)
	}
	if err != nil {
		return nil, fmt.Errorf("kfka: subscribe: %w", err)
	}
	return sub, nil
}

func (m *Manager) follow(s *scan) (*Subscription, error) {
	s.until = m.open
	return m.tail.subscribe(s)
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
	m := s.scan.m
	for trouble := (outage{}); ; {
		if err := s.ended(ctx); err != nil {
			return Batch{}, err
		}
		through, ok := s.skipToSpan()
		if !ok {
			return Batch{}, nil
		}
		batch, err := s.read(ctx, through)
		switch {
		case err == nil && batch.Len() > 0:
			return batch, nil
		case err == nil, ctx.Err() != nil:
		default:
			pause, again := trouble.note(m.logger, "read the log", err)
			if !again {
				m.tail.unsubscribe(s, err)
				continue
			}
			_, _ = until(ctx, m.open, func(ctx context.Context) (struct{}, error) { // the loop sees why it ended
				return struct{}{}, retry.Sleep(ctx, pause)
			})
		}
	}
}

// Expect says that about n more messages will be taken, so that history is read
// in pages of that size, and no further ahead. More can still be taken.
func (s *Subscription) Expect(n int) {
	s.scan.expected = max(n, 1)
	s.scan.limit = firstLimit(s.scan.opened, int64(s.scan.expected))
}

// Ready receives a value when [Subscription.Poll] may have something to return,
// after it has returned an empty batch.
func (s *Subscription) Ready() <-chan struct{} { return s.wake }

// Position is how far the subscription has come. It also moves past messages
// that do not match, whenever [Subscription.Poll] is called.
func (s *Subscription) Position() Position { return s.scan.position() }

// PositionAfter is the position that follows a message of the last batch.
func (s *Subscription) PositionAfter(seq int64) Position { return s.scan.positionAt(seq) }

// LogID identifies the log, and differs in one that has been recreated.
func (s *Subscription) LogID() string { return s.scan.opened.LogID }

// Close ends the subscription, after which it returns [ErrClosed].
func (s *Subscription) Close() { s.scan.m.tail.unsubscribe(s, ErrClosed) }

func (s *Subscription) ended(ctx context.Context) error {
	if err := s.err.Load(); err != nil {
		return *err
	}
	return ctx.Err()
}

func (s *Subscription) wait(ctx context.Context) error {
	select {
	case <-s.wake:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// read takes the next matches from the recent messages, or else from the store.
func (s *Subscription) read(ctx context.Context, through int64) (Batch, error) {
	sc := s.scan
	if sc.ready == nil {
		if recs, reached, ok := sc.m.tail.recent.matches(sc.filter, span{sc.seq, through}); ok {
			sc.seq, sc.forgiven, sc.ahead = reached, 0, nil
			return Batch{m: sc.m, recs: dropExpired(recs, sc.known), shared: true}, nil
		}
	}
	recs, err := sc.next(ctx, through)
	return Batch{m: sc.m, recs: recs}, err
}

// skipToSpan moves the position over messages that are known not to match, and
// returns where the unread spans end, if there are any.
func (s *Subscription) skipToSpan() (through int64, ok bool) {
	sc := s.scan
	head := sc.m.tail.head.Load() // before the spans: the tail notes matches first
	s.mu.Lock()
	defer s.mu.Unlock()
	s.polled = sc.seq
	read := 0
	for read < len(s.spans) && s.spans[read].through <= sc.seq {
		read++
	}
	s.spans = append(s.spans[:0], s.spans[read:]...)
	if len(s.spans) == 0 {
		if s.err.Load() == nil { // once it has ended, the tail notes nothing
			sc.seq = max(sc.seq, head)
		}
		return 0, false
	}
	sc.seq = max(sc.seq, s.spans[0].after)
	// Spans that lie close together are cheaper to read as one.
	through = s.spans[0].through
	for _, next := range s.spans[1:] {
		if next.after-through > firstPageRecords {
			break
		}
		through = next.through
	}
	return through, true
}

func (s *Subscription) lag() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.spans) == 0 {
		return 0
	}
	return s.spans[len(s.spans)-1].through - max(s.polled, s.spans[0].after)
}

// note records that a span, beyond all earlier ones, may hold matches. It
// reports whether the subscription had nothing to read before.
func (s *Subscription) note(sp span) (wasIdle bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	n := len(s.spans)
	if n > 0 && (n == maxSpans || s.spans[n-1].through >= sp.after) {
		s.spans[n-1].through = max(s.spans[n-1].through, sp.through)
	} else {
		s.spans = append(s.spans, sp)
	}
	return n == 0
}

// deliver hands each match to yield until that declines or the subscription
// ends. It calls progress whenever all matches up to its position have been handled.
func (s *Subscription) deliver(ctx context.Context, yield func(Message) bool, progress func()) error {
	ended := func() error { return s.ended(ctx) }
	for {
		batch, err := s.Poll(ctx)
		if err != nil {
			return err
		}
		if more, err := batch.each(ended, yield); !more {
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
