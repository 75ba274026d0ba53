package kfka

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kfka-go/eventlog/internal/wake"
	"github.com/kfka-go/eventlog/internal/watermark"
)

const (
	// Local commits beyond this backlog are dropped, and read back from the store.
	offerCount = 1024
	offerBytes = 32 << 20
)

// tail follows the end of the log for all subscriptions of a Manager: it is the
// only poller, also for staged messages.
//
// Seqs have no holes and become visible in order, so "everything after head" is
// a complete question, and no gap ever has to be waited out.
type tail struct {
	store  MessageStore
	logger *slog.Logger
	recent recent

	offers   chan offer
	offered  atomic.Int64 // bytes in offers
	poke     wake.Signal
	active   atomic.Bool
	staged   wake.Signal // raised when a poll sees staged messages; nil if nobody cares
	lastNews atomic.Pointer[time.Time]

	mu     sync.Mutex
	head   watermark.Mark // matches up to it have been noted; stored under mu
	logID  string
	index  index
	closed bool
}

// offer is a local commit.
type offer struct {
	recs       []Record
	bytes      int64
	headBefore int64 // the tail's head before the commit began
}

func newTail(store MessageStore, logger *slog.Logger) *tail {
	return &tail{store: store, logger: logger, offers: make(chan offer, offerCount), poke: wake.New(), index: newIndex()}
}

func (t *tail) subscribe(s *scan) (*Subscription, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.closed {
		return nil, ErrClosed
	}
	if t.logID != s.opened.LogID {
		t.endAll(sameLog(s.opened, t.logID, 0))
	}
	if t.index.empty() {
		t.logID = s.opened.LogID
		t.head.Store(s.opened.Head)
		t.active.Store(true)
		t.poke.Raise()
	} else if t.head.Load() < s.opened.Head {
		t.poke.Raise()
	}
	sub := &Subscription{scan: s, wake: wake.New()}
	sub.note(span{s.seq, max(t.head.Load(), s.opened.Head)})
	t.index.add(sub)
	return sub, nil
}

func (t *tail) unsubscribe(sub *Subscription, reason error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.end(sub, reason)
}

func (t *tail) end(sub *Subscription, reason error) {
	if !sub.err.CompareAndSwap(nil, &reason) {
		return
	}
	sub.wake.Raise()
	if t.index.remove(sub); t.index.empty() {
		t.active.Store(false)
		t.recent.clear()
	}
}

func (t *tail) endAll(reason error) {
	for sub := range t.index.all {
		t.end(sub, reason)
	}
}

func (t *tail) fail(reason error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.endAll(reason)
}

func (t *tail) close() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.closed = true
	t.endAll(ErrClosed)
}

// reach waits until the tail has seen seq. It needs a subscription to be open.
func (t *tail) reach(ctx context.Context, seq int64) error {
	if t.head.Load() < seq {
		t.poke.Raise()
	}
	return t.head.Wait(ctx, seq)
}

// seen returns a Seq that the log is known to have reached, or 0.
func (t *tail) seen() int64 {
	if !t.active.Load() {
		return 0
	}
	return t.head.Load()
}

// offer hands over a local commit, which saves reading it back. It never waits.
func (t *tail) offer(recs []Record, headBefore int64) {
	if !t.active.Load() {
		return
	}
	o := offer{recs: recs, bytes: int64(footprint(recs)), headBefore: headBefore}
	if t.offered.Add(o.bytes)-o.bytes < offerBytes {
		select {
		case t.offers <- o:
			return
		default:
		}
	}
	t.offered.Add(-o.bytes)
	t.poke.Raise()
}

// accept reports false if messages of another process must be read first.
func (t *tail) accept(o offer) bool {
	t.offered.Add(-o.bytes)
	if first := o.recs[0].Seq; first <= o.headBefore {
		t.fail(fmt.Errorf("%w: the log had reached seq %d, and now gave out %d", ErrBeyondHead, o.headBefore, first))
		return true
	}
	return t.advance(o.recs)
}

// advance notes recs, which are consecutive, with the subscriptions that they
// match. It reports false if they do not connect to the head.
func (t *tail) advance(recs []Record) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	known := t.head.Load() + 1 - recs[0].Seq
	if t.index.empty() || known >= int64(len(recs)) {
		return true
	}
	if known < 0 {
		return false
	}
	recs = recs[known:]
	t.recent.add(recs)
	idle := t.index.note(recs)
	t.head.Store(recs[len(recs)-1].Seq)
	for _, sub := range idle {
		sub.wake.Raise()
	}
	return true
}

// skip moves the head over messages that the tail will not see.
func (t *tail) skip(through int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	head := t.head.Load()
	if through <= head {
		return
	}
	t.recent.clear()
	for sub := range t.index.all {
		sub.note(span{head, through})
		sub.wake.Raise()
	}
	t.head.Store(through)
}
