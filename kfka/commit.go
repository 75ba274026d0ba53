package kfka

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/kfka-go/eventlog/internal/wake"
)

const (
	// Publishers wait once this much is queued.
	queueBytes = 64 << 20
	// A group stops growing at either size. One request is never split.
	groupRecords = 4000
	groupBytes   = 4 << 20

	longestGather = 2 * time.Millisecond
)

// request is one call of Publish or PublishAll.
type request struct {
	recs  []Record
	fresh []bool // per record: its ID was generated for this call
	size  int

	// Whoever sets claimed first decides: the committer, to write the request,
	// or the caller, to withdraw it.
	claimed atomic.Bool
	// abandoned is set when the caller has left after the committer claimed it.
	abandoned atomic.Bool

	// The rest belongs to the committer until done is closed.
	doubtful bool // an attempt may have been committed
	err      error
	done     chan struct{}
}

func (r *request) outcomeUnknown(cause error) error {
	ids := make([]string, len(r.recs))
	for i := range r.recs {
		ids[i] = r.recs[i].ID
	}
	return &OutcomeUnknownError{IDs: ids, Err: cause}
}

// committer is the group commit: one goroutine writes, as one append, whatever
// queued during the previous one.
//
// Letting the first caller write for the group would save a hand-over, but that
// caller could then not leave when its context ends, and cancelling its
// statement would fail the others.
type committer struct {
	write func(ctx context.Context, group []*request) // sets the outcome of each
	room  *semaphore.Weighted
	wake  wake.Signal
	// aborted is set once a request has failed because run's context ended.
	aborted atomic.Bool

	mu     sync.Mutex
	queue  []*request
	wakeAt int // the length of queue from which the committer wants to be woken
	closed bool
}

func newCommitter(write func(context.Context, []*request)) *committer {
	return &committer{write: write, room: semaphore.NewWeighted(queueBytes), wake: wake.New()}
}

// do queues req and waits for its outcome. The records are made only once there
// is room for them.
func (c *committer) do(ctx context.Context, req *request, records func() ([]Record, error)) (err error) {
	if err := c.room.Acquire(ctx, weight(req)); err != nil {
		return err
	}
	queued := false
	defer func() {
		if !queued { // also if an ID generator or a compressor panics
			c.room.Release(weight(req))
		}
	}()
	if req.recs, err = records(); err != nil {
		return err
	}
	if queued = c.enqueue(req); !queued {
		return ErrClosed
	}
	select {
	case <-req.done:
		return req.err
	case <-ctx.Done():
		if req.claimed.CompareAndSwap(false, true) {
			return ctx.Err()
		}
		req.abandoned.Store(true)
		return req.outcomeUnknown(ctx.Err())
	}
}

// weight lets a request larger than the queue through, on its own.
func weight(req *request) int64 { return int64(min(req.size, queueBytes)) }

func (c *committer) enqueue(req *request) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return false
	}
	if c.queue = append(c.queue, req); len(c.queue) >= c.wakeAt {
		c.wake.Raise()
	}
	return true
}

// close refuses new requests; run returns when the queued ones are done.
func (c *committer) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
	c.wake.Raise()
}

// run writes groups until the committer is closed and empty. Once ctx has ended
// it fails them instead.
func (c *committer) run(ctx context.Context) {
	var g gatherer
	for {
		group, closed := c.take()
		if len(group) == 0 {
			if closed {
				return
			}
			<-c.wake
			continue
		}
		start := time.Now()
		c.write(ctx, group)
		expected := c.expect(len(group))
		var freed int64
		records := 0
		for _, req := range group {
			if req.err != nil && ctx.Err() != nil {
				c.aborted.Store(true)
			}
			freed, records = freed+weight(req), records+len(req.recs)
			close(req.done)
		}
		c.room.Release(freed)
		if expected > 1 && freed < groupBytes/2 && records < groupRecords/2 {
			g.wait(c, min(time.Since(start)/2, longestGather))
		}
	}
}

// gatherer waits briefly after a commit for the callers that it has just
// answered. Without that, callers in a loop settle into two halves that take
// turns, and pay for twice the commits. A lone caller is never waited for, and
// when callers do not come back in time the waits grow rare.
type gatherer struct{ skip, penalty int }

func (g *gatherer) wait(c *committer, longest time.Duration) {
	if g.skip > 0 {
		g.skip--
		return
	}
	timer := time.NewTimer(longest)
	defer timer.Stop()
	for !c.gathered() {
		select {
		case <-c.wake:
		case <-timer.C:
			g.skip, g.penalty = g.penalty/4, min(2*g.penalty+1, 255)
			return
		}
	}
	g.penalty = 0
}

// expect asks to be woken only when the queue has grown by n, and returns that length.
func (c *committer) expect(n int) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.wakeAt = len(c.queue) + n
	return c.wakeAt
}

func (c *committer) gathered() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.queue) >= c.wakeAt || c.closed
}

func (c *committer) take() (group []*request, closed bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.wakeAt = 0
	records, bytes := 0, 0
	for len(c.queue) > 0 {
		req := c.queue[0]
		if len(group) > 0 && (records+len(req.recs) > groupRecords || bytes+req.size > groupBytes) {
			break
		}
		c.queue[0], c.queue = nil, c.queue[1:]
		if !req.claimed.CompareAndSwap(false, true) {
			c.room.Release(weight(req))
			continue
		}
		group, records, bytes = append(group, req), records+len(req.recs), bytes+req.size
	}
	return group, c.closed
}
