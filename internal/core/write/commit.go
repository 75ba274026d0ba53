package write

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/kfka-go/eventlog/internal/base/wake"
	"github.com/kfka-go/eventlog/store/contract"
)

const (
	// Publishers wait once this much is queued.
	queueBytes = 64 << 20
	// A group stops growing at either size. One request is never split.
	groupRecords = 4000
	groupBytes   = 1 << 20
	// maxInFlight is how many groups are written at once, on a store that gains by that.
	maxInFlight = 4
)

// committer is the group commit. One goroutine, the leader, writes as one commit
// whatever has queued during its previous commit.
//
// Helpers write beside it in two cases. With few callers, waiting for the leader would
// double their time and save next to nothing. And the cost of a full group is its bytes,
// not its commit. In between, it is the number of commits that counts.
//
// Letting the first caller write for the group would save a hand-over, but that
// caller could then not leave when its context ends, and cancelling its
// statement would fail the others.
type committer struct {
	write      func(ctx context.Context, group []*request) // sets the outcome of each request
	concurrent bool
	room       *semaphore.Weighted
	wakeLeader wake.Signal
	wakeHelper wake.Signal
	// aborted is set once a request has failed because run's context ended.
	aborted atomic.Bool

	mu         sync.Mutex
	queue      []*request
	bytes      int // of the queue
	wakeAt     int // the length of the queue from which the leader wants to be woken
	leaderBusy bool
	writing    int // requests that are being written
	closed     bool
	// abandoned are requests whose callers have left while they were being written.
	abandoned []*request
}

// group is requests that share a commit.
type group struct {
	requests []*request
	// after are abandoned requests that must end first, or their callers' next publishes could overtake them.
	after          []*request
	records, bytes int
}

func newCommitter(write func(context.Context, []*request), concurrent bool) *committer {
	return &committer{
		write: write, concurrent: concurrent,
		room: semaphore.NewWeighted(queueBytes), wakeLeader: wake.New(), wakeHelper: wake.New(),
	}
}

// do queues req and waits for its outcome. The records are made only once there
// is room for them.
func (c *committer) do(ctx context.Context, req *request, records func() ([]contract.Record, error)) (err error) {
	if err := c.room.Acquire(ctx, req.weight()); err != nil {
		return err
	}
	queued := false
	defer func() {
		if !queued { // also if an ID generator or a compressor panics
			c.room.Release(req.weight())
		}
	}()
	req.recs, err = records()
	if err != nil {
		return err
	}
	queued = c.enqueue(req)
	if !queued {
		return contract.ErrClosed
	}
	select {
	case <-req.done:
		return req.err
	case <-ctx.Done():
		if req.claimed.CompareAndSwap(false, true) {
			return ctx.Err()
		}
		c.abandon(req)
		return req.outcomeUnknown(ctx.Err())
	}
}

func (c *committer) abandon(req *request) {
	req.abandoned.Store(true)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.abandoned = append(c.abandoned, req)
}

func (c *committer) enqueue(req *request) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return false
	}
	c.queue = append(c.queue, req)
	c.bytes += req.size
	if len(c.queue) >= c.wakeAt {
		c.wakeLeader.Raise()
	}
	if c.needsHelp() {
		c.wakeHelper.Raise()
	}
	return true
}

// needsHelp reports whether the queue should not wait for the leader. The caller holds mu.
func (c *committer) needsHelp() bool {
	fewCallers := c.concurrent && c.leaderBusy && c.writing+len(c.queue) <= maxInFlight
	return len(c.queue) > 0 && len(c.abandoned) == 0 && (fewCallers || c.bytes >= groupBytes)
}

// close refuses new requests; run returns when the queued ones are done.
func (c *committer) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
	c.wakeLeader.Raise()
}

// run writes groups until the committer is closed and empty. Once ctx has ended
// it fails them instead.
func (c *committer) run(ctx context.Context) {
	var helpers sync.WaitGroup
	for range maxInFlight - 1 {
		helpers.Go(func() { c.help(ctx) })
	}
	c.lead(ctx)
	close(c.wakeHelper) // the queue stays empty, so nobody raises it again
	helpers.Wait()
}

func (c *committer) lead(ctx context.Context) {
	var gathering gatherer
	for {
		g, closed := c.takeAsLeader()
		if len(g.requests) == 0 {
			if closed {
				return
			}
			<-c.wakeLeader
			continue
		}
		start := time.Now()
		c.writeInTurn(ctx, g)
		expected := c.idleUntil(len(g.requests))
		c.answer(ctx, g)
		isSmall := g.bytes < groupBytes/2 && g.records < groupRecords/2
		if expected > 1 && isSmall {
			gathering.wait(c, min(time.Since(start)/2, longestGather))
		}
	}
}

func (c *committer) help(ctx context.Context) {
	for range c.wakeHelper {
		for g := c.takeAsHelper(); len(g.requests) > 0; g = c.takeAsHelper() {
			c.writeInTurn(ctx, g)
			c.answer(ctx, g)
		}
	}
}

func (c *committer) writeInTurn(ctx context.Context, g group) {
	for _, earlier := range g.after {
		<-earlier.done
	}
	c.write(ctx, g.requests)
}

// answer lets a group's callers go.
func (c *committer) answer(ctx context.Context, g group) {
	c.mu.Lock()
	c.writing -= len(g.requests)
	c.mu.Unlock()
	var weight int64
	for _, req := range g.requests {
		if req.err != nil && ctx.Err() != nil {
			c.aborted.Store(true)
		}
		weight += req.weight()
		close(req.done)
	}
	c.room.Release(weight)
}

func (c *committer) takeAsLeader() (g group, closed bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.wakeAt = 0
	g = c.cut()
	c.leaderBusy = len(g.requests) > 0
	return g, c.closed
}

func (c *committer) takeAsHelper() group {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.needsHelp() {
		return group{}
	}
	return c.cut()
}

// cut removes a group from the front of the queue. The caller holds mu.
func (c *committer) cut() (g group) {
	for len(c.queue) > 0 {
		req := c.queue[0]
		if len(g.requests) > 0 && (g.records+len(req.recs) > groupRecords || g.bytes+req.size > groupBytes) {
			break
		}
		c.queue[0] = nil
		c.queue = c.queue[1:]
		c.bytes -= req.size
		if !req.claimed.CompareAndSwap(false, true) {
			c.room.Release(req.weight())
			continue
		}
		g.requests = append(g.requests, req)
		g.records += len(req.recs)
		g.bytes += req.size
	}
	c.writing += len(g.requests)
	c.abandoned = slices.DeleteFunc(c.abandoned, (*request).isDone)
	g.after = slices.Clone(c.abandoned)
	if c.bytes >= groupBytes {
		c.wakeHelper.Raise()
	}
	return g
}
