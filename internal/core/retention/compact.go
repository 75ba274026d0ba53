package retention

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/kfka-go/eventlog/predicate"
	"github.com/kfka-go/eventlog/store/contract"
)

// Compaction follows the compacted topics in the order of their Seqs, a page at a time, and
// removes all that the page supersedes. The horizon's Compacted says how far it has come,
// so a sweep costs what has been published since the last sweep of any process.

const (
	// compactionPage stays below the number of values that a predicate may have.
	compactionPage = 4000
	headerBytes    = 4 << 20
	// quietSeqs is how far the mark may fall behind while there is nothing to compact.
	quietSeqs = 10_000
)

// racePolicy says what a sweep does when it finds another process compacting.
type racePolicy bool

const (
	yieldToOthers racePolicy = true
	finishAlone   racePolicy = false
)

var errPolicyChanged = errors.New("the policy has changed meanwhile")

// compaction is the compacting that one sweep does.
type compaction struct {
	*Evictor
	policy  policy
	removed int64
}

func (e *Evictor) compact(ctx context.Context, st contract.State, onRace racePolicy) (int64, error) {
	p, err := e.policyOf(st)
	if err != nil || len(p.Compact) == 0 {
		return 0, err
	}
	through, err := e.newWalk(st, p, progress{}).last(ctx)
	c := &compaction{Evictor: e, policy: p}
	for done := st.Horizon.Compacted; err == nil && done < through; {
		var overtaken bool
		done, overtaken, err = c.step(ctx, done, through)
		if overtaken && onRace == yieldToOthers {
			break
		}
	}
	if err != nil && !errors.Is(err, errPolicyChanged) {
		return c.removed, fmt.Errorf("compact: %w", err)
	}
	return c.removed, nil
}

// headers asks for messages without their payloads.
func headers(filter predicate.Predicate, after, through int64) contract.Query {
	return contract.Query{
		Filter: filter, After: after, Through: through,
		MaxRecords: compactionPage, MaxBytes: headerBytes, NoPayload: true,
	}
}

// eachPage calls visit with each page of the query that has records.
func (e *Evictor) eachPage(ctx context.Context, q contract.Query, visit func([]contract.Record) error) error {
	for !q.Done() {
		page, err := e.store.Read(ctx, q)
		if err == nil && len(page.Records) > 0 {
			err = visit(page.Records)
		}
		if err != nil {
			return err
		}
		q = page.Rest
	}
	return nil
}

// step compacts one page. It returns the new mark, and whether another process has moved the mark meanwhile.
func (c *compaction) step(ctx context.Context, done, through int64) (reached int64, overtaken bool, err error) {
	page, err := c.store.Read(ctx, headers(predicate.Topic(c.policy.Compact...), done, through))
	if err != nil {
		return 0, false, err
	}
	reached = page.Rest.After
	if len(page.Records) == 0 && reached == through && reached-done < quietSeqs {
		return reached, false, nil
	}
	superseded, keys := supersededWithin(page.Records)
	// The older messages go first, so that a key's history never has a gap in its middle.
	for topic, names := range keys {
		ofKeys := predicate.Topic(topic).Key(slices.Collect(maps.Keys(names))...)
		if err := c.discardOlder(ctx, ofKeys, done, reached); err != nil {
			return 0, false, err
		}
	}
	if err := c.discard(ctx, superseded, reached); err != nil {
		return 0, false, err
	}
	err = c.change(ctx, c.store.State, func(st contract.State, stored policy) (*contract.Horizon, error) {
		// A mark that has gone back belongs to a topic that has been added.
		if stored.text != c.policy.text || st.Horizon.Compacted < done {
			return nil, errPolicyChanged
		}
		overtaken = st.Horizon.Compacted > done
		reached = max(reached, st.Horizon.Compacted)
		h := successor(st.Horizon)
		h.Compacted = reached
		return &h, nil
	})
	return reached, overtaken, err
}

// discardOlder removes what the keys have up to done, which is at most one message each.
func (c *compaction) discardOlder(ctx context.Context, keys predicate.Predicate, done, by int64) error {
	seqs, err := c.store.Abilities().Keys.Latest(ctx, keys, done)
	if err != nil {
		return err
	}
	slices.Sort(seqs)
	return c.discard(ctx, seqs, by)
}

// supersededWithin returns, in order, the Seqs that a later one of the records supersedes, and their keys by topic.
func supersededWithin(recs []contract.Record) (superseded []int64, keys map[string]map[string]bool) {
	keys = map[string]map[string]bool{}
	for _, r := range slices.Backward(recs) {
		switch {
		case r.Key == "":
		case keys[r.Topic][r.Key]:
			superseded = append(superseded, r.Seq)
		case keys[r.Topic] == nil:
			keys[r.Topic] = map[string]bool{r.Key: true}
		default:
			keys[r.Topic][r.Key] = true
		}
	}
	slices.Reverse(superseded)
	return superseded, keys
}

func seqsOf(recs []contract.Record) []int64 {
	seqs := make([]int64, len(recs))
	for i := range recs {
		seqs[i] = recs[i].Seq
	}
	return seqs
}

// discard removes rows that are superseded by messages with Seqs up to by.
func (c *compaction) discard(ctx context.Context, seqs []int64, by int64) error {
	return c.remove(ctx, seqs, by, func(h *contract.Horizon, _ []contract.Entry) { h.Compacting = max(h.Compacting, by) })
}

// remove leaves stubs in place of the rows. In each step, note may record more about them in the horizon.
func (c *compaction) remove(ctx context.Context, seqs []int64, settled int64, note func(*contract.Horizon, []contract.Entry)) error {
	n, err := c.store.Abilities().Remover.Discard(ctx, contract.Discard{
		Seqs: seqs, Cause: contract.Compacted, Settled: settled,
		Account: func(h *contract.Horizon, rows []contract.Entry) error {
			if h.Policy != c.policy.text {
				return errPolicyChanged
			}
			h.NoteRemoved(rows)
			note(h, rows)
			return nil
		},
	})
	c.removed += n
	return err
}
