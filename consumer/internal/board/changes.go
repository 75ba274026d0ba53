package board

import (
	"context"
	"slices"
	"time"

	"github.com/kfka-go/eventlog/store/contract"
)

const (
	// slowAfter is how long a message may hold the position back before it is set aside.
	slowAfter = time.Second
	// hungAfter is how long a call may keep what has been leased for its lane.
	hungAfter = 10 * slowAfter
	// ReviewInterval is how often a board that has messages needs [Board.Review].
	ReviewInterval = 50 * time.Millisecond
	// askInterval is how often the database may be asked whether a blocked lane still has deliveries.
	askInterval = slowAfter / 2
	// leasedAhead is how many lanes may be leased beyond those that are being handled.
	leasedAhead = 1000
)

// Changes are what a member must store, all together.
type Changes struct {
	Position contract.Position
	// Passed are the Seqs above the position that are no longer open.
	Passed []int64
	Writes map[int64]*Write // by Seq
	// Blocked are lanes that wait for deliveries, which somebody else may have removed.
	Blocked []int64

	lanes   map[int64]bool // the lanes of the writes
	bytes   int
	isSweep bool // Blocked has all lanes that are noted as waiting
}

func newChanges() *Changes { return &Changes{Writes: map[int64]*Write{}, lanes: map[int64]bool{}} }

// Write is the new state of one delivery, without its times. Only a remote worker is named as its holder.
type Write struct {
	contract.Delivery
	DueAt time.Time // by this process's clock
	// IsNew says that the database has no such delivery yet.
	IsNew  bool
	screen Screen // set only for a new delivery
}

// gone stands in for a state, in the write that removes a delivery.
const gone contract.DeliveryState = -1

// IsGone reports whether the delivery is to be removed.
func (w *Write) IsGone() bool { return w.State == gone }

// DropErased keeps the messages that have been erased since they were read from being stored.
func (c *Changes) DropErased(ctx context.Context) error {
	for seq, w := range c.Writes {
		if !w.IsNew {
			continue
		}
		isErased, err := w.screen.Hides(ctx, seq)
		if err != nil {
			return err
		}
		if isErased {
			w.State = gone
		}
	}
	return nil
}

// write gives an item's delivery a state, and makes a delivery if the item has none.
func (b *Board) write(item *Item, state contract.DeliveryState) *Write {
	w := b.pending.Writes[item.Seq]
	if w == nil {
		w = &Write{IsNew: !item.isHeld}
		b.pending.Writes[item.Seq] = w
	}
	if !item.isHeld {
		w.Record, w.screen = item.Record, item.Screen
		b.close(item, true)
		b.pending.bytes += item.weight()
		b.unwritten += item.weight()
	}
	w.Seq, w.OrderKey = item.Seq, item.OrderKey
	w.Lane, w.Spread = item.Lane, item.Spread
	w.State = state
	w.Tries, w.Error = item.Tries, item.Error
	item.isHeld = state == contract.Held
	b.waiting[item.Lane], b.pending.lanes[item.Lane] = true, true
	return w
}

// hold sets aside a call's messages, which stay in its hands.
func (b *Board) hold(call *Call) {
	for _, item := range call.items {
		if !item.isHeld {
			b.write(item, contract.Held)
		}
	}
}

// The kinds of items that can be set aside.
const (
	leasedItems = true
	openItems   = false
)

// setAside leaves to the database one kind of the items that a lane has behind its call.
func (b *Board) setAside(l *lane, kind bool) {
	isOfKind := func(item *Item) bool { return item.isHeld == kind }
	if !slices.ContainsFunc(l.items[l.taken:], isOfKind) {
		return
	}
	if l.call != nil {
		b.hold(l.call) // so that the items are behind the call's messages in the database too
	}
	rest := slices.DeleteFunc(l.items[l.taken:], func(item *Item) bool {
		if !isOfKind(item) {
			return false
		}
		b.leave(item)
		return true
	})
	l.items = l.items[:l.taken+len(rest)]
	b.schedule(l)
}

// leave puts an item that has left its lane behind the lane's other deliveries in the database.
// A lent item has no deliveries ahead of it, and is stored with its lease.
func (b *Board) leave(item *Item) {
	b.count(item, -1)
	if item.loan == nil {
		b.write(item, contract.Behind)
	} else {
		w := b.write(item, contract.Due)
		w.Holder, w.DueAt = item.loan.Holder, item.loan.Ends
		delete(b.lent, item.Seq)
	}
	item.Record = contract.Record{}
}

