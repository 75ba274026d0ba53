package evict

import (
	"context"
	"fmt"
	"maps"
	"time"

	"github.com/kfka-go/eventlog/predicate"
)

const (
	// Most walks stop within a few entries, so pages start small and grow.
	firstPage, lastPage = 32, 8192
	// A walk saves its work after this many entries, so that a large backlog
	// drains even if every attempt is interrupted.
	walkBudget = 100_000
)

// progress remembers how far earlier walks came, so that the next does not pass
// over the same kept or deleted rows again. Losing it costs time only.
type progress struct {
	logID   string
	head    int64
	version int64
	classes map[string]mark
	oldest  int64 // no message at or below it is live
}

type mark struct {
	after int64     // the class needs no work at or below it
	due   time.Time // nothing in the class reaches its age before then
}

// continued returns a copy that is valid for st: an empty one if the log has
// been restored or replaced.
func (p progress) continued(st State) progress {
	if p.logID != st.LogID || st.Head < p.head || st.Horizon.Version < p.version {
		p = progress{}
	}
	classes := make(map[string]mark, len(p.classes))
	maps.Copy(classes, p.classes)
	return progress{logID: st.LogID, head: st.Head, version: st.Horizon.Version, classes: classes, oldest: p.oldest}
}

func (e *Evictor) expire(ctx context.Context) (State, error) {
	for {
		st, err := e.store.State(ctx)
		if err != nil || e.policy.keepsEverything() {
			return st, err
		}
		w := walk{Evictor: e, state: st, next: e.progress.continued(st), budget: walkBudget}
		w.state.Horizon = st.Horizon.successor(e.policy)
		if err := w.run(ctx); err != nil {
			return st, fmt.Errorf("find expired messages: %w", err)
		}
		// A new topic floor is saved even if nothing has expired: it is that
		// floor which keeps the topic apart from the others.
		if h := w.state.Horizon; h.Count != st.Horizon.Count || len(h.Topics) != len(st.Horizon.Topics) {
			saved, err := e.store.SaveHorizon(ctx, w.state)
			if err != nil {
				return st, fmt.Errorf("move the horizon: %w", err)
			}
			if !saved {
				continue // another process moved it first
			}
			st = w.state
			w.next.version = st.Horizon.Version
		}
		e.progress = w.next
		if w.budget > 0 {
			return st, nil
		}
	}
}

// walk visits the oldest messages and moves a private horizon past those that
// the policy does not keep. Counting them on the way is what keeps Count and
// Bytes exact without ever scanning the live part of the log.
type walk struct {
	*Evictor
	state  State
	next   progress
	budget int
	// through is the last Seq that may expire, once a visit has needed to know.
	through *int64
}

func (w *walk) run(ctx context.Context) error {
	for class := range w.state.Horizon.classes() {
		if err := w.byAge(ctx, class); err != nil {
			return err
		}
	}
	// Size comes last, so that it takes only what age has not already made room for.
	return w.bySize(ctx)
}

func (w *walk) byAge(ctx context.Context, class string) error {
	h, age, m := &w.state.Horizon, w.policy.maxAge(class), w.next.classes[class]
	if age == 0 || w.state.Now.Before(m.due) {
		return nil
	}
	var err error
	m.after, err = w.visit(ctx, class, max(m.after, h.floor(class)), func(e Entry) bool {
		if m.due = e.Appended.Add(age); w.state.Now.Before(m.due) {
			return false
		}
		if h.class(e.Topic) == class {
			h.expire(e)
		}
		return true
	})
	if m.after == w.state.Head {
		m.due = w.state.Appended.Add(age)
	}
	w.next.classes[class] = m
	return err
}

func (w *walk) bySize(ctx context.Context) (err error) {
	if !w.policy.overSize(w.state) {
		return nil
	}
	h := &w.state.Horizon
	lowest, _ := h.Bounds(predicate.All())
	w.next.oldest, err = w.visit(ctx, others, max(w.next.oldest, lowest), func(e Entry) bool {
		if !w.policy.overSize(w.state) {
			return false
		}
		if !h.Hides(e.Topic, e.Seq) {
			h.expire(e)
		}
		return true
	})
	return err
}

// visit offers the entries after a Seq to pass until it declines one, and
// returns the Seq up to which all were passed.
func (w *walk) visit(ctx context.Context, topic string, after int64, pass func(Entry) bool) (int64, error) {
	through, err := w.last(ctx)
	if err != nil {
		return after, err
	}
	for limit := firstPage; after < through && w.budget > 0; limit = min(limit*4, lastPage) {
		entries, err := w.store.Entries(ctx, topic, after, through, limit)
		if err != nil {
			return after, err
		}
		for _, e := range entries {
			if !pass(e) {
				return after, nil
			}
			after = e.Seq
		}
		if len(entries) < limit {
			after = through
		}
		w.budget -= len(entries)
	}
	return after, nil
}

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
