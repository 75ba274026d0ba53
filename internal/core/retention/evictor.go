// Package retention keeps a log within the [evict.Policy] that is stored in it.
//
// Expiring moves the log's horizon, and deleting then removes the rows that it hides.
// Between sweeps, a reader hides what has expired by a horizon of its own, which it
// does not store. Compaction removes superseded rows from above the horizon.
package retention

import (
	"cmp"
	"context"
	"math"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/kfka-go/eventlog/internal/base/wake"
	"github.com/kfka-go/eventlog/store/contract"
)

// Evictor applies a log's policy. It is safe for concurrent use, and any number of
// Evictors may share a log.
type Evictor struct {
	store contract.Store
	state stateFunc

	interval time.Duration          // from Require, if its policy has one
	assumed  atomic.Pointer[policy] // applies while the log has no stored policy

	lastPolicy    atomic.Pointer[policy] // the stored policy, as last seen
	policyChanged wake.Signal
	onReplica     atomic.Bool

	viewer viewer

	expiring *semaphore.Weighted // guards progress
	progress progress

	deleting *semaphore.Weighted // guards swept
	swept    progress
}

// New returns an Evictor, and starts nothing. Messages can expire up to the settled
// mark that state returns.
func New(store contract.Store, state func(context.Context) (contract.State, error)) *Evictor {
	e := &Evictor{
		store:         store,
		state:         state,
		policyChanged: wake.New(),
		viewer:        viewer{turn: semaphore.NewWeighted(1)},
		expiring:      semaphore.NewWeighted(1),
		deleting:      semaphore.NewWeighted(1),
	}
	e.lastPolicy.Store(&policy{})
	e.assumed.Store(&policy{})
	return e
}

// Run sweeps at the policy's interval until ctx ends, and reports each sweep.
func (e *Evictor) Run(ctx context.Context, report func(deleted int64, err error)) {
	for {
		var tick <-chan time.Time
		if p := e.lastPolicy.Load(); !p.keepsEverything() {
			tick = time.After(cmp.Or(e.interval, p.Interval, defaultInterval))
		}
		select {
		case <-ctx.Done():
			return
		case <-e.policyChanged:
		case <-tick:
			if e.onReplica.Load() {
				continue
			}
			if n, err := e.sweep(ctx, yieldToOthers); ctx.Err() == nil {
				report(n, err)
			}
		}
	}
}

// Sweep expires and compacts what the policy does not keep, deletes those rows, and
// returns how many this call deleted.
func (e *Evictor) Sweep(ctx context.Context) (int64, error) { return e.sweep(ctx, finishAlone) }

func (e *Evictor) sweep(ctx context.Context, onRace racePolicy) (int64, error) {
	st, err := e.Expire(ctx)
	if err != nil {
		return 0, err
	}
	deleted, err := e.tidy(ctx, st)
	if can := e.store.Abilities(); err != nil || can.Remover == nil || can.Keys == nil {
		return deleted, err
	}
	superseded, err := e.compact(ctx, st, onRace)
	if err != nil {
		return deleted + superseded, err
	}
	tombstones, err := e.purge(ctx, st)
	return deleted + superseded + tombstones, err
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
	if e.lastPolicy.Load().keepsEverything() && e.assumed.Load().keepsEverything() {
		st, err := e.store.State(ctx)
		if err != nil {
			return st, err
		}
		if p, err := e.policyOf(st); err != nil || p.keepsEverything() {
			return st, err
		}
	}
	if err := e.expiring.Acquire(ctx, 1); err != nil {
		return contract.State{}, err
	}
	defer e.expiring.Release(1)
	return e.expire(ctx)
}

// Clear expires and deletes every message appended before the call.
func (e *Evictor) Clear(ctx context.Context) (int64, error) {
	var cleared contract.State
	err := e.change(ctx, e.state, func(st contract.State, _ policy) (*contract.Horizon, error) {
		h := successor(st.Horizon)
		h.Count, h.Bytes = st.Settled.Count, st.Settled.Bytes
		h.Spared = contract.Spared{}
		for class := range classes(h) {
			raise(&h, class, st.Settled.Seq)
			noteTrimmed(&h, class)
		}
		cleared = st
		cleared.Horizon = h
		return &h, nil
	})
	if err != nil {
		return 0, err
	}
	deleted, err := e.tidy(ctx, cleared)
	if remover := e.store.Abilities().Remover; err == nil && remover != nil && cleared.Horizon.LastRemoved > 0 {
		// Purging the stubs frees the IDs of compacted messages, as deleting has freed all other IDs.
		endOfTime := time.UnixMicro(math.MaxInt64)
		err = remover.Purge(ctx, contract.Purge{Cause: contract.Compacted, Before: endOfTime, Through: cleared.Settled.Seq})
	}
	return deleted, err
}