// Review sets aside what holds the position back, or keeps other keys out of the window.
func (b *Board) Review() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.now = time.Now()
	if b.now.Sub(b.reviewed) < ReviewInterval/2 {
		return
	}
	b.reviewed = b.now
	if b.cfg.Remote {
		b.reviewLoans()
		return
	}
	for call := range b.calls {
		if b.now.Sub(call.started) < slowAfter {
			continue
		}
		if call.current != nil {
			b.abandon(call)
		}
		b.hold(call)
	}
	if b.outage.isOn {
		for _, p := range b.pools {
			p.hasWork.Signal() // a probe may be due
		}
	}
	isCrowded := b.isNearlyFull() && b.hasIdleWorker()
	for _, l := range b.lanes {
		b.reviewLane(l, isCrowded)
	}
}

func (b *Board) hasIdleWorker() bool {
	return b.isRunning && !b.outage.isOn && slices.ContainsFunc(b.pools, func(p *pool) bool { return p.idle > 0 && len(p.ready) == 0 })
}

// reviewLane is told whether a worker is idle because the window is full.
func (b *Board) reviewLane(l *lane, isCrowded bool) {
	if l.call != nil && b.now.Sub(l.call.started) >= hungAfter {
		b.setAside(l, leasedItems)
	}
	firstOpen := slices.IndexFunc(l.items[l.taken:], func(item *Item) bool { return !item.isHeld })
	if firstOpen < 0 {
		return
	}
	if b.cfg.OneLane {
		if firstOpen == 0 && l.call == nil && b.waiting[l.id] {
			b.askAbout(l)
		}
		return
	}
	isOld := b.now.Sub(l.items[l.taken+firstOpen].arrived) >= slowAfter
	isBlocked := b.waiting[l.id]
	if isBlocked && (isOld || isCrowded) || isOld && isCrowded {
		b.setAside(l, openItems)
	}
}

// askAbout lets the next changes find out whether a lane still has deliveries, unless that has been asked lately.
func (b *Board) askAbout(l *lane) {
	if b.now.Sub(l.asked) >= askInterval {
		l.asked = b.now
		b.pending.Blocked = append(b.pending.Blocked, l.id)
	}
}

// Changes returns what has changed since its last call.
func (b *Board) Changes() *Changes {
	b.mu.Lock()
	defer b.mu.Unlock()
	c := b.pending
	b.pending = newChanges()
	c.Position = b.through
	if first := b.open.first; first != nil {
		c.Position = first.Before
	}
	c.Passed = slices.DeleteFunc(c.Passed, func(seq int64) bool { return seq <= c.Position.Seq })
	return c
}

// Room returns how many lanes may be leased now, and whether more than their first messages may.
func (b *Board) Room() (lanes int, withFollowers bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	withFollowers = b.leasedBytes < WindowBytes
	switch {
	case !b.isRunning || b.cfg.Remote:
		return 0, false
	case b.leasedBytes < leasedAhead*itemOverhead, b.hasIdleWorker():
		return leasedAhead, withFollowers
	}
	return 0, false
}

// Stored says that the changes are in the database. The lanes in empty have nothing
// more there. The leased items are held by this member, and in order within each lane.
func (b *Board) Stored(c *Changes, empty []int64, leased []Item) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.now = time.Now()
	b.unwritten -= c.bytes
	b.hasRoom.Raise()
	for _, id := range empty {
		if b.pending.lanes[id] {
			continue
		}
		delete(b.waiting, id)
		if l := b.lanes[id]; l != nil {
			b.schedule(l)
		}
	}
	if c.isSweep {
		b.waitingAfterSweep = len(b.waiting)
	}
	for i := range slices.Backward(leased) {
		item := &leased[i]
		item.arrived = b.now
		item.isHeld, item.wasLeased = true, true
		b.count(item, 1)
		b.waiting[item.Lane] = true
		l := b.laneOf(item)
		l.items = slices.Insert(l.items, l.taken, item)
		b.schedule(l)
	}
}

// InHand returns the Seqs of the deliveries that calls have, or have yet to store.
func (b *Board) InHand() map[int64]bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	seqs := map[int64]bool{}
	for seq := range b.pending.Writes {
		seqs[seq] = true
	}
	for _, l := range b.lanes {
		for _, item := range l.items {
			seqs[item.Seq] = true
		}
	}
	return seqs
}

// Retain disowns each call that has none of the held Seqs, which are what the database says this member holds.
func (b *Board) Retain(held map[int64]bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for call := range b.calls {
		if len(call.items) > 0 && !slices.ContainsFunc(call.items, func(item *Item) bool { return held[item.Seq] }) {
			b.disown(call)
		}
	}
}
