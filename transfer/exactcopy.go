package transfer

import (
	"context"
	"errors"
	"slices"

	"github.com/kfka-go/eventlog/internal/base/hidden"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/predicate"
	"github.com/kfka-go/eventlog/store/contract"
)

// entriesPage is how many rows one query counts.
const entriesPage = 10_000

var (
	errPublishedTo   = errors.New("the target began as a copy of this log, but has been published to since")
	errTombstoneGone = errors.New("the source has removed a tombstone that the target still needs; copy into an empty log")
)

// movable is a log that can be moved whole.
type movable struct {
	*kfka.Manager
	contract.Copier
	contract.Ledger
}

func asMovable(m *kfka.Manager) (movable, bool) {
	abilities := m.Store().Abilities()
	return movable{m, abilities.Copier, abilities.Ledger}, abilities.Copier != nil && abilities.Ledger != nil
}

func (m movable) state(ctx context.Context) (contract.State, error) {
	return hidden.In(m.Manager).State(ctx)
}

// logCopy is one run of an exact copy.
type logCopy struct {
	*run
	from, to movable
	// origin and target are the two logs as they were before the run.
	origin, target contract.State
}

// checkTarget fails unless the target's last message is the source's.
func (c *logCopy) checkTarget(ctx context.Context) error {
	last := c.target.Last
	had, hadErr := c.from.IDAt(ctx, min(last, c.origin.Settled.Seq))
	has, hasErr := c.to.IDAt(ctx, last)
	if err := errors.Join(hadErr, hasErr); err != nil {
		return err
	}
	// Where the source has no such message, it must have deleted it. Otherwise that number is a hole there.
	isSame := has == "" || had == has || had == "" && c.origin.Horizon.MayHaveDeleted(last)
	if last > c.origin.Settled.Seq || !isSame || c.target.Staged() {
		return errPublishedTo
	}
	return nil
}

func (c *logCopy) all(ctx context.Context) error {
	if err := c.begin(ctx); err != nil {
		return err
	}
	groups, err := c.from.Groups(ctx, "") // before the rows, so that none is past their end
	if err != nil {
		return err
	}
	copied, err := c.rowsUntilStable(ctx)
	if err != nil {
		return err
	}
	if copied.Horizon.LastTombstone(predicate.All()) > max(c.target.Last, c.target.Horizon.Compacted) {
		return errTombstoneGone
	}
	if err := c.stubs(ctx, &copied); err != nil {
		return err
	}
	if err := c.versions(ctx); err != nil {
		return err
	}
	if err := c.adopt(ctx, copied); err != nil {
		return err
	}
	if err := c.consumers(ctx, groups); err != nil {
		return err
	}
	return c.schedule(ctx) // last, since a Manager on the target appends what is due
}

// begin gives the target its identity, and takes away what would make its Managers change it.
func (c *logCopy) begin(ctx context.Context) error {
	if err := c.to.ClearSchedule(ctx); err != nil {
		return err
	}
	st, err := c.to.Store().State(ctx)
	if err != nil {
		return err
	}
	if st.Last != c.target.Last {
		return errPublishedTo
	}
	if st.Last == 0 { // it will never hold what the source has compacted by now
		st.Horizon.Compacted = c.origin.Horizon.Compacted
	}
	c.target = st
	st.LogID = c.origin.LogID
	st.Horizon.Policy = ""
	st.Horizon.Version++
	return c.to.Adopt(ctx, st)
}

// rowsUntilStable goes on while the source removes rows during the copy, and returns the state that it has copied.
func (c *logCopy) rowsUntilStable(ctx context.Context) (contract.State, error) {
	after := c.target.Last
	st, err := c.from.state(ctx)
	for err == nil {
		copied := st
		if err := c.rows(ctx, after, copied.Settled.Seq); err != nil {
			return st, err
		}
		after = copied.Settled.Seq
		st, err = c.from.state(ctx)
		if err == nil && st.Horizon.Version == copied.Horizon.Version {
			return copied, nil
		}
	}
	return st, err
}

