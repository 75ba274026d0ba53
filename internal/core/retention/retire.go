package retention

import (
	"context"
	"fmt"
	"time"

	"github.com/kfka-go/eventlog/store/contract"
)

// retireAfter is how long a floor stays that has appeared while this Evictor ran. Another
// process wants it then, as during a rolling deploy, and would only add it again.
const retireAfter = time.Hour

// retireTopics takes the floors that the policy no longer needs out of the horizon.
//
// A topic can go back to the shared floor once it has no row under either floor, so
// that none reappears and none is hidden uncounted. Consumers must have passed both:
// afterwards a reader below them cannot be told that it has missed nothing.
func (e *Evictor) retireTopics(ctx context.Context, st contract.State) error {
	topics, err := e.retirable(ctx, st.Horizon)
	if err != nil || len(topics) == 0 {
		return err
	}
	h := successor(st.Horizon, policy{})
	for topic := range topics {
		if t := h.Topics[topic]; t.Floor > t.Inherited {
			h.Retired.Topics++
			h.Retired.Floor = max(h.Retired.Floor, t.Floor)
		}
		delete(h.Topics, topic)
		delete(e.unneeded, topic)
	}
	st.Horizon = h
	// If another process has moved the horizon first, the next sweep tries again.
	if _, err := e.store.SaveHorizon(ctx, st); err != nil {
		return fmt.Errorf("retire topics: %w", err)
	}
	return nil
}

func (e *Evictor) retirable(ctx context.Context, h contract.Horizon) (map[string]bool, error) {
	var ranges []contract.Range
	e.noteUnneeded(h)
	for topic, since := range e.unneeded {
		floor := floorOf(h, topic)
		// Without a policy it may be another process's, and goes only if that affects no reader.
		if time.Since(since) >= retireAfter && (!e.policy.keepsEverything() || floor <= h.Floor) {
			ranges = append(ranges, contract.Range{Topic: topic, Through: max(floor, h.Floor, h.Retired.Floor), Limit: 1})
		}
	}
	if len(ranges) == 0 {
		return nil, nil
	}
	lowest, held, err := e.lowestPosition(ctx)
	if err != nil {
		return nil, err
	}
	topics := map[string]bool{}
	for i, r := range ranges {
		if !held || r.Through <= lowest {
			topics[r.Topic] = true
		}
		ranges[i].Through = max(floorOf(h, r.Topic), h.Floor)
	}
	left, err := e.store.Entries(ctx, ranges...)
	for _, entry := range left {
		delete(topics, entry.Topic)
	}
	return topics, err
}

// noteUnneeded takes the floors of its first look for old ones.
func (e *Evictor) noteUnneeded(h contract.Horizon) {
	unneeded := map[string]time.Time{}
	for topic := range h.Topics {
		if _, needed := e.policy.TopicMaxAge[topic]; needed {
			continue
		}
		since, known := e.unneeded[topic]
		if !known && e.unneeded != nil {
			since = time.Now()
		}
		unneeded[topic] = since
	}
	e.unneeded = unneeded
}

func (e *Evictor) lowestPosition(ctx context.Context) (seq int64, held bool, err error) {
	ledger := e.store.Abilities().Ledger
	if ledger == nil {
		return 0, false, nil
	}
	return ledger.LowestPosition(ctx)
}
