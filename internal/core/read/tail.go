package read

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kfka-go/eventlog/internal/base/wake"
	"github.com/kfka-go/eventlog/internal/base/watermark"
	"github.com/kfka-go/eventlog/store/contract"
)

const (
	// Local commits beyond this backlog are dropped, and read back from the store.
	offerCount = 1024
	offerBytes = 32 << 20
)

// tail follows the end of the log for all subscriptions of a Manager: it is the
// only poller, also for staged messages.
//
// Its head is always settled. It moves over records while their numbers are
// consecutive, and over a missing number only below the store's settled mark.
type tail struct {
	cfg      Config
	recent   recent
	erasures *erasureWatch

	offers    chan offer
	offered   atomic.Int64 // bytes in offers
	poke      wake.Signal  // raised to poll at once
	active    atomic.Bool  // there are subscriptions
	activated wake.Signal  // raised when the first subscription comes
	lastNews  atomic.Pointer[time.Time]
	lastStage atomic.Pointer[time.Time] // when this process last staged a message

	mu     sync.Mutex
	head   watermark.Mark // matches up to it have been noted; stored under mu
	logID  string
	index  index
	closed bool
}

// offer is a local commit.
type offer struct {
	recs       []contract.Record
	bytes      int64
	seenBefore int64 // the tail's head before the commit began
}

func newTail(cfg Config, erasures *erasureWatch) *tail {
	return &tail{
		cfg: cfg, erasures: erasures, offers: make(chan offer, offerCount), poke: wake.New(), activated: wake.New(), index: newIndex(),
	}
}

func (t *tail) subscribe(s *Scan) (*Subscription, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.closed {
		return nil, contract.ErrClosed
	}
	if t.logID != s.opened.LogID {
		t.endAll(sameLog(s.opened, t.logID, 0))
	}
	if t.index.empty() {
		t.logID = s.opened.LogID
		t.head.Store(s.end())
		t.active.Store(true)
		t.activated.Raise()
		t.poke.Raise()
	} else if t.head.Load() < s.end() {
		t.poke.Raise()
	}
	sub := &Subscription{scan: s, wake: wake.New()}
	sub.note(span{s.seq, max(t.head.Load(), s.end())})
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
	t.index.remove(sub)
	if t.index.empty() {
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
	t.endAll(contract.ErrClosed)
}

// reach waits until the tail has seen seq. It needs a subscription to be open.
func (t *tail) reach(ctx context.Context, seq int64) error {
	if t.head.Load() < seq {
		t.poke.Raise()
	}
	return t.head.Wait(ctx, seq)
}

// Seen returns a Seq that the log is known to have settled, or 0.
func (r *Reader) Seen() int64 {
	if !r.tail.active.Load() {
		return 0
	}
	return r.tail.head.Load()
}

// Offer hands over a local commit, which saves reading it back. It never waits.
// seenBefore is what [Reader.Seen] returned before the commit began.
func (r *Reader) Offer(recs []contract.Record, seenBefore int64) {
	t := r.tail
	if !t.active.Load() {
		return
	}
	o := offer{recs: recs, bytes: int64(contract.Footprint(recs)), seenBefore: seenBefore}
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

// accept reports false if other commits must be read first.
func (t *tail) accept(o offer) bool {
	t.offered.Add(-o.bytes)
	first, last := o.recs[0].Seq, o.recs[len(o.recs)-1].Seq
	if first <= o.seenBefore {
		t.fail(fmt.Errorf("%w: the log had reached seq %d, and now gave out %d", ErrBeyondHead, o.seenBefore, first))
		return true
	}
	return t.advance(span{first - 1, last}, o.recs)
}

func (t *tail) acceptAll() {
	for range len(t.offers) {
		t.accept(<-t.offers)
	}
}

// advance notes all the records of a span with the subscriptions that they match.
// It reports false if the span does not connect to the head.
func (t *tail) advance(sp span, recs []contract.Record) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	head := t.head.Load()
	if t.index.empty() || sp.through <= head {
		return true
	}
	if sp.after > head {
		return false
	}
	for len(recs) > 0 && recs[0].Seq <= head {
		recs = recs[1:]
	}
	t.recent.add(span{head, sp.through}, recs)
	idle := t.index.note(recs)
	t.head.Store(sp.through)
	for _, sub := range idle {
		sub.wake.Raise()
	}
	return true
}

// skip moves the head over messages that the tail will not see. Each subscription
// then finds out for itself whether they concern it.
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