func (c *logCopy) rows(ctx context.Context, after, through int64) error {
	for {
		rows, err := c.from.Export(ctx, after, through)
		if err != nil || len(rows) == 0 {
			return err
		}
		if err := c.to.Import(ctx, rows); err != nil {
			return err
		}
		after = rows[len(rows)-1].Seq
		c.report.Read += int64(len(rows))
		c.report.Sinks[0].Written = c.report.Read
		c.tell()
	}
}

// stubs also erases from the target what the source has erased since it was copied.
func (c *logCopy) stubs(ctx context.Context, copied *contract.State) error {
	h := &copied.Horizon
	for after := int64(0); ; {
		stubs, err := c.from.ExportStubs(ctx, after)
		stubs = slices.DeleteFunc(stubs, func(stub contract.Row) bool { return stub.Seq > copied.Settled.Seq })
		if err != nil || len(stubs) == 0 {
			return err
		}
		if err := c.to.ImportStubs(ctx, stubs); err != nil {
			return err
		}
		after = stubs[len(stubs)-1].Seq
		h.LastRemoved = max(h.LastRemoved, after)
		h.LastErased = h.LastRemoved
		h.Erasures = max(h.Erasures, c.target.Horizon.Erasures+1)
	}
}

func (c *logCopy) versions(ctx context.Context) error {
	for after := ""; ; {
		versions, err := c.from.ExportVersions(ctx, after)
		if err != nil || len(versions) == 0 {
			return err
		}
		if err := c.to.ImportVersions(ctx, versions); err != nil {
			return err
		}
		after = versions[len(versions)-1].Digest
	}
}

// adopt gives the target the source's horizon, together with what it has expired by itself.
func (c *logCopy) adopt(ctx context.Context, st contract.State) error {
	own := c.target.Horizon
	h := &st.Horizon
	h.Version = max(h.Version, own.Version+2)
	h.Compacted = 0 // an earlier run may have brought rows that the source has compacted since
	h.Spared = contract.Spared{}
	ruling := *h
	if h.Policy == "" {
		ruling = own
	}
	h.Policy = ruling.Policy
	h.LastRemoved = max(h.LastRemoved, own.LastRemoved)
	floors := h.Union(own)
	h.Floor, h.Topics, h.Retired = floors.Floor, floors.Topics, floors.Retired
	for topic, t := range h.Topics {
		t.Compact = ruling.Topics[topic].Compact
		h.Topics[topic] = t
	}
	if own.Count > 0 || h.LastRemoved > 0 { // the source's totals need not be the target's
		live, err := c.liveInTarget(ctx, st)
		if err != nil {
			return err
		}
		h.Count = st.Settled.Count - live.Count
		h.Bytes = st.Settled.Bytes - live.Bytes
	}
	return c.to.Adopt(ctx, st)
}

// liveInTarget totals the target's rows that the horizon of st does not hide.
func (c *logCopy) liveInTarget(ctx context.Context, st contract.State) (live contract.Mark, err error) {
	rest := contract.Range{Through: st.Settled.Seq, Limit: entriesPage}
	for {
		entries, err := c.to.Store().Entries(ctx, rest)
		if err != nil || len(entries) == 0 {
			return live, err
		}
		for _, e := range entries {
			rest.After = max(rest.After, e.Seq)
			if !st.Horizon.Hides(e.Topic, e.Seq) {
				live.Count++
				live.Bytes += e.Size
			}
		}
	}
}

func (c *logCopy) consumers(ctx context.Context, groups []contract.Group) error {
	for _, g := range groups {
		for i := range g.Partitions {
			g.Partitions[i].Owner = ""
		}
		replace := func(stored *contract.Group) error {
			*stored = g
			return nil
		}
		if err := c.to.Rewrite(ctx, g.Name, replace); err != nil {
			return err
		}
	}
	return nil
}

func (c *logCopy) schedule(ctx context.Context) error {
	for after := int64(0); ; {
		recs, err := c.from.ExportSchedule(ctx, after)
		if err != nil || len(recs) == 0 {
			return err
		}
		if err := c.to.ImportSchedule(ctx, recs); err != nil {
			return err
		}
		after = recs[len(recs)-1].Seq
	}
}
