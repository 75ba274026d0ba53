package retention

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/kfka-go/eventlog/predicate"
	"github.com/kfka-go/eventlog/store/contract"
)

// purgesPerAge is how often old tombstones and stubs are looked for, within the time for
// which they stay. Each look passes over all that are younger.
const purgesPerAge = 4

// purge removes the tombstones and stubs that are past their time, if no process has
// lately. It returns the number of tombstones.
func (e *Evictor) purge(ctx context.Context, seen contract.State) (int64, error) {
	p, err := e.policyOf(seen)
	if err != nil || !isPurgeDue(seen, p) {
		return 0, err
	}
	var claimed *contract.State
	err = e.change(ctx, e.state, func(st contract.State, stored policy) (*contract.Horizon, error) {
		claimed = nil
		p = stored
		if !isPurgeDue(st, p) {
			return nil, nil
		}
		claimed = &st
		h := successor(st.Horizon)
		h.Purged = st.Now
		return &h, nil
	})
	if err != nil || claimed == nil {
		return 0, err
	}
	c := &compaction{Evictor: e, policy: p}
	before := claimed.Now.Add(-p.tombstoneAge())
	err = c.removeTombstones(ctx, *claimed, before)
	if err == nil {
		err = c.purgeStubs(ctx, claimed.Horizon, before)
	}
	if err != nil && !errors.Is(err, errPolicyChanged) {
		return c.removed, fmt.Errorf("remove old tombstones and stubs: %w", err)
	}
	return c.removed, nil
}

func isPurgeDue(st contract.State, p policy) bool {
	mayHaveWork := len(p.Compact) > 0 || st.Horizon.LastRemoved > 0
	return mayHaveWork && st.Now.Sub(st.Horizon.Purged).Abs() >= p.tombstoneAge()/purgesPerAge
}

// removeTombstones removes only the tombstones whose keys have no earlier message left.
func (c *compaction) removeTombstones(ctx context.Context, st contract.State, before time.Time) error {
	if len(c.policy.Compact) == 0 {
		return nil
	}
	lastOld, err := c.store.SeqBefore(ctx, before)
	if err != nil {
		return err
	}
	passed, err := c.newWalk(st, c.policy, progress{}).last(ctx)
	if err != nil {
		return err
	}
	through := min(lastOld, passed, st.Horizon.Compacted)
	return c.eachPage(ctx, headers(predicate.Topic(c.policy.Compact...), 0, through), func(recs []contract.Record) error {
		tombstones := slices.DeleteFunc(recs, func(r contract.Record) bool { return !r.Tombstone })
		return c.remove(ctx, seqsOf(tombstones), through, noteTombstones)
	})
}

func noteTombstones(h *contract.Horizon, rows []contract.Entry) {
	for _, e := range rows {
		t := h.FloorOf(e.Topic)
		t.LastTombstone = max(t.LastTombstone, e.Seq)
		h.Topics[e.Topic] = t
	}
}

// purgeStubs keeps the stubs of erased messages for as long as the messages could have stayed, on any topic.
func (c *compaction) purgeStubs(ctx context.Context, h contract.Horizon, before time.Time) error {
	remover := c.store.Abilities().Remover
	if err := remover.Purge(ctx, contract.Purge{Cause: contract.Compacted, Before: before, Through: h.LastRemoved}); err != nil {
		return err
	}
	expired, _ := h.Bounds(predicate.All())
	return remover.Purge(ctx, contract.Purge{Cause: contract.Erased, Before: before, Through: min(expired, h.LastErased)})
}
