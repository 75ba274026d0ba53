package evict

import (
	"context"
	"fmt"
	"maps"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
)

// Evictor applies a Policy to a Store. It is safe for concurrent use, and any
// number of Evictors may share a log; where their policies differ, the
// strictest wins.
type Evictor struct {
	store  Store
	policy Policy

	expiring *semaphore.Weighted // guards the fields down to last
	started  atomic.Int64        // rounds of expiry begun; also read without the lock
	progress progress
	last     struct {
		round int64
		state State
		err   error
	}

	deleting *semaphore.Weighted // guards swept
	swept    progress
}

// New returns an Evictor. It starts nothing.
func New(store Store, policy Policy) (*Evictor, error) {
	if err := policy.Validate(); err != nil {
		return nil, err
	}
	policy.TopicMaxAge = maps.Clone(policy.TopicMaxAge)
	if policy.Interval == 0 {
		policy.Interval = defaultInterval
	}
	return &Evictor{
		store:    store,
		policy:   policy,
		expiring: semaphore.NewWeighted(1),
		deleting: semaphore.NewWeighted(1),
	}, nil
}

// Run sweeps at the policy's interval until ctx ends, and reports each sweep.
// With a policy that keeps everything it returns at once.
func (e *Evictor) Run(ctx context.Context, report func(deleted int64, err error)) {
	if e.policy.keepsEverything() {
		return
	}
	ticker := time.NewTicker(e.policy.Interval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			if n, err := e.Sweep(ctx); ctx.Err() == nil {
				report(n, err)
			}
		}
	}
}

// Sweep expires what the policy does not keep, deletes every expired row, and
// returns how many rows this call deleted.
func (e *Evictor) Sweep(ctx context.Context) (int64, error) {
	st, err := e.Expire(ctx)
	if err != nil {
		return 0, err
	}
	return e.deleteExpired(ctx, st)
}

// Expire hides what the policy does not keep, and returns the log's state after
// that. When nothing is due it costs one query, which concurrent callers share.
// If it could read the state but not move the horizon, it returns both that state
// and the error.
func (e *Evictor) Expire(ctx context.Context) (State, error) {
	arrived := e.started.Load()
	if err := e.expiring.Acquire(ctx, 1); err != nil {
		return State{}, err
	}
	defer e.expiring.Release(1)
	// Only a round that began after this call did is sure to include its caller's writes.
	if e.last.round > arrived {
		return e.last.state, e.last.err
	}
	round := e.started.Add(1)
	st, err := e.expire(ctx)
	if ctx.Err() == nil {
		e.last.round, e.last.state, e.last.err = round, st, err
	}
	return st, err
}

// Clear expires and deletes every message appended before the call.
func (e *Evictor) Clear(ctx context.Context) (int64, error) {
	for {
		st, err := e.store.State(ctx)
		if err != nil {
			return 0, err
		}
		h := st.Horizon.successor(Policy{})
		h.Count, h.Bytes = st.Head, st.Total
		for class := range h.classes() {
			h.raise(class, st.Head)
		}
		st.Horizon = h
		saved, err := e.store.SaveHorizon(ctx, st)
		if err != nil {
			return 0, fmt.Errorf("move the horizon: %w", err)
		}
		if saved {
			return e.deleteExpired(ctx, st)
		}
	}
}
