package consumer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/kfka-go/eventlog/consumer/internal/board"
	"github.com/kfka-go/eventlog/internal/base/retry"
	"github.com/kfka-go/eventlog/internal/core/backlog"
	"github.com/kfka-go/eventlog/store/contract"
)

// A message that another process has lent is stored within lentElsewhereWait, unless that process
// has failed. Meanwhile Settle looks for the message every lentElsewherePause.
const (
	lentElsewhereWait  = 2 * board.LongestLoan
	lentElsewherePause = 2 * board.ReviewInterval
)

// Outcome is what a remote worker says of a message. Without Err or Extend it acknowledges.
type Outcome struct {
	Receipt string
	// Err is like a handler's error: it may be [Permanent] or [RetryAfter].
	Err error
	// Extend keeps the message with the worker for this long from now, up to [MaxLoanTime].
	Extend time.Duration
}

func (o Outcome) isAck() bool { return o.Err == nil && o.Extend == 0 }

// Settle stores up to [MaxLoanCount] outcomes. It returns the receipts that no longer count, because
// their messages have been settled, leased again or removed.
func (q *Queue) Settle(ctx context.Context, outcomes []Outcome) (stale []string, err error) {
	stale, err = q.settle(ctx, outcomes)
	return stale, failed(q.ledger.name, "settle", err)
}

func (q *Queue) settle(ctx context.Context, outcomes []Outcome) (stale []string, err error) {
	if len(outcomes) > MaxLoanCount {
		return nil, fmt.Errorf("%d outcomes are over the limit of %d", len(outcomes), MaxLoanCount)
	}
	m := q.noteOutcomes(outcomes)
	if m != nil {
		defer m.noteArrival()
		outcomes, err = q.settleLent(m, outcomes)
		if err != nil || outcomes == nil {
			return nil, err
		}
	}
	deadline := time.Now().Add(lentElsewhereWait)
	for {
		outcomes, err = q.settleStored(ctx, m, outcomes)
		if err != nil {
			return nil, err
		}
		if !slices.ContainsFunc(outcomes, q.wasLentElsewhere) || time.Until(deadline) <= 0 {
			break
		}
		if err := retry.Sleep(ctx, lentElsewherePause); err != nil {
			return nil, err
		}
	}
	for _, o := range outcomes {
		stale = append(stale, o.Receipt)
	}
	return stale, nil
}

// noteOutcomes returns the queue's member, or nil.
func (q *Queue) noteOutcomes(outcomes []Outcome) *member {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, o := range outcomes {
		if o.Extend == 0 {
			q.affinity.noteSettled(parseReceipt(o.Receipt).holder)
		}
	}
	return q.member
}

func (q *Queue) wasLentElsewhere(o Outcome) bool {
	lender, wasLent := parseReceipt(o.Receipt).lender()
	return wasLent && lender != q.id
}

// settleLent stores the acknowledgements of what the member has in memory, and sets aside
// the other lent messages that the outcomes name. It returns the outcomes that are left.
func (q *Queue) settleLent(m *member, outcomes []Outcome) (left []Outcome, err error) {
	l := m.lease.Load()
	hasOwn := false
	for _, o := range outcomes {
		r := parseReceipt(o.Receipt)
		if lender, _ := r.lender(); lender != q.id || l == nil {
			left = append(left, o)
			continue
		}
		hasOwn = true
		if !o.isAck() {
			m.board.EndLoan(r.seq, r.holder, board.Stored)
			left = append(left, o)
		} else if !m.board.EndLoan(r.seq, r.holder, board.Acknowledged) {
			left = append(left, o)
		}
	}
	if !hasOwn {
		return outcomes, nil
	}
	if len(left) < len(outcomes) {
		q.mu.Lock()
		q.outage.NoteSuccess()
		q.mu.Unlock()
	}
	// A write that the caller cut off would have an unknown outcome, and the member would forget all its loans.
	err = m.storeNow(m.c.alive, l.member)
	if errors.Is(err, ErrFenced) {
		return outcomes, nil
	}
	return left, err
}

// settleStored returns the outcomes for which it has found no lease. m may be nil.
func (q *Queue) settleStored(ctx context.Context, m *member, outcomes []Outcome) (unknown []Outcome, err error) {
	var s settlement
	err = q.ledger.update(ctx, func(b contract.Book, g *group) error {
		s = settlement{Queue: q, now: g.Now}
		return s.store(b, outcomes)
	})
	if err != nil {
		return nil, err
	}
	for range s.deadLetters {
		noteDeadLetter(q.m, q.ledger.name)
	}
	if m != nil {
		m.noteDue(0)
		m.board.Emptied(s.emptyLanes)
	}
	return s.unknown, nil
}

// settlement is one transaction of Settle.
type settlement struct {
	*Queue
	now                 time.Time
	leases              map[receipt]contract.Delivery // the leases that no outcome has named yet
	changed             []contract.Delivery
	removed, emptyLanes []int64
	unknown             []Outcome
	deadLetters         int
}

func (s *settlement) store(b contract.Book, outcomes []Outcome) error {
	var seqs []int64
	for _, o := range outcomes {
		seqs = append(seqs, parseReceipt(o.Receipt).seq)
	}
	found, err := backlog.Find(b, seqs)
	if err != nil {
		return err
	}
	s.leases = map[receipt]contract.Delivery{}
	for _, d := range found {
		if d.Holder != "" && d.State == contract.Due {
			s.leases[receipt{d.Seq, d.Holder}] = d
		}
	}
	// Acknowledgements go first, since a success shows that the failures beside it are no outage.
	for _, isAck := range []bool{true, false} {
		for _, o := range outcomes {
			if o.isAck() == isAck {
				s.add(o)
			}
		}
	}
	if err := errors.Join(b.Change(s.changed), b.Remove(s.removed)); err != nil {
		return err
	}
	s.emptyLanes, err = backlog.Advance(b, backlog.LanesOf(found))
	return err
}

func (s *settlement) add(o Outcome) {
	r := parseReceipt(o.Receipt)
	d, isLeased := s.leases[r]
	delete(s.leases, r)
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case !isLeased:
		s.unknown = append(s.unknown, o)
		return
	case o.Err != nil:
		counts := func() bool { return s.outage.NoteFailure(d.Lane, d.Tries) }
		disposition := dispositionOf(board.Past{Tries: d.Tries}, o.Err, 0, defaultBackoff, counts)
		d.Tries, d.Error = disposition.Tries, disposition.Error
		d.Holder, d.Due = "", s.now.Add(disposition.Pause)
		if disposition.IsDead {
			backlog.Set(&d, contract.Dead)
			d.Since = s.now
			s.deadLetters++
		}
	case o.Extend != 0:
		d.Due = s.now.Add(min(max(o.Extend, 0), MaxLoanTime))
	default:
		s.outage.NoteSuccess()
		s.removed = append(s.removed, d.Seq)
		return
	}
	s.changed = append(s.changed, d)
}
