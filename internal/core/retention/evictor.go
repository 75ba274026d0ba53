// Package retention keeps a log within an [evict.Policy].
//
// Expiring moves the log's horizon, and deleting then removes the rows that it hides.
// Between sweeps, a reader hides what has expired by a horizon of its own, which it
// does not store.
package retention

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/kfka-go/eventlog/evict"
	"github.com/kfka-go/eventlog/store/contract"
)

const defaultInterval = 10 * time.Second

// Evictor applies a policy to a store. It is safe for concurrent use, and any number
// of Evictors may share a log; where their policies differ, the strictest wins.
type Evictor struct {
	store  contract.Store
	state  func(context.Context) (contract.State, error)
	policy policy

	viewer viewer

	expiring *semaphore.Weighted // guards progress
	progress progress

	deleting *semaphore.Weighted // guards swept and unneeded
	swept    progress
	// unneeded says since when each topic has had a floor that the policy does not ask for.
	unneeded map[string]time.Time
}

// New returns an Evictor, and starts nothing. Messages can expire up to the settled
// mark that state returns.
func New(store contract.Store, state func(context.Context) (contract.State, error), p evict.Policy) (*Evictor, error) {
	if err := p.Validate(); err != nil {
		return nil, err
	}
	if p.WaitForConsumers && store.Abilities().Ledger == nil {
		return nil, fmt.Errorf("retention: WaitForConsumers: %w", contract.Lacks(store, "Ledger"))
	}
	p.TopicMaxAge = maps.Clone(p.TopicMaxAge)
	p.Interval = cmp.Or(p.Interval, defaultInterval)
	return &Evictor{
		store:    store,
		state:    state,
		policy:   policy{p},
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
	return e.tidy(ctx, st)
}

// tidy deletes what the horizon hides, and then the floors that are no longer needed.
func (e *Evictor) tidy(ctx context.Context, st contract.State) (int64, error) {
	if err := e.deleting.Acquire(ctx, 1); err != nil {
		return 0, err
	}
	defer e.deleting.Release(1)
	deleted, err := e.deleteExpired(ctx, st)
	if err != nil {
		return deleted, err
	}
	return deleted, e.retireTopics(ctx, st)
}

// Expire moves the stored horizon past what the policy does not keep, and returns
// the log's state after that. When nothing is due it costs one query.
func (e *Evictor) Expire(ctx context.Context) (contract.State, error) {
	if e.policy.keepsEverything() {
		return e.store.State(ctx)
	}
	if err := e.expiring.Acquire(ctx, 1); err != nil {
		return contract.State{}, err
	}
	defer e.expiring.Release(1)
	return e.expire(ctx)
}

// Clear expires and deletes every message appended before the call.
func (e *Evictor) Clear(ctx context.Context) (int64, error) {
	for {
		st, err := e.state(ctx)
		if err != nil {
			return 0, err
		}
		h := successor(st.Horizon, policy{})
		h.Count, h.Bytes = st.Settled.Count, st.Settled.Bytes
		for class := range classes(h) {
			raise(&h, class, st.Settled.Seq)
			noteTrimmed(&h, class)
		}
		st.Horizon = h
		saved, err := e.store.SaveHorizon(ctx, st)
		if err != nil {
			return 0, fmt.Errorf("move the horizon: %w", err)
		}
		if saved {
			return e.tidy(ctx, st)
		}
	}
}
