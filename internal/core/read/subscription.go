package read

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/kfka-go/eventlog/internal/base/retry"
	"github.com/kfka-go/eventlog/internal/base/wake"
	"github.com/kfka-go/eventlog/internal/core/outage"
	"github.com/kfka-go/eventlog/predicate"
	"github.com/kfka-go/eventlog/store/contract"
)

// maxSpans bounds what a subscription remembers of where its unread matches are.
const maxSpans = 32

// span is the Seqs above after, up to and including through.
type span struct{ after, through int64 }

// Subscription is a scan that goes on with what the tail sees. One goroutine at a
// time may use it; any may close it. It holds no goroutine of its own.
type Subscription struct {
	scan *Scan
	wake wake.Signal
	err  atomic.Pointer[error]

	// Every match between the scan's position and the tail's head lies in a span.
	mu     sync.Mutex
	spans  []span
	polled int64 // the scan's position at the last poll

	// These belong to the tail.
	terms  []predicate.Term
	tested int64 // the last Seq tested against the filter
}

// Follow turns the scan into a subscription.
func (s *Scan) Follow() (*Subscription, error) {
	s.until = s.r.cfg.Open
	return s.r.tail.subscribe(s)
}

// Clone returns another scan with the same start as s, which must have read nothing.
func (s *Scan) Clone() *Scan {
	clone := *s
	clone.ready = nil // those records can have only one owner
	return &clone
}

// Poll returns the next matches, or none when it has caught up with the tail. While
// the database is away it waits for it, if it has history to read.
func (s *Subscription) Poll(ctx context.Context) (Batch, error) {
	var trouble outage.Outage
	for {
		if err := s.Ended(ctx); err != nil {
			return Batch{}, err
		}
		through, ok := s.skipToSpan()
		if !ok {
			return Batch{}, nil
		}
		batch, err := s.read(ctx, through)
		if err != nil {
			s.pauseAfter(ctx, &trouble, err)
		} else if len(batch.Records) > 0 {
			return batch, nil
		}
	}
}

// Rescreen is [Batch.Rescreen] that waits for a database that is away.
func (s *Subscription) Rescreen(ctx context.Context, batch *Batch, i int) error {
	var trouble outage.Outage
	for {
		if err := s.Ended(ctx); err != nil || batch.Screen.IsCurrent() {
			return err
		}
		_, err := Until(ctx, s.scan.until, func(ctx context.Context) (struct{}, error) { return struct{}{}, batch.Rescreen(ctx, i) })
		if err == nil {
			return nil
		}
		s.pauseAfter(ctx, &trouble, err)
	}
}

// pauseAfter waits before a read is tried again, or else ends the subscription.
func (s *Subscription) pauseAfter(ctx context.Context, trouble *outage.Outage, err error) {
	if ctx.Err() != nil {
		return
	}
	r := s.scan.r
	pause, again := retryable(trouble, r.cfg.Logger, "read the log", err)
	if !again {
		r.tail.unsubscribe(s, err)
		return
	}
	_, _ = Until(ctx, r.cfg.Open, func(ctx context.Context) (struct{}, error) { // the caller sees why it ended
		return struct{}{}, retry.Sleep(ctx, pause)
	})
}

// Expect says that about n more messages will be taken.
func (s *Subscription) Expect(n int) {
	s.scan.expected = max(n, 1)
	s.scan.limit = firstLimit(s.scan.opened, int64(s.scan.expected))
}

// Ready receives a value when Poll may have something to return.
func (s *Subscription) Ready() <-chan struct{} { return s.wake }

// Seq returns the Seq up to which every match has been returned.
func (s *Subscription) Seq() int64 { return s.scan.seq }

// Position is how far the subscription has come.
func (s *Subscription) Position() contract.Position { return s.scan.position(s.scan.seq) }

// PositionAfter is the position that follows a message of the last batch.
func (s *Subscription) PositionAfter(seq int64) contract.Position {
	return s.scan.positionAfterMessage(seq)
}

// LogID identifies the log.
func (s *Subscription) LogID() string { return s.scan.opened.LogID }

// Filter returns what the subscription matches.
func (s *Subscription) Filter() predicate.Predicate { return s.scan.filter }

// Close ends the subscription.
func (s *Subscription) Close() { s.scan.r.tail.unsubscribe(s, contract.ErrClosed) }

// Ended returns why the subscription or ctx has ended, or nil.
func (s *Subscription) Ended(ctx context.Context) error {
	if err := s.err.Load(); err != nil {
		return *err
	}
	return ctx.Err()
}

// Reach returns the log's last Seq, once the subscription has been woken to go that far.
// Any goroutine may call it.
func (s *Subscription) Reach(ctx context.Context) (int64, error) {
	r := s.scan.r
	st, err := r.cfg.Complete(ctx)
	if err != nil {
		return 0, err
	}
	if err := r.tail.reach(ctx, st.Settled.Seq); err != nil {
		return 0, err
	}
	s.wake.Raise() // so that it moves past messages that it does not match
	return st.Settled.Seq, nil
}

// read takes the next matches from the recent messages, or else from the store.
func (s *Subscription) read(ctx context.Context, through int64) (Batch, error) {
	sc := s.scan
	// The buffer may still have expired messages of a retired topic, which the horizon no longer hides.
	if sc.ready != nil || sc.seq < max(sc.known.Retired.Floor, sc.latest) {
		return sc.next(ctx, through)
	}
	recs, reached, ok := sc.r.tail.recent.matches(sc.filter, span{sc.seq, through})
	if !ok {
		return sc.next(ctx, through)
	}
	batch := Batch{Records: dropExpired(recs, sc.known), Shared: true, Screen: sc.r.ScreenOfUnknownAge()}
	if err := batch.dropErased(ctx); err != nil {
		return Batch{}, err
	}
	sc.seq = reached
	sc.anyThrough = 0
	sc.ahead = nil
	return batch, nil
}

// skipToSpan moves the position over messages that are known not to match, and
// returns where the unread spans end, if there are any.
func (s *Subscription) skipToSpan() (through int64, ok bool) {
	sc := s.scan
	head := sc.r.tail.head.Load() // before the spans: the tail notes matches first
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
