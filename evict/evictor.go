package evict

import (
	"context"
	"fmt"
	"maps"
	"time"

	"golang.org/x/sync/semaphore"
)

// Evictor applies a Policy to a Store. It is safe for concurrent use, and any
// number of Evictors may share a log; where their policies differ, the
// strictest wins.
type Evictor struct {
	store  Store
	policy Policy

	viewer viewer

	expiring *semaphore.Weighted // guards progress
	progress progress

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
		viewer:   viewer{turn: semaphore.NewWeighted(1)},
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

// Expire moves the stored horizon past what the policy does not keep, and returns
// the log's state after that. When nothing is due it costs one query.
func (e *Evictor) Expire(ctx context.Context) (State, error) {
	if e.policy.keepsEverything() {
		return e.store.State(ctx)
	}
	if err := e.expiring.Acquire(ctx, 1); err != nil {
		return State{}, err
	}
	defer e.expiring.Release(1)
	return e.expire(ctx)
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
