package transfer

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"time"

	"github.com/kfka-go/eventlog/internal/base/hidden"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/predicate"
	"github.com/kfka-go/eventlog/store/contract"
)

// Difference is what [JavaImport.Verify] has found.
type Difference struct {
	Rows    int64 `json:"rows"`
	Missing int64 `json:"missing"`
	// MaybeEvicted are those of the missing that are older than messages that the log has evicted.
	MaybeEvicted int64 `json:"maybe_evicted"`
	Different    int64 `json:"different"`
	// OnlyInLog have been published there, or evicted from the old table.
	OnlyInLog int64    `json:"only_in_log"`
	Examples  []string `json:"examples"` // IDs of the first few that are missing or different
}

// Verify compares every row with its message, and writes nothing.
func (j JavaImport) Verify(ctx context.Context) (d Difference, err error) {
	_, _, err = j.pass(ctx, "", func(ctx context.Context, want []kfka.Message) error {
		c, err := j.compare(ctx, want)
		for _, w := range want {
			got, found := c.stored[w.ID]
			d.Rows++
			switch {
			case !found:
				if d.Missing++; c.maybeEvicted(w) {
					d.MaybeEvicted++
				}
			case got.Topic != w.Topic || got.Type != w.Type || !got.Time.Equal(w.Time) || !maps.Equal(got.Properties, w.Properties) || !bytes.Equal(got.Payload, w.Payload):
				d.Different++
			default:
				continue
			}
			if len(d.Examples) < 10 {
				d.Examples = append(d.Examples, w.ID)
			}
		}
		return err
	})
	stats, statsErr := j.Manager.Stats(ctx)
	d.OnlyInLog = stats.Count - d.Rows + d.Missing
	return d, errors.Join(err, statsErr)
}

// comparison is what the log has of some messages.
type comparison struct {
	stored    map[string]kfka.Message
	evictedBy time.Time // all that it has evicted was appended by then; zero if that is nothing
}

// clockSlack allows for the clock of a Java writer that is ahead of the database's.
const clockSlack = time.Second

func (c comparison) maybeEvicted(msg kfka.Message) bool {
	_, held := c.stored[msg.ID]
	return !held && !c.evictedBy.IsZero() && msg.Time.Before(c.evictedBy.Add(clockSlack))
}

func (j JavaImport) compare(ctx context.Context, msgs []kfka.Message) (c comparison, err error) {
	ids := make([]string, len(msgs))
	for i := range msgs {
		ids[i] = msgs[i].ID
	}
	if c.stored, err = j.Manager.GetAll(ctx, ids); err != nil {
		return c, err
	}
	store := j.Manager.Store()
	st, err := hidden.In(j.Manager).State(ctx) // afterwards, so that it covers all that the look-up has missed
	if err != nil || st.Horizon.Count == 0 {
		return c, err
	}
	_, floor := st.Horizon.Bounds(predicate.All())
	next, err := store.Entries(ctx, contract.Range{After: floor, Through: st.Settled.Seq, Limit: 1})
	c.evictedBy = append(next, contract.Entry{Appended: st.Settled.Appended})[0].Appended
	return c, err
}
