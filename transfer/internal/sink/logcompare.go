package sink

import (
	"bytes"
	"context"
	"maps"
	"time"

	"github.com/kfka-go/eventlog/internal/base/hidden"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/predicate"
	"github.com/kfka-go/eventlog/store/contract"
	"github.com/kfka-go/eventlog/transfer/internal/data"
)

// lookupResult is what a log has of some messages.
type lookupResult struct {
	byID      map[string]kfka.Message
	evictedBy time.Time // all that the log has evicted was appended by then; zero if it has evicted nothing
}

// clockSlack allows for a writer's clock that is ahead of the database's.
const clockSlack = time.Second

func (h lookupResult) maybeEvicted(msg kfka.Message) bool {
	_, isHeld := h.byID[msg.ID]
	return !isHeld && !h.evictedBy.IsZero() && msg.Time.Before(h.evictedBy.Add(clockSlack))
}

func lookUp(ctx context.Context, m *kfka.Manager, msgs []kfka.Message) (h lookupResult, err error) {
	ids := make([]string, len(msgs))
	for i := range msgs {
		ids[i] = msgs[i].ID
	}
	h.byID, err = m.GetAll(ctx, ids)
	if err != nil {
		return h, err
	}
	st, err := hidden.In(m).State(ctx) // afterwards, so that it covers all that the look-up has missed
	if err != nil || st.Horizon.Count == 0 {
		return h, err
	}
	_, floor := st.Horizon.Bounds(predicate.All())
	next, err := m.Store().Entries(ctx, contract.Range{After: floor, Through: st.Settled.Seq, Limit: 1})
	h.evictedBy = st.Settled.Appended
	if len(next) > 0 {
		h.evictedBy = next[0].Appended
	}
	return h, err
}

// difference names a part in which a stored message is not the wanted one, or returns "".
func difference(want, got kfka.Message) string {
	switch {
	case got.Topic != want.Topic:
		return "topic"
	case got.Key != want.Key || got.Version != want.Version || got.Tombstone != want.Tombstone:
		return "key, version or tombstone"
	case got.Type != want.Type:
		return "type"
	case !want.Time.IsZero() && !got.Time.Equal(want.Time.Truncate(time.Microsecond)):
		return "time"
	case !maps.Equal(got.Properties, want.Properties):
		return "property"
	case !bytes.Equal(got.Payload, want.Payload):
		return "payload"
	}
	return ""
}

// logComparer finds each row's message by its ID.
type logComparer struct {
	Comparison
	l     *Log
	found int64
}

func (l *Log) comparer(context.Context) (Comparer, error) { return &logComparer{l: l}, nil }

func (c *logComparer) Add(ctx context.Context, rows []data.Row) error {
	wanted := convert(rows, GoOn, c.l.message)
	for _, bad := range wanted.rejected {
		c.Missing++
		c.name(data.Describe(c.l.mapper.schema, bad.Row), "is no message: "+bad.Cause.Error())
	}
	msgs := formsOf(wanted.items)
	held, err := lookUp(ctx, c.l.Manager, msgs)
	if err != nil {
		return err
	}
	for _, want := range msgs {
		got, isHeld := held.byID[want.ID]
		if !isHeld {
			c.addMissing(&surplus{count: 1, label: want.ID})
			if held.maybeEvicted(want) {
				c.MaybeEvicted++
			}
			continue
		}
		c.found++
		if part := difference(want, got); part != "" {
			c.Different++
			c.name(want.ID, "has another "+part)
		}
	}
	return nil
}

func (c *logComparer) Finish(ctx context.Context) (Comparison, error) {
	stats, err := c.l.Manager.Stats(ctx)
	c.Extra = max(stats.Count-c.found, 0)
	return c.Comparison, err
}

func (*logComparer) Close() error { return nil }
