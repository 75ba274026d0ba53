package evict

import (
	"cmp"
	"context"
	"slices"

	"github.com/kfka-go/eventlog/predicate"
)

const (
	// Most walks stop within a few entries, so pages start small and grow.
	firstPage, lastPage, pageGrowth = 8, 8192, 4
	// A walk saves its work after this many entries, so that a large backlog
	// drains even if every attempt is interrupted.
	walkBudget = 100_000
)

// walk visits the oldest messages and moves a private horizon past those that
// the policy does not keep. Counting them on the way is what keeps Count and
// Bytes exact without ever scanning the live part of the log.
type walk struct {
	*Evictor
	state  State
	next   progress
	budget int
	// through is the last Seq that may expire, once the walk has needed to know.
	through *int64
}

func (e *Evictor) newWalk(st State, earlier progress) *walk {
	w := &walk{Evictor: e, state: st, next: earlier.continued(st), budget: walkBudget}
	w.state.Horizon = st.Horizon.successor(e.policy)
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
	for class := range w.state.Horizon.classes() {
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
	return max(w.next.classes[class].after, w.state.Horizon.floor(class))
}

// pages returns the next entries of each class. That of the other topics has every topic's.
func (w *walk) pages(ctx context.Context, classes []string, limit int) (map[string][]Entry, error) {
	pages := map[string][]Entry{}
	reader, readsMany := w.store.(TopicReader)
	var ranges []TopicRange
	for _, class := range classes {
		if readsMany && class != others {
			ranges = append(ranges, TopicRange{Topic: class, After: w.start(class), Limit: limit})
			continue
		}
		page, err := w.store.Entries(ctx, class, w.start(class), w.state.Head, limit)
		if err != nil {
			return nil, err
		}
		pages[class] = page
	}
	if len(ranges) == 0 {
		return pages, nil
	}
	entries, err := reader.TopicEntries(ctx, ranges, w.state.Head)
	slices.SortFunc(entries, func(a, b Entry) int { return cmp.Compare(a.Seq, b.Seq) })
	for _, e := range entries {
		pages[e.Topic] = append(pages[e.Topic], e)
	}
	return pages, err
}

// expirePage hides a class's messages up to the first that is too young or lies
// beyond through. It reports whether the class needs no further page.
func (w *walk) expirePage(class string, page []Entry, limit int, through int64) (done bool) {
	h, age := &w.state.Horizon, w.policy.maxAge(class)
	for _, e := range page {
		due := e.Appended.Add(age)
		if w.state.Now.Before(due) || e.Seq > through {
			w.next.classes[class] = mark{after: e.Seq - 1, due: due}
			return true
		}
		if h.class(e.Topic) == class {
			h.expire(e)
		}
		w.budget--
	}
	if len(page) < limit {
		w.next.classes[class] = mark{after: w.state.Head, due: w.state.Appended.Add(age)}
		return true
	}
	w.next.classes[class] = mark{after: page[len(page)-1].Seq}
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
	w.next.oldest = max(w.next.oldest, lowest)
	for limit := firstPage; w.next.oldest < through && w.budget > 0; limit = min(limit*pageGrowth, lastPage) {
		page, err := w.store.Entries(ctx, others, w.next.oldest, through, limit)
		if err != nil {
			return err
		}
		for _, e := range page {
			if !w.policy.overSize(w.state) {
				return nil
			}
			if !h.Hides(e.Topic, e.Seq) {
				h.expire(e)
			}
			w.next.oldest = e.Seq
			w.budget--
		}
		if len(page) < limit {
			w.next.oldest = through
		}
	}
	return nil
}

// last returns the last Seq that may expire.
func (w *walk) last(ctx context.Context) (int64, error) {
	consumed, ok := w.store.(Consumed)
	if !ok || !w.policy.WaitForConsumers {
		return w.state.Head, nil
	}
	if w.through == nil {
		lowest, held, err := consumed.LowestPosition(ctx)
		if err != nil {
			return 0, err
		}
		if !held {
			lowest = w.state.Head
		}
		w.through = new(min(lowest, w.state.Head))
	}
	return *w.through, nil
}
