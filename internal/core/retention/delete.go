package retention

import (
	"context"
	"fmt"

	"github.com/kfka-go/eventlog/predicate"
	"github.com/kfka-go/eventlog/store/contract"
)

func (e *Evictor) deleteExpired(ctx context.Context, st contract.State) (deleted int64, err error) {
	e.swept = e.swept.continued(st)
	for class := range classes(st.Horizon) {
		removal := contract.Removal{After: e.swept.classes[class].after, Through: floorOf(st.Horizon, class)}
		if class != others {
			removal.Filter = predicate.Topic(class)
		}
		for removal.After < removal.Through {
			removed, err := e.store.Remove(ctx, removal)
			if err != nil {
				return deleted, fmt.Errorf("delete expired messages: %w", err)
			}
			deleted += removed.Count
			removal.After = removed.Through
			e.swept.classes[class] = classProgress{after: removed.Through}
		}
	}
	return deleted, nil
}
