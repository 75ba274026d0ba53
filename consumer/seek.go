package consumer

import (
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/kfka-go/eventlog/internal/core/backlog"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/predicate"
	"github.com/kfka-go/eventlog/store/contract"
)

// clearPage is how many deliveries one step of clearing deletes.
const clearPage = 5 * backlog.Page

// Seek moves a consumer, forwards or back, to the start position of start, such
// as predicate.All().FromStart(); plain predicate.All() is the end of the log.
// All before it counts as done and all after it as new, failing messages too; to get
// past only one message, use [Skip]. The filter stays the consumer's own. Running processes
// follow within a second, and cannot acknowledge anything from before.
//
// A dead letter stays, unless its message will come again.
func Seek(ctx context.Context, m *kfka.Manager, name string, start predicate.Predicate) error {
	return failed(name, "seek", seek(ctx, m, name, start))
}

func seek(ctx context.Context, m *kfka.Manager, name string, start predicate.Predicate) error {
	l, target, err := seekTarget(ctx, m, name, start)
	if err != nil {
		return err
	}
	end, err := resolve(ctx, m, predicate.All())
	if err != nil {
		return err
	}
	var moved time.Time
	err = l.update(ctx, func(_ contract.Book, g *group) error {
		g.def.Handover, g.def.Formers = nil, nil
		g.def.Clearing = true
		g.def.Round++
		g.Partitions = allAt(target, g.def.Partitions)
		g.Members = nil
		moved = g.Now
		if target.Seq < end.Seq {
			g.SeekTo, g.SeekHead = target.Seq, end.Seq
		}
		backlog.Edit(g.Group)
		return nil
	})
	for isClearing := true; isClearing && err == nil; {
		err = l.update(ctx, func(b contract.Book, g *group) (err error) {
			if g.def.Clearing {
				err = clearStep(b, g)
			}
			isClearing = g.def.Clearing
			return err
		})
	}
	if err != nil || target.Seq == end.Seq {
		return err
	}
	return dropReplayedLetters(ctx, m, l, max(target.Seq, target.Latest), moved)
}

func seekTarget(ctx context.Context, m *kfka.Manager, name string, start predicate.Predicate) (l ledger, pos kfka.Position, err error) {
	l, err = ledgerOf(m, name)
	if err != nil {
		return l, pos, err
	}
	g, err := l.load(ctx)
	if err != nil {
		return l, pos, err
	}
	if !start.MatchesAll() && start.String() != g.def.Filter.String() {
		return l, pos, errors.Join(start.Err(), errors.New("seeking cannot change the filter; give predicate.All() a start position"))
	}
	pos, err = resolve(ctx, m, g.def.Filter.And(start))
	return l, pos, err
}

// clearStep deletes some of what a seek has outdated. It is a later update than the seek's
// own, so that it sees all that the removed members have stored.
func clearStep(b contract.Book, g *group) error {
	for _, state := range waitingStates {
		page, err := b.Deliveries(contract.DeliveryQuery{States: backlog.Only(state), ByDue: true, Limit: clearPage})
		if err != nil {
			return err
		}
		if len(page) > 0 {
			return b.Remove(contract.SeqsOf(page))
		}
	}
	acks, err := b.Acks(math.MaxInt64)
	if err != nil {
		return err
	}
	ids := make([]int64, len(acks))
	for i, ack := range acks {
		ids[i] = ack.ID
	}
	g.def.Clearing = false
	g.Revision++
	return b.RemoveAcks(ids)
}

// dropReplayedLetters deletes the dead letters from before a seek whose messages are ahead again.
func dropReplayedLetters(ctx context.Context, m *kfka.Manager, l ledger, after int64, moved time.Time) error {
	for {
		var page []contract.Delivery
		err := l.view(ctx, func(b contract.Book, _ *group) (err error) {
			page, err = b.Deliveries(contract.DeliveryQuery{States: backlog.Only(contract.Dead), After: after, Limit: deadPage})
			return err
		})
		if err != nil || len(page) == 0 {
			return err
		}
		var ids []string
		for _, d := range page {
			ids = append(ids, d.ID)
		}
		inLog, err := m.GetAll(ctx, ids)
		if err != nil {
			return err
		}
		err = l.update(ctx, func(b contract.Book, _ *group) error {
			letters, err := backlog.Find(b, contract.SeqsOf(page))
			if err != nil {
				return err
			}
			return b.Remove(contract.SeqsOf(slices.DeleteFunc(letters, func(d contract.Delivery) bool {
				return d.State != contract.Dead || d.Since.After(moved) || inLog[d.ID].Seq != d.Seq
			})))
		})
		if err != nil {
			return err
		}
		after = page[len(page)-1].Seq
	}
}

// SeekEffect is what a [Seek] would do.
type SeekEffect struct {
	// Repeated counts the finished messages that would come again, and Skipped the unfinished ones that would not come.
	Repeated int64 `json:"repeated"`
	Skipped  int64 `json:"skipped"`
}

// PreviewSeek reads what a [Seek] would pass over or come back to, and changes nothing.
func PreviewSeek(ctx context.Context, m *kfka.Manager, name string, start predicate.Predicate) (SeekEffect, error) {
	effect, err := previewSeek(ctx, m, name, start)
	return effect, failed(name, "preview a seek", err)
}

func previewSeek(ctx context.Context, m *kfka.Manager, name string, start predicate.Predicate) (effect SeekEffect, err error) {
	l, target, err := seekTarget(ctx, m, name, start)
	if err != nil {
		return effect, err
	}
	var s *sieve
	setAside := map[int64]bool{} // the Seqs of the deliveries above the target
	err = l.view(ctx, func(b contract.Book, g *group) (err error) {
		s, err = newSieve(m, b, g, nil)
		if err != nil {
			return err
		}
		return eachWaiting(b, func(d contract.Delivery) error {
			if d.Seq <= target.Seq {
				effect.Skipped++
			} else {
				setAside[d.Seq] = true
			}
			return nil
		})
	})
	if err != nil {
		return effect, err
	}
	from := target
	if present := s.slowest(nil); present.Seq < target.Seq {
		from = present.WhateverIsLeft()
	}
	err = s.scan(ctx, m, from, withoutPayloads, func(r *contract.Record, isAwaited bool) bool {
		if r.Seq <= target.Seq && isAwaited {
			effect.Skipped++
		} else if r.Seq > target.Seq && !isAwaited && !setAside[r.Seq] && s.concerns(r) {
			effect.Repeated++
		}
		return true
	})
	return effect, err
}
