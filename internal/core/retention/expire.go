package retention

import (
	"context"
	"fmt"
	"maps"
	"time"

	"github.com/kfka-go/eventlog/store/contract"
)

// progress remembers how far earlier walks came, so that the next does not pass
// over the same kept or deleted rows again. Losing it costs time only.
type progress struct {
	logID   string
	last    int64 // the log's last Seq at the time
	version int64
	topics  map[string]contract.TopicFloor // the topics that had floors of their own
	classes map[string]classProgress
	policy  string
}

type classProgress struct {
	after int64     // the class needs no work at or below it
	due   time.Time // nothing in the class reaches its age before then
}

// validFor reports false if the log has been restored, replaced or given another policy, or if a topic has
// gone back to the shared floor, whose progress has passed over that topic's rows.
func (p progress) validFor(st contract.State) bool {
	for topic := range p.topics {
		if classOf(st.Horizon, topic) == others {
			return false
		}
	}
	return p.logID == st.LogID && p.policy == st.Horizon.Policy && st.Last >= p.last && st.Horizon.Version >= p.version
}

// continued returns a copy that is valid for st, and empty if it has to be.
func (p progress) continued(st contract.State) progress {
	if !p.validFor(st) {
		p = progress{}
	}
	next := progress{
		logID: st.LogID, last: st.Last, version: st.Horizon.Version, topics: st.Horizon.Topics,
		classes: make(map[string]classProgress, len(p.classes)), policy: st.Horizon.Policy,
	}
	maps.Copy(next.classes, p.classes)
	return next
}

func (e *Evictor) expire(ctx context.Context) (contract.State, error) {
	for {
		st, err := e.state(ctx)
		if err != nil {
			return st, err
		}
		p, err := e.limitsOf(st)
		if err != nil {
			return st, err
		}
		w := e.newWalk(st, p, e.progress)
		if err := w.run(ctx); err != nil {
			return st, fmt.Errorf("find expired messages: %w", err)
		}
		if h := w.state.Horizon; h.Count != st.Horizon.Count || h.Spared.Count != st.Horizon.Spared.Count {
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
