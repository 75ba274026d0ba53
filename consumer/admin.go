package consumer

import (
	"context"
	"fmt"
	"slices"

	"github.com/kfka-go/eventlog/internal/base/hidden"
	"github.com/kfka-go/eventlog/internal/core/backlog"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/store/contract"
)

// Delete removes a consumer, with its dead letters. Processes that run it stop with
// [ErrNotFound], unless it has been created again by the time they look.
func Delete(ctx context.Context, m *kfka.Manager, name string) error {
	l, err := ledgerOf(m, name)
	if err == nil {
		err = l.View(ctx, name, func(b contract.Book) error {
			if b.Group().Definition == "" {
				return ErrNotFound
			}
			return nil
		})
	}
	if err == nil {
		err = retryIdempotent(ctx, func() error { return backlog.Delete(ctx, l, name) })
	}
	return failed(name, "delete", err)
}

// Pause makes a consumer begin no more calls, within a second and wherever it runs, until [Resume].
func Pause(ctx context.Context, m *kfka.Manager, name string) error {
	return failed(name, "pause", setPaused(ctx, m, name, true))
}

// Resume ends a [Pause].
func Resume(ctx context.Context, m *kfka.Manager, name string) error {
	return failed(name, "resume", setPaused(ctx, m, name, false))
}

func setPaused(ctx context.Context, m *kfka.Manager, name string, isPaused bool) error {
	return retryIdempotent(ctx, func() error {
		return update(ctx, m, name, func(_ contract.Book, g *group) error {
			g.def.Paused = isPaused
			g.Revision++
			return nil
		})
	})
}

// RetryNow ends the pause of the failing messages with these Seqs, or of all failing messages if none is given, and
// returns their number. It fails with [ErrNoSuchMessage] if one of the Seqs does not wait for a try.
func RetryNow(ctx context.Context, m *kfka.Manager, name string, seqs ...int64) (n int, err error) {
	isPausing := func(d contract.Delivery) bool { return d.State == contract.Due && d.Holder == "" }
	for after, more := int64(0), true; more && err == nil; {
		var page []contract.Delivery
		var hurried int
		err = update(ctx, m, name, func(b contract.Book, g *group) (err error) {
			if len(seqs) > 0 {
				page, err = findAll(b, seqs, "waiting for a try", isPausing)
			} else {
				failing := contract.DeliveryQuery{States: backlog.Only(contract.Due), HasFailed: true, After: after, Limit: backlog.Page}
				page, err = b.Deliveries(failing)
			}
			if err != nil {
				return err
			}
			pausing := slices.DeleteFunc(slices.Clone(page), func(d contract.Delivery) bool { return !isPausing(d) })
			for i := range pausing {
				pausing[i].Due = g.Now
			}
			hurried = len(pausing)
			return b.Change(pausing)
		})
		more = len(seqs) == 0 && len(page) == backlog.Page
		if more {
			after = page[len(page)-1].Seq
		}
		if err == nil {
			n += hurried
		}
	}
	return n, failed(name, "retry now", err)
}

// Skip makes a consumer go on without one message that it has yet to finish, and touches no other.
// Within a second a call that has the message is cancelled, and until then it may still succeed.
// It fails with [ErrNoSuchMessage] for any other Seq.
func Skip(ctx context.Context, m *kfka.Manager, name string, seq int64) error {
	inLog, err := recordAt(ctx, m, seq)
	if err != nil {
		return failed(name, "skip", err)
	}
	return failed(name, "skip", update(ctx, m, name, func(b contract.Book, g *group) error {
		found, err := backlog.Find(b, []int64{seq})
		if err != nil {
			return err
		}
		if len(found) > 0 && found[0].State != contract.Dead {
			return backlog.Drop(b, found)
		}
		isAwaited, err := g.awaits(m, b, inLog)
		if err != nil {
			return err
		}
		if !isAwaited {
			return fmt.Errorf("%w: %d does not wait to be handled", ErrNoSuchMessage, seq)
		}
		backlog.Edit(g.Group)
		return b.AddAck(backlog.NewAck([]int64{seq}, true))
	}))
}

// recordAt returns nil if the log has no such message.
func recordAt(ctx context.Context, m *kfka.Manager, seq int64) (*contract.Record, error) {
	st, err := hidden.In(m).State(ctx)
	if err != nil || seq < 1 || seq > st.Settled.Seq {
		return nil, err
	}
	page, err := m.Store().Read(ctx, contract.Query{After: seq - 1, Through: seq, MaxRecords: 1, MaxBytes: 1, NoPayload: true})
	if err != nil || len(page.Records) == 0 {
		return nil, err
	}
	return &page.Records[0], nil
}

// awaits reports whether the consumer has yet to take up a message of the log, which may be nil.
func (g *group) awaits(m *kfka.Manager, b contract.Book, r *contract.Record) (bool, error) {
	if r == nil || !r.Matches(g.def.Filter) {
		return false, nil
	}
	stored := *g.Group
	settled := &group{Group: &stored, def: g.def}
	settled.def.Formers = slices.Clone(g.def.Formers)
	settled.finishHandover()
	s, err := newSieve(m, b, settled, nil)
	if err != nil {
		return false, err
	}
	out, err := s.sift(r)
	return out.isAwaited, err
}
