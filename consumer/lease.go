package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/kfka-go/eventlog/consumer/internal/board"
	"github.com/kfka-go/eventlog/internal/base/hidden"
	"github.com/kfka-go/eventlog/internal/core/backlog"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/store/contract"
)

// The limits of a [Loan], and of one call of [Queue.Settle].
const (
	MaxLoanCount = 1000
	MaxLoanTime  = 12 * time.Hour
)

const defaultLoanTime = 30 * time.Second

var errAbandoned = errors.New("it was not settled in time")

// Loan says what to lease.
type Loan struct {
	// MaxCount is the most messages; 1 if zero. They have different keys, and about 4 MiB at most.
	MaxCount int
	// For is how long the worker has to settle them; 30 seconds if zero.
	For time.Duration
	// Wait is how long to wait if there are none.
	Wait time.Duration
}

// Leased is a message in the hands of a remote worker.
type Leased struct {
	kfka.Message
	Receipt string
	Try     int // from 1
}

// Lease hands out messages. A message that is not settled in time comes again, which counts as a try.
func (q *Queue) Lease(ctx context.Context, loan Loan) ([]Leased, error) {
	leased, err := q.lease(ctx, loan)
	return leased, failed(q.ledger.name, "lease", err)
}

func (q *Queue) lease(ctx context.Context, loan Loan) ([]Leased, error) {
	loan.MaxCount, loan.For = cmp.Or(loan.MaxCount, 1), cmp.Or(loan.For, defaultLoanTime)
	if loan.MaxCount < 0 || loan.MaxCount > MaxLoanCount || loan.For < 0 || loan.For > MaxLoanTime {
		return nil, fmt.Errorf("a loan is of 1 to %d messages, for up to %v", MaxLoanCount, MaxLoanTime)
	}
	waiting, cancel := context.WithTimeout(ctx, max(loan.Wait, firstLookTime))
	defer cancel()
	if q.turn.Acquire(waiting, 1) != nil {
		return nil, ctx.Err()
	}
	defer q.turn.Release(1)
	defer q.beginIdling()
	deadline := time.Now().Add(loan.Wait)
	for {
		m, err := q.join(ctx)
		if err != nil {
			return nil, err
		}
		isOffering := m.firstLook.Err() == nil || m.board.Load(0).HasOpen && !m.board.IsLending()
		leased, err := q.gather(ctx, m, loan)
		isTimeUp := waiting.Err() != nil || !isOffering && time.Until(deadline) <= 0
		if err != nil || len(leased) > 0 || isTimeUp {
			return leased, err
		}
		var timeUp <-chan time.Time
		if !isOffering {
			timeUp = time.After(time.Until(deadline))
		}
		select {
		case <-m.arrivals:
		case <-timeUp:
		case <-waiting.Done():
			return nil, ctx.Err()
		case <-m.stopping.Done():
			if err := m.failure(); err != nil && !errors.Is(err, ErrDefinitionChanged) {
				return nil, err
			}
		}
	}
}

// gather returns what can be leased now: the deliveries that are due, and then what the member can lend.
// Where either would be enough they take turns, so that retries do not shut new messages out.
func (q *Queue) gather(ctx context.Context, m *member, loan Loan) (leased []Leased, err error) {
	q.mu.Lock()
	isLending := q.affinity.isSteady()
	loan.MaxCount = q.allowed(loan.MaxCount)
	q.mu.Unlock()
	m.board.SetLending(isLending)
	if loan.MaxCount == 0 {
		return nil, nil
	}
	if isLending && q.isMemorysTurn {
		q.isMemorysTurn = false
		if lent, _ := q.lend(ctx, m, loan, nil); len(lent) > 0 { // the next lease will meet any error again
			return lent, nil
		}
	}
	if !isLending || m.takeDueNotice() {
		leased, err = q.leaseStored(ctx, m, loan)
		if len(leased) > 0 && isLending || err != nil {
			m.noteDue(0) // there may be more
		}
	}
	switch {
	case err != nil || len(leased) == loan.MaxCount:
		q.isMemorysTurn = true
		return leased, err
	case !isLending:
		m.wantsOffer.Store(true)
		m.wake.Raise()
		return leased, nil
	}
	all, err := q.lend(ctx, m, loan, leased)
	if len(all) > 0 { // the next lease will meet any error again
		return all, nil
	}
	return nil, err
}

