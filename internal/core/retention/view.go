package retention

import (
	"context"
	"fmt"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/kfka-go/eventlog/store/contract"
)

// viewer is what an Evictor keeps between the calls of [Evictor.View].
//
// A sweep does not store this horizon, but works out its own: a consumer may have
// been created behind the viewer's horizon since it moved.
type viewer struct {
	turn    *semaphore.Weighted // guards all but started
	started atomic.Int64        // rounds begun

	// The last round's result, for the callers that were waiting when it began.
	round int64
	state contract.State
	err   error

	horizon  contract.Horizon // the view's own, which is ahead of the stored horizon of progress.version
	progress progress
}

// View returns the log's state as a sweep would leave it, and writes nothing. When
// nothing is due it costs one query, which concurrent callers share.
func (e *Evictor) View(ctx context.Context) (contract.State, error) {
	v := &e.viewer
	arrived := v.started.Load()
	if err := v.turn.Acquire(ctx, 1); err != nil {
		return contract.State{}, err
	}
	defer v.turn.Release(1)
	// Only a round that began after this call did is sure to include its caller's writes.
	if v.round > arrived {
		return v.state, v.err
	}
	round := v.started.Add(1)
	st, err := e.view(ctx)
	if ctx.Err() == nil {
		v.round = round
		v.state, v.err = st, err
	}
	return st, err
}

func (e *Evictor) view(ctx context.Context) (contract.State, error) {
	for {
		st, err := e.state(ctx)
		if err != nil {
			return st, err
		}
		p, err := e.limitsOf(st)
		if err != nil || p.keepsEverything() {
			return st, err
		}
		w := e.newWalk(st, p, e.viewer.progress)
		err = w.resume(ctx, &e.viewer)
		stale := false
		if err == nil {
			stale, err = w.runAndCheck(ctx)
		}
		if err != nil {
			return contract.State{}, fmt.Errorf("find expired messages: %w", err)
		}
		if stale {
			continue
		}
		e.viewer.horizon, e.viewer.progress = w.state.Horizon, w.next
		if w.budget > 0 {
			return w.state, nil
		}
	}
}

// runAndCheck reports whether the stored horizon has moved during a walk that hid something.
// Rows may then have been deleted before the walk could count them, and the walk has gone too far.
func (w *walk) runAndCheck(ctx context.Context) (stale bool, err error) {
	before := w.state.Horizon
	if err := w.run(ctx); err != nil {
		return false, err
	}
	if after := w.state.Horizon; after.Count == before.Count && after.Spared.Count == before.Spared.Count {
		return false, nil
	}
	st, err := w.store.State(ctx)
	return st.Horizon.Version != w.next.version, err
}

// resume takes up the last view's horizon if it still holds. Otherwise the walk
// goes from the stored horizon, and must pass again over what only the view had hidden.
func (w *walk) resume(ctx context.Context, last *viewer) error {
	stored := w.state.Horizon
	var lead int64 // the last Seq that only the view has passed
	var leading []string
	for class := range classes(last.horizon) {
		if floor := floorOf(last.horizon, class); floor > floorOf(stored, class) {
			lead = max(lead, floor)
			leading = append(leading, class)
		}
	}
	if last.horizon.Spared.Through > stored.Spared.Through {
		lead = max(lead, last.horizon.Spared.Through)
	}
	if lead == 0 {
		return nil
	}
	through, err := w.last(ctx)
	if err != nil {
		return err
	}
	if last.progress.validFor(w.state) && last.progress.version == w.next.version && lead <= through {
		w.state.Horizon = last.horizon.Clone()
		return nil
	}
	for _, class := range leading {
		delete(w.next.classes, class)
	}
	return nil
}
