// Package logcopy moves a whole log as it is: with its Seqs, its identity, its erasures, its schedule and its consumers.
package logcopy

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/kfka-go/eventlog/internal/base/hidden"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/store/contract"
)

// entriesPage is how many rows one query counts.
const entriesPage = 10_000

// pageBytes bounds what one query loads of a consumer's deliveries.
const pageBytes = 4 << 20

var errPublishedTo = errors.New("the target began as a copy of this log, but has been published to since")

// movable is a log that can be moved whole.
type movable struct {
	*kfka.Manager
	contract.Copier
	contract.Ledger
	contract.Remover
}

func asMovable(m *kfka.Manager) (movable, bool) {
	abilities := m.Store().Abilities()
	isMovable := abilities.Copier != nil && abilities.Ledger != nil && abilities.Remover != nil
	return movable{m, abilities.Copier, abilities.Ledger, abilities.Remover}, isMovable
}

func (m movable) state(ctx context.Context) (contract.State, error) {
	return hidden.In(m.Manager).State(ctx)
}

// logCopy is one run of an exact copy.
type logCopy struct {
	progress func(copied int)
	from, to movable
	// origin and target are the two logs as they were before the run.
	origin, target contract.State
}

// Copy is an exact copy that has been planned, and can be run.
type Copy struct {
	// Total is the number of the source's messages.
	Total int64
	c     *logCopy
}

// Plan returns nil unless both stores can copy exactly, and the target is empty or an earlier copy.
func Plan(ctx context.Context, source, sink *kfka.Manager) (*Copy, error) {
	from, canExport := asMovable(source)
	to, canImport := asMovable(sink)
	if !canExport || !canImport {
		return nil, nil
	}
	origin, originErr := from.state(ctx)
	target, targetErr := to.Store().State(ctx)
	if err := errors.Join(originErr, targetErr); err != nil {
		return nil, err
	}
	isEmpty := target.Last == 0 && target.NextDue.IsZero() && !target.Staged()
	if !isEmpty && target.LogID != origin.LogID {
		return nil, nil
	}
	c := &logCopy{from: from, to: to, origin: origin, target: target}
	return &Copy{Total: origin.Count(), c: c}, c.checkTarget(ctx)
}

// Run tells progress of each page of messages.
func (p *Copy) Run(ctx context.Context, progress func(copied int)) error {
	p.c.progress = progress
	return p.c.all(ctx)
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
	copied, err := c.rowsUntilStable(ctx, c.target.Last)
	if err != nil {
		return err
	}
	if err := c.removals(ctx, copied); err != nil {
		return err
	}
	if err := c.schedule(ctx); err != nil {
		return err
	}
	if err := c.consumers(ctx); err != nil {
		return err
	}
	// These rows have what has left the schedule meanwhile, what has superseded a removed row,
	// and all that consumers have passed.
	copied, err = c.rowsUntilStable(ctx, copied.Settled.Seq)
	if err != nil {
		return err
	}
	if err := c.versions(ctx); err != nil {
		return err
	}
	return c.adopt(ctx, copied)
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
	c.target = st
	st.LogID = c.origin.LogID
	st.Horizon.Policy = ""
	st.Horizon.Version++
	return c.to.Adopt(ctx, st)
}

// rowsUntilStable goes on while the source removes rows during the copy, and returns the state that it has copied.
func (c *logCopy) rowsUntilStable(ctx context.Context, after int64) (contract.State, error) {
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
		c.progress(len(rows))
	}
}

// removals takes from the target what the source has erased or compacted since it was copied.
func (c *logCopy) removals(ctx context.Context, copied contract.State) error {
	if copied.Horizon.LastRemoved == 0 {
		return nil
	}
	if err := c.stubs(ctx, copied.Settled.Seq); err != nil {
		return err
	}
	// The stubs of compaction do not last, so the rows themselves are compared.
	return eachEntries(ctx, c.to, contract.Range{Through: copied.Settled.Seq}, func(page []contract.Entry) error {
		extra := map[int64]bool{}
		for _, e := range page {
			if !copied.Horizon.Hides(e.Topic, e.Seq) {
				extra[e.Seq] = true
			}
		}
		same := contract.Range{After: page[0].Seq - 1, Through: page[len(page)-1].Seq}
		err := eachEntries(ctx, c.from, same, func(kept []contract.Entry) error {
			for _, e := range kept {
				delete(extra, e.Seq)
			}
			return nil
		})
		if err != nil {
			return err
		}
		_, err = c.to.Discard(ctx, contract.Discard{
			Seqs: slices.Sorted(maps.Keys(extra)), Cause: contract.Compacted,
			Account: func(*contract.Horizon, []contract.Entry) error { return nil }, // adopt counts afresh
		})
		return err
	})
}

// eachEntries visits the rows of a range, a page at a time and in order.
func eachEntries(ctx context.Context, log movable, rest contract.Range, visit func([]contract.Entry) error) error {
	rest.Limit = entriesPage
	for {
		page, err := log.Store().Entries(ctx, rest)
		if err != nil || len(page) == 0 {
			return err
		}
		slices.SortFunc(page, func(a, b contract.Entry) int { return cmp.Compare(a.Seq, b.Seq) })
		if err := visit(page); err != nil {
			return err
		}
		rest.After = page[len(page)-1].Seq
	}
}

func (c *logCopy) stubs(ctx context.Context, through int64) error {
	for after := int64(0); ; {
		stubs, err := c.from.ExportStubs(ctx, after)
		stubs = slices.DeleteFunc(stubs, func(stub contract.Row) bool { return stub.Seq > through })
		if err != nil || len(stubs) == 0 {
			return err
		}
		if err := c.to.ImportStubs(ctx, stubs); err != nil {
			return err
		}
		after = stubs[len(stubs)-1].Seq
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
	present, err := c.to.Store().State(ctx)
	if err != nil {
		return err
	}
	own := c.target.Horizon
	h := &st.Horizon
	h.Version = max(h.Version, present.Horizon.Version+1)
	h.Compacted = 0 // the source may have compacted since the rows were compared
	h.Spared = contract.Spared{}
	withPolicy := *h
	if h.Policy == "" {
		withPolicy = own
	}
	h.Policy = withPolicy.Policy
	h.LastRemoved = max(h.LastRemoved, own.LastRemoved)
	floors := h.Union(own)
	h.Floor, h.Retired = floors.Floor, floors.Retired
	h.Topics = floors.Topics
	for topic, t := range h.Topics {
		t.Compact = withPolicy.Topics[topic].Compact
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
	err = eachEntries(ctx, c.to, contract.Range{Through: st.Settled.Seq}, func(page []contract.Entry) error {
		for _, e := range page {
			if !st.Horizon.Hides(e.Topic, e.Seq) {
				live.Count++
				live.Bytes += e.Size
			}
		}
		return nil
	})
	return live, err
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
