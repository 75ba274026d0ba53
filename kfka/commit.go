package kfka

import (
	"context"
	"slices"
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
	groupBytes   = 1 << 20
)

// committer is the group commit: one goroutine writes, as one append, whatever
// queued during the previous one. A second helps while a full group waits.
//
// Letting the first caller write for the group would save a hand-over, but that
// caller could then not leave when its context ends, and cancelling its
// statement would fail the others.
type committer struct {
	write   func(ctx context.Context, group []*request) // sets the outcome of each
	room    *semaphore.Weighted
	wake    wake.Signal
	backlog wake.Signal // a full group is queued
	// aborted is set once a request has failed because run's context ended.
	aborted atomic.Bool

	mu     sync.Mutex
	queue  []*request
	bytes  int // of queue
	wakeAt int // the length of queue from which the committer wants to be woken
	closed bool
	// left are the requests whose callers have gone while they were being written.
	left []*request
}

func newCommitter(write func(context.Context, []*request)) *committer {
	return &committer{write: write, room: semaphore.NewWeighted(queueBytes), wake: wake.New(), backlog: wake.New()}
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
		c.abandon(req)
		return req.outcomeUnknown(ctx.Err())
	}
}

// abandon keeps what its caller publishes next from overtaking req on the other writer.
func (c *committer) abandon(req *request) {
	req.abandoned.Store(true)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.left = append(c.left, req)
}

func (c *committer) enqueue(req *request) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return false
	}
	if c.queue = append(c.queue, req); len(c.queue) >= c.wakeAt {
		c.wake.Raise()
	}
	if c.bytes += req.size; c.bytes >= groupBytes {
		c.backlog.Raise()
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
	var second sync.WaitGroup
	defer second.Wait()
	defer close(c.backlog) // nothing is queued any more
	second.Go(func() { c.assist(ctx) })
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
		c.writeInTurn(ctx, group)
		expected := c.expect(len(group))
		if records, bytes := c.answer(ctx, group); expected > 1 && bytes < groupBytes/2 && records < groupRecords/2 {
			g.wait(c, min(time.Since(start)/2, longestGather))
		}
	}
}

// assist writes full groups beside run. Their cost is their bytes, which can travel
// and be parsed while the group before holds the log's lock. Smaller ones are left
// to run, since for them it is the number of commits that counts.
func (c *committer) assist(ctx context.Context) {
	for range c.backlog {
		for group := c.takeFull(); len(group) > 0; group = c.takeFull() {
			c.writeInTurn(ctx, group)
			c.answer(ctx, group)
		}
	}
}

func (c *committer) writeInTurn(ctx context.Context, group []*request) {
	for _, earlier := range group[0].after {
		<-earlier.done
	}
	group[0].after = nil
	c.write(ctx, group)
}

// answer lets a group's callers go, and returns its size.
func (c *committer) answer(ctx context.Context, group []*request) (records int, bytes int64) {
	for _, req := range group {
		if req.err != nil && ctx.Err() != nil {
			c.aborted.Store(true)
		}
		bytes, records = bytes+weight(req), records+len(req.recs)
		close(req.done)
	}
	c.room.Release(bytes)
	return records, bytes
}

func (c *committer) take() (group []*request, closed bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.wakeAt = 0
	return c.cut(), c.closed
}

func (c *committer) takeFull() []*request {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.bytes < groupBytes {
		return nil
	}
	return c.cut()
}

// cut removes a group from the front of the queue. The caller holds mu.
func (c *committer) cut() (group []*request) {
	records, bytes := 0, 0
	for len(c.queue) > 0 {
		req := c.queue[0]
		if len(group) > 0 && (records+len(req.recs) > groupRecords || bytes+req.size > groupBytes) {
			break
		}
		c.queue[0], c.queue = nil, c.queue[1:]
		c.bytes -= req.size
		if !req.claimed.CompareAndSwap(false, true) {
			c.room.Release(weight(req))
			continue
		}
		group, records, bytes = append(group, req), records+len(req.recs), bytes+req.size
	}
	if c.left = slices.DeleteFunc(c.left, (*request).settled); len(group) > 0 {
		group[0].after = slices.Clone(c.left)
	}
	return group
}
