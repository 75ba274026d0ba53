package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/kfka-go/eventlog/internal/base/hidden"
	"github.com/kfka-go/eventlog/internal/base/retry"
	"github.com/kfka-go/eventlog/internal/core/backlog"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/predicate"
	"github.com/kfka-go/eventlog/store/contract"
)

var waitingStates = []contract.DeliveryState{contract.Behind, contract.Due, contract.Held}

// firstWaiting returns the delivery with the lowest Seq that is not dead, or the zero Delivery.
func firstWaiting(b contract.Book) (contract.Delivery, error) {
	found, err := b.Deliveries(contract.DeliveryQuery{States: waitingStates, Limit: 1})
	if len(found) == 0 {
		return contract.Delivery{}, err
	}
	return found[0], err
}

// eachWaiting visits the deliveries that are not dead.
func eachWaiting(b contract.Book, visit func(contract.Delivery) error) error {
	for q := (contract.DeliveryQuery{States: waitingStates, Limit: backlog.Page}); ; {
		page, err := b.Deliveries(q)
		if err != nil || len(page) == 0 {
			return err
		}
		for _, d := range page {
			if err := visit(d); err != nil {
				return err
			}
		}
		q.After = page[len(page)-1].Seq
	}
}

// Whether a scan needs the payloads.
const withPayloads, withoutPayloads = true, false

// matchVisitor is told of one match, and reports whether to go on.
type matchVisitor = func(r *contract.Record, isAwaited bool) bool

// scan visits the matches in the log after a position, for as long as visit returns true.
func (s *sieve) scan(ctx context.Context, m *kfka.Manager, from kfka.Position, payloads bool, visit matchVisitor) error {
	scan, err := hidden.In(m).Reader().StartAt(ctx, s.def.Filter, from)
	if err != nil {
		return err
	}
	if !payloads {
		scan.SkipPayloads()
	}
	for batch, err := range scan.History(ctx) {
		if err != nil {
			return err
		}
		for i := range batch.Records {
			out, err := s.sift(&batch.Records[i])
			if err != nil || !visit(&batch.Records[i], out.isAwaited) {
				return err
			}
		}
	}
	return nil
}

// Backlog is the matches that a consumer has not acknowledged.
type Backlog struct {
	Count int64
	Bytes int64 // the size of their payloads
}

// Pending reads the consumer's backlog to measure it. [Describe] is cheaper.
func (c *Consumer) Pending(ctx context.Context) (Backlog, error) {
	pending, err := c.pending(ctx)
	if err != nil {
		return Backlog{}, failed(c.name, "pending", err)
	}
	return pending, nil
}

func (c *Consumer) pending(ctx context.Context) (pending Backlog, err error) {
	add := func(r *contract.Record) error {
		msg, err := hidden.In(c.m).Config().Decode(r)
		pending.Count++
		pending.Bytes += int64(len(msg.Payload))
		return err
	}
	var s *sieve
	err = c.ledger.view(ctx, func(b contract.Book, g *group) (err error) {
		if g.def.digest() != c.digest {
			return c.errDiffers(g)
		}
		s, err = newSieve(c.m, b, g, c.partitioners)
		for q := (contract.DeliveryQuery{States: waitingStates, Limit: backlog.Page}); err == nil; {
			var page []contract.Delivery
			page, err = backlog.LoadPage(b, q, pageBytes)
			if len(page) == 0 {
				break
			}
			for i := range page {
				err = cmp.Or(err, add(&page[i].Record))
			}
			q.After = page[len(page)-1].Seq
		}
		return err
	})
	if err != nil {
		return pending, err
	}
	var unreadable error
	err = s.scan(ctx, c.m, s.slowest(nil), withPayloads, func(r *contract.Record, isAwaited bool) bool {
		if isAwaited {
			unreadable = add(r)
		}
		return unreadable == nil
	})
	return pending, cmp.Or(err, unreadable)
}

// WaitFor returns once a consumer, wherever it runs, has acknowledged or given up every match
// up to and including seq. Use it to read a projection after your own write.
// It fails with kfka.ErrHistoryLost if eviction has stopped the consumer short of seq.
func WaitFor(ctx context.Context, m *kfka.Manager, name string, seq int64) error {
	backoff := retry.Backoff{Min: 2 * time.Millisecond, Max: 100 * time.Millisecond}
	action := fmt.Sprint("wait for ", seq)
	l, err := ledgerOf(m, name)
	if err != nil {
		return failed(name, action, err)
	}
	for range backoff.Tries(ctx) {
		reached, err := l.hasReached(ctx, m, seq)
		if reached || err != nil && !errors.Is(err, kfka.ErrUnavailable) {
			return failed(name, action, err)
		}
	}
	return failed(name, action, ctx.Err())
}

// hasReached fails if the consumer cannot get to seq without a Seek.
func (l ledger) hasReached(ctx context.Context, m *kfka.Manager, seq int64) (reached bool, err error) {
	var g *group
	err = l.view(ctx, func(b contract.Book, viewed *group) error {
		g = viewed
		if g.slowest(nil).Seq < seq {
			return nil
		}
		first, err := firstWaiting(b)
		reached = err == nil && (first.Seq == 0 || first.Seq > seq)
		return err
	})
	// A member may have the expired messages in hand, and leaves if it has not.
	if err != nil || g.slowest(nil).Seq >= seq || len(g.liveMembers()) > 0 {
		return reached, err
	}
	_, loss := hidden.In(m).Reader().StartAt(ctx, g.def.Filter, g.slowest(nil))
	if loss == nil {
		return false, nil
	}
	later, err := l.load(ctx)
	if err != nil || len(later.liveMembers()) > 0 || later.slowest(nil) != g.slowest(nil) {
		return false, err // the consumer may have moved on before the eviction
	}
	return false, loss
}

// WaitFor is the function [WaitFor] for this consumer.
func (c *Consumer) WaitFor(ctx context.Context, seq int64) error {
	return WaitFor(ctx, c.m, c.name, seq)
}

// WaitCaughtUp is [WaitFor] with everything committed before the call, by
// PublishTx too, which gives no Seq to wait for.
func (c *Consumer) WaitCaughtUp(ctx context.Context) error {
	end, err := resolve(ctx, c.m, predicate.All())
	if err != nil {
		return failed(c.name, "wait", err)
	}
	return c.WaitFor(ctx, end.Seq)
}
