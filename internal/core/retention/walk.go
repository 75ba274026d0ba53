package retention

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/kfka-go/eventlog/predicate"
	"github.com/kfka-go/eventlog/store/contract"
)

const (
	// Most walks stop within a few entries, so pages start small and grow.
	firstPage  = 8
	lastPage   = 8192
	pageGrowth = 4
	// A walk saves its work after this many entries, so that a large backlog
	// drains even if every attempt is interrupted.
	walkBudget = 100_000
)

// walk visits the oldest messages and moves a private horizon past those that
// the policy does not keep. Counting them on the way is what keeps Count and
// Bytes exact without ever scanning the live part of the log.
type walk struct {
	*Evictor
	policy policy
	state  contract.State
	next   progress
	budget int
	// through is the last Seq that may expire, once the walk has needed to know.
	through *int64
	// dated is, for each class, the last entry that redate has looked ahead to.
	dated map[string]contract.Entry
}

func (e *Evictor) newWalk(st contract.State, p policy, earlier progress) *walk {
	w := &walk{Evictor: e, policy: p, state: st, next: earlier.continued(st), budget: walkBudget, dated: map[string]contract.Entry{}}
	w.state.Horizon = withFloors(st.Horizon, p)
	return w
}

func (w *walk) run(ctx context.Context) error {
	if err := w.byAge(ctx); err != nil {
		return err
	}
	// Size comes last, so that it takes only what age has not already made room for.
	return w.bySize(ctx)
}

// byAge takes a page of every class at a time, so that many topics cost few queries.
func (w *walk) byAge(ctx context.Context) error {
	var due []string
	for class := range classes(w.state.Horizon) {
		if w.policy.maxAge(class) > 0 && !w.state.Now.Before(w.next.classes[class].due) {
			due = append(due, class)
		}
	}
	if len(due) == 0 {
		return nil
	}
	through, err := w.last(ctx)
	if err != nil {
		return err
	}
	due = slices.DeleteFunc(due, func(class string) bool { return w.start(class) >= through })
	for limit := firstPage; len(due) > 0 && w.budget > 0; limit *= pageGrowth {
		limit = max(1, min(limit, lastPage, walkBudget/len(due)))
		pages, err := w.pages(ctx, due, limit)
		if err != nil {
			return err
		}
		due = slices.DeleteFunc(due, func(class string) bool { return w.expirePage(class, pages[class], limit, through) })
	}
	return nil
}

// start returns the Seq after which a class has its oldest live message.
func (w *walk) start(class string) int64 {
	return max(w.next.classes[class].after, floorOf(w.state.Horizon, class))
}

// pages returns the next entries of each class. The page of the class others has entries of every topic.
func (w *walk) pages(ctx context.Context, classes []string, limit int) (map[string][]contract.Entry, error) {
	pages := map[string][]contract.Entry{}
	var ranges []contract.Range
	for _, class := range classes {
		r := contract.Range{Topic: class, After: w.start(class), Through: w.state.Settled.Seq, Limit: limit}
		if class != others {
			ranges = append(ranges, r)
			continue
		}
		page, err := w.entries(ctx, r)
		if err != nil {
			return nil, err
		}
		pages[others] = page
	}
	entries, err := w.entries(ctx, ranges...)
	if err != nil {
		return nil, err
	}
	for _, e := range entries {
		pages[e.Topic] = append(pages[e.Topic], e)
	}
	for class, page := range pages {
		if err := w.redate(ctx, class, page); err != nil {
			return nil, err
		}
	}
	return pages, nil
}

// entries returns the entries of all the ranges, in the order of their Seqs.
func (w *walk) entries(ctx context.Context, ranges ...contract.Range) ([]contract.Entry, error) {
	if len(ranges) == 0 {
		return nil, nil
	}
	entries, err := w.store.Entries(ctx, ranges...)
	slices.SortFunc(entries, func(a, b contract.Entry) int { return cmp.Compare(a.Seq, b.Seq) })
	return entries, err
}

// expirePage hides a class's messages up to the first that is too young or lies
// beyond through. It reports whether the class needs no further page.
func (w *walk) expirePage(class string, page []contract.Entry, limit int, through int64) (done bool) {
	h, age := &w.state.Horizon, w.policy.maxAge(class)
	for _, e := range page {
		due := e.Appended.Add(age)
		if w.state.Now.Before(due) || e.Seq > through {
			w.next.classes[class] = classProgress{after: e.Seq - 1, due: due}
			return true
		}
		if classOf(*h, e.Topic) == class {
			hide(h, e)
		}
		w.budget--
	}
	if len(page) < limit {
		w.next.classes[class] = classProgress{after: w.state.Settled.Seq, due: w.earliestToCome().Add(age)}
		return true
	}
	w.next.classes[class] = classProgress{after: page[len(page)-1].Seq}
	return false
}

func (w *walk) bySize(ctx context.Context) error {
	if !w.policy.overSize(w.state) {
		return nil
	}
	through, err := w.last(ctx)
	if err != nil {
		return err
	}
	h := &w.state.Horizon
	lowest, _ := h.Bounds(predicate.All())
	spared := &h.Spared
	spared.Through = max(spared.Through, lowest)
	for limit := firstPage; spared.Through < through && w.budget > 0; limit = min(limit*pageGrowth, lastPage) {
		page, err := w.entries(ctx, contract.Range{After: spared.Through, Through: through, Limit: limit})
		if err != nil {
			return err
		}
		for _, e := range page {
			if !w.policy.overSize(w.state) {
				return nil
			}
			w.trim(e)
		}
		if len(page) < limit {
			spared.Through = through
		}
	}
	return nil
}

// trim expires the oldest message that the limits on size have yet to pass, unless its topic is compacted.
func (w *walk) trim(e contract.Entry) {
	h := &w.state.Horizon
	switch {
	case h.Hides(e.Topic, e.Seq):
	case w.policy.compacts(e.Topic):
		h.Spared.Count++
		h.Spared.Bytes += e.Size
	default:
		hide(h, e)
		noteTrimmed(h, e.Topic)
	}
	h.Spared.Through = e.Seq
	w.budget--
}

// last returns the last Seq that may expire.
func (w *walk) last(ctx context.Context) (int64, error) {
	if !w.policy.WaitForConsumers {
		return w.state.Settled.Seq, nil
	}
	if w.store.Abilities().Ledger == nil {
		return 0, fmt.Errorf("WaitForConsumers: %w", contract.Lacks(w.store, "Ledger"))
	}
	if w.through == nil {
		lowest, held, err := w.lowestPosition(ctx)
		if err != nil {
			return 0, err
		}
		if !held {
			lowest = w.state.Settled.Seq
		}
		w.through = new(min(lowest, w.state.Settled.Seq))
	}
	return *w.through, nil
}
