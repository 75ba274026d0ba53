package evict

import (
	"context"
	"fmt"
	"maps"
	"time"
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

// validFor reports false if the log has been restored or replaced.
func (p progress) validFor(st State) bool {
	return p.logID == st.LogID && st.Head >= p.head && st.Horizon.Version >= p.version
}

// continued returns a copy that is valid for st, and empty if it has to be.
func (p progress) continued(st State) progress {
	if !p.validFor(st) {
		p = progress{}
	}
	classes := make(map[string]mark, len(p.classes))
	maps.Copy(classes, p.classes)
	return progress{logID: st.LogID, head: st.Head, version: st.Horizon.Version, classes: classes, oldest: p.oldest}
}

func (e *Evictor) expire(ctx context.Context) (State, error) {
	for {
		st, err := e.store.State(ctx)
		if err != nil {
			return st, err
		}
		w := e.newWalk(st, e.progress)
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
