package board

import (
	"maps"
	"slices"
	"time"

	"github.com/kfka-go/eventlog/store/contract"
)

// The board of a queue has no calls. Its messages reach remote workers in one of two ways.
// Either they are offered, which sets them aside for any process to lease out, or they are
// lent from memory. A lent message stays open, and is set aside with its lease unless it is
// acknowledged here within [LongestLoan].

const (
	// LongestLoan is how long only this process may know of a remote worker's lease.
	LongestLoan = slowAfter
	// drainTime is how long a lane's deliveries have to drain before its open messages join them.
	drainTime = 3 * slowAfter
	// smallestSweep is how many lanes may be noted as waiting before the database is asked about all of them.
	smallestSweep = 4096
)

// Loan is a remote worker's lease of some messages.
type Loan struct {
	Holder       string
	Begins, Ends time.Time // by this process's clock
}

func (l *Loan) mustBeStored(now time.Time) bool {
	return now.Sub(l.Begins) >= LongestLoan || !now.Before(l.Ends)
}

// SetLending chooses between lending and offering.
func (b *Board) SetLending(isLending bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if isLending && !b.isLending {
		b.drained = time.Now()
	}
	b.isLending = isLending
}

// NoteDraining says that deliveries keep the workers busy, so that setting more aside would help nobody.
func (b *Board) NoteDraining() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.drained = time.Now()
}

// IsLending reports what [Board.SetLending] has chosen.
func (b *Board) IsLending() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.isLending
}

// Offer sets aside the first n open messages.
func (b *Board) Offer(n int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for ; n > 0 && b.open.first != nil; n-- {
		b.setFirstAside(b.lanes[b.open.first.Lane])
	}
}

func (b *Board) setFirstAside(l *lane) {
	b.leave(l.pop())
	b.schedule(l)
}

// Lend returns the first messages of up to n lanes, of about maxBytes together.
func (b *Board) Lend(loan *Loan, n, maxBytes int) (lent []Taken) {
	b.mu.Lock()
	defer b.mu.Unlock()
	p := b.pools[0]
	for b.isRunning && len(p.ready) > 0 && len(lent) < n && maxBytes > 0 {
		l := p.ready[0]
		item := l.items[0]
		item.loan = loan
		b.lent[item.Seq] = item
		b.schedule(l)
		lent = append(lent, Taken{Record: item.Record, Screen: item.Screen})
		maxBytes -= item.Size()
	}
	return lent
}

// LoanEnding says what becomes of a message that has been lent.
type LoanEnding uint8

// The endings of a loan.
const (
	// Acknowledged takes the message off the board.
	Acknowledged LoanEnding = iota
	// Stored sets it aside with its lease.
	Stored
	// Unsent takes it back, since no worker has seen it.
	Unsent
)

// EndLoan reports false if the board has not lent that message to that holder, or no longer has it.
func (b *Board) EndLoan(seq int64, holder string, ending LoanEnding) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	item := b.lent[seq]
	if item == nil || item.loan.Holder != holder {
		return false
	}
	delete(b.lent, seq)
	l := b.lanes[item.Lane]
	switch ending {
	case Acknowledged:
		b.count(item, -1)
		b.close(l.pop(), true)
		item.Record = contract.Record{} // its neighbours in memory may stay for long
	case Stored:
		b.leave(l.pop())
	case Unsent:
		item.loan = nil
	}
	b.schedule(l)
	return true
}

// reviewLoans is [Board.Review] for the board of a queue.
func (b *Board) reviewLoans() {
	for _, item := range b.lent {
		if item.loan.mustBeStored(b.now) {
			b.setFirstAside(b.lanes[item.Lane])
		}
	}
	// Other processes empty lanes unnoticed. Asking about all of them whenever their number has doubled bounds the memory.
	if len(b.waiting) >= smallestSweep+2*b.waitingAfterSweep && !b.pending.isSweep {
		b.pending.Blocked = slices.AppendSeq(b.pending.Blocked, maps.Keys(b.waiting))
		b.pending.isSweep = true
	}
	if !b.isLending {
		return
	}
	isCrowded := b.isNearlyFull() && len(b.pools[0].ready) == 0
	mayHaveDrained := b.now.Sub(b.drained) >= drainTime
	for _, l := range b.lanes {
		isBlocked := b.waiting[l.id]
		isOld := mayHaveDrained && b.now.Sub(l.items[0].arrived) >= drainTime
		if isOld && (isBlocked || isCrowded) && !b.cfg.OneLane {
			b.setAside(l, openItems)
		} else if isBlocked {
			b.askAbout(l)
		}
	}
}

// Emptied says that these lanes may have no deliveries left, so that the next changes ask.
func (b *Board) Emptied(lanes []int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, id := range lanes {
		if b.isLending && b.waiting[id] && b.lanes[id] != nil {
			b.pending.Blocked = append(b.pending.Blocked, id)
			b.Changed.Raise()
		}
	}
}
