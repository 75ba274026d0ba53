package retention

import (
	"context"
	"strings"

	"github.com/kfka-go/eventlog/evict"
	"github.com/kfka-go/eventlog/predicate"
	"github.com/kfka-go/eventlog/store/contract"
)

// Preview counts what a sweep would take from a log if it had another policy.
type Preview struct {
	// Count is the number of messages that the log holds, and the other fields count parts of them.
	Count      int64 `json:"count"`
	Expired    int64 `json:"expired"`
	Superseded int64 `json:"superseded"`
	Tombstones int64 `json:"tombstones"`
}

// Preview writes nothing.
func (e *Evictor) Preview(ctx context.Context, given evict.Policy) (Preview, error) {
	p, err := e.check(given)
	if err != nil {
		return Preview{}, err
	}
	st, err := e.state(ctx)
	if err != nil {
		return Preview{}, err
	}
	preview := Preview{Count: st.Count()}
	st.Horizon = underPolicy(st.Horizon, p, p)
	w := e.newWalk(st, p, progress{})
	for finished := false; !finished; {
		w.budget = walkBudget
		if err := w.run(ctx); err != nil {
			return Preview{}, err
		}
		finished = w.budget > 0
	}
	preview.Expired = preview.Count - w.state.Count()
	if len(p.Compact) > 0 {
		preview.Superseded, preview.Tombstones, err = w.countCompacted(ctx)
	}
	return preview, err
}

func (w *walk) countCompacted(ctx context.Context) (superseded, tombstones int64, err error) {
	through, err := w.last(ctx)
	if err != nil {
		return 0, 0, err
	}
	lastOld, err := w.store.SeqBefore(ctx, w.state.Now.Add(-w.policy.tombstoneAge()))
	if err != nil {
		return 0, 0, err
	}
	endsInOldTombstone := map[contract.Key]bool{}
	err = w.eachPage(ctx, headers(predicate.Topic(w.policy.Compact...), 0, through), func(recs []contract.Record) error {
		for i := range recs {
			r := &recs[i]
			if r.Key == "" || w.state.Horizon.Hides(r.Topic, r.Seq) {
				continue
			}
			// The copies let go of the rest of the row's text.
			key := contract.Key{Topic: strings.Clone(r.Topic), Name: strings.Clone(r.Key)}
			if _, again := endsInOldTombstone[key]; again {
				superseded++
			}
			endsInOldTombstone[key] = r.Tombstone && r.Seq <= lastOld
		}
		return nil
	})
	for _, isOld := range endsInOldTombstone {
		if isOld {
			tombstones++
		}
	}
	return superseded, tombstones, err
}
