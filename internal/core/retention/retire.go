package retention

import (
	"context"
	"fmt"

	"github.com/kfka-go/eventlog/store/contract"
)

// retireTopics takes the floors that the policy no longer needs out of the horizon.
//
// A topic can go back to the shared floor once it has no row under either floor, so
// that none reappears and none is hidden uncounted. Consumers must have passed both:
// afterwards a reader below them cannot be told that it has missed nothing.
func (e *Evictor) retireTopics(ctx context.Context, st contract.State) error {
	p, err := e.limitsOf(st)
	if err != nil {
		return err
	}
	topics, err := e.retirable(ctx, st.Horizon, p)
	if err != nil || len(topics) == 0 {
		return err
	}
	h := successor(st.Horizon)
	for topic := range topics {
		if t := h.Topics[topic]; t.Floor > t.Inherited || t.LastTombstone > 0 {
			h.Retired.Topics++
			h.Retired.Floor = max(h.Retired.Floor, t.Floor, t.LastTombstone)
		}
		delete(h.Topics, topic)
	}
	st.Horizon = h
	// If another process has moved the horizon first, the next sweep tries again.
	if _, err := e.store.SaveHorizon(ctx, st); err != nil {
		return fmt.Errorf("retire topics: %w", err)
	}
	return nil
}

func (e *Evictor) retirable(ctx context.Context, h contract.Horizon, p policy) (map[string]bool, error) {
	var ranges []contract.Range
	for topic, t := range h.Topics {
		// Until a log of format 1 has been given its policy, a floor goes only if that affects no reader.
		if !p.names(topic) && (p.text != "" || t.Floor <= h.Floor) {
			highest := max(t.Floor, t.LastTombstone, h.Floor, h.Retired.Floor)
			ranges = append(ranges, contract.Range{Topic: topic, Through: highest, Limit: 1})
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

func (e *Evictor) lowestPosition(ctx context.Context) (seq int64, held bool, err error) {
	ledger := e.store.Abilities().Ledger
	if ledger == nil {
		return 0, false, nil
	}
	return ledger.LowestPosition(ctx)
}