// allowed returns how many messages may be leased now. It needs the mutex.
func (q *Queue) allowed(wanted int) int {
	switch {
	case !q.outage.IsOn():
		return wanted
	case q.outage.MayProbe(true):
		return 1
	}
	return 0
}

// takeDueNotice reports whether a delivery may have come due since the last call that reported true.
func (m *member) takeDueNotice() bool {
	due := m.dueAt.Load()
	if due == nil || time.Until(*due) > 0 {
		return false
	}
	m.dueAt.CompareAndSwap(due, nil)
	return true
}

func (q *Queue) noteLease(holder string, messages int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.affinity.noteLease(holder, messages)
}

// leaseStored leases deliveries of any partition.
func (q *Queue) leaseStored(ctx context.Context, m *member, loan Loan) (leased []Leased, err error) {
	holder := q.newHolder(storedMark)
	var taken []contract.Delivery
	err = q.ledger.update(ctx, func(b contract.Book, g *group) (err error) {
		leased = nil // an earlier try of this update may have been rolled back
		if g.def.Paused || g.def.isSettling() || slices.ContainsFunc(g.liveMembers(), g.isUnawareOfRedrive) {
			return nil
		}
		due := contract.DeliveryQuery{States: backlog.Only(contract.Due), ByDue: true, DueBy: g.Now, Limit: loan.MaxCount}
		taken, err = backlog.LoadPage(b, due, pageBytes)
		if err != nil {
			return err
		}
		for i, bytes := 0, 0; i < len(taken) && bytes < pageBytes; i++ {
			d := &taken[i]
			if d.Holder != "" {
				d.Tries++
				d.Error = errAbandoned.Error()
			}
			d.Holder, d.Due = holder, g.Now.Add(loan.For)
			msg, err := hidden.In(q.m).Config().Decode(&d.Record)
			if err != nil {
				return err
			}
			leased = append(leased, Leased{Message: msg, Receipt: receipt{d.Seq, holder}.String(), Try: d.Tries + 1})
			bytes += len(msg.Payload)
		}
		return b.Change(taken[:len(leased)])
	})
	if err != nil {
		return nil, err
	}
	q.noteLease(holder, len(leased))
	if len(leased) == loan.MaxCount && !slices.ContainsFunc(taken, func(d contract.Delivery) bool { return d.Error != "" }) {
		m.board.NoteDraining()
	}
	return leased, nil
}

// lend adds messages from the member's memory to those that have been leased.
func (q *Queue) lend(ctx context.Context, m *member, loan Loan, leased []Leased) (all []Leased, err error) {
	if !m.lease.Load().holds() { // another process may have the same messages by now
		return leased, nil
	}
	room := pageBytes
	for i := range leased {
		room -= len(leased[i].Payload)
	}
	holder, now := q.newHolder(lentMark), time.Now()
	lent := m.board.Lend(&board.Loan{Holder: holder, Begins: now, Ends: now.Add(loan.For)}, loan.MaxCount-len(leased), room)
	all = slices.Grow(leased, len(lent))
	for i := range lent {
		taken := &lent[i]
		var msg kfka.Message
		var isErased bool
		if err == nil && room > 0 {
			msg, isErased, err = openTaken(ctx, q.m, taken)
		}
		switch {
		case err != nil || room <= 0: // unpacked, messages can be a thousand times their stored size
			m.board.EndLoan(taken.Seq, holder, board.Unsent)
		case isErased:
			m.board.EndLoan(taken.Seq, holder, board.Acknowledged)
			m.noteArrival()
			m.wake.Raise()
		default:
			all = append(all, Leased{Message: msg, Receipt: receipt{msg.Seq, holder}.String(), Try: 1})
			room -= len(msg.Payload)
		}
	}
	q.noteLease(holder, len(all)-len(leased))
	return all, err
}
