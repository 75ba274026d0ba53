package board

import (
	"cmp"
	"slices"
	"time"

	"github.com/kfka-go/eventlog/store/contract"
)

// Call is one call of a handler. A worker uses the same Call again and again.
type Call struct {
	// The worker sets these fields. Size is the most messages to take, and Cancel ends the handler's context.
	Worker, Size int
	Cancel       func()

	// Taken has a copy of each message, in the order of their Seqs.
	Taken []Taken

	items      []*Item // as Taken, but without the items that have been given back; nil once the call is disowned
	started    time.Time
	generation int
	// current is the lane that a shared transaction is at. It is nil for any other call, and during the commit.
	current     *lane
	isAbandoned bool
}

// Taken is a message as a worker sees it.
type Taken struct {
	contract.Record
	Screen Screen
	Past
	item *Item
}

// Take waits for the call's next messages, and returns false once the board is closed.
func (b *Board) Take(call *Call) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	p := b.pools[call.Worker%len(b.pools)]
	for !b.isClosed && !b.tryTake(p, call) {
		p.idle++
		p.hasWork.Wait()
		p.idle--
	}
	if p.idle > 0 && len(p.ready) > 0 && !b.outage.isOn {
		p.hasWork.Signal()
	}
	return !b.isClosed
}

func (b *Board) tryTake(p *pool, call *Call) bool {
	if !b.isRunning || len(p.ready) == 0 {
		return false
	}
	call.items, call.Taken = call.items[:0], call.Taken[:0]
	if b.outage.isOn {
		probe := p.probe(b.outage.WantsFreshProbe())
		if !b.outage.MayProbe(probe.items[0].Error == "") {
			return false
		}
		b.takeFrom(probe, call, 1)
	} else {
		b.takeBatch(p, call)
	}
	if len(call.items) > 1 {
		slices.SortFunc(call.items, func(x, y *Item) int { return cmp.Compare(x.Seq, y.Seq) })
	}
	for _, item := range call.items {
		call.Taken = append(call.Taken, Taken{Record: item.Record, Screen: item.Screen, Past: item.Past, item: item})
	}
	call.started, call.generation = b.now, b.generation
	call.current, call.isAbandoned = nil, false
	b.calls[call] = true
	return true
}

// takeBatch leaves the idle workers their share of the lanes.
func (b *Board) takeBatch(p *pool, call *Call) {
	share := (len(p.ready) + p.idle) / (p.idle + 1)
	size := call.Size
	for range share {
		oldest := p.ready[0]
		if len(call.items) >= min(size, oldest.items[0].batchLimit()) {
			return
		}
		size = b.takeFrom(oldest, call, size)
	}
}

// takeFrom takes at least one item of a lane that is ready, and returns how large the call may still become.
func (b *Board) takeFrom(l *lane, call *Call, size int) int {
	for _, item := range l.items {
		hasRoom := len(call.items) < min(size, item.batchLimit())
		// A call is in the order of Seqs, which a redrive can break in a lane.
		if l.taken > 0 && (!hasRoom || !b.mayStart(item) || item.Seq < l.items[l.taken-1].Seq) {
			break
		}
		b.count(item, -1)
		call.items = append(call.items, item)
		l.taken++
		size = min(size, item.batchLimit())
	}
	l.call = call
	b.schedule(l)
	return size
}

// probe returns the lane to try in an outage. A fresh probe is the newest lane that has not failed, which is
// the least likely to be at fault itself. The other kind has failed, and has been ready for longest.
// If no lane is of the wanted kind, probe returns a lane of the other kind.
func (p *pool) probe(wantsFresh bool) *lane {
	return slices.MaxFunc(p.ready, func(x, y *lane) int {
		a, b := x.items[0], y.items[0]
		isFresh := a.Error == ""
		switch {
		case isFresh != (b.Error == "") && isFresh == wantsFresh:
			return 1
		case isFresh != (b.Error == ""):
			return -1
		case isFresh:
			return cmp.Compare(a.Seq, b.Seq)
		}
		return b.arrived.Compare(a.arrived)
	})
}

// Ending says how a call's messages have been settled.
type Ending uint8

// The endings.
const (
	// Handled means that the handler has succeeded, and Committed that its transaction has acknowledged them too.
	Handled Ending = iota
	Committed
	// Erased means that there was nothing left to handle.
	Erased
)

// Finish takes the call's messages off the board.
func (b *Board) Finish(call *Call, ending Ending) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if ending != Erased && b.outage.NoteSuccess() {
		b.wakeAll()
	}
	for _, item := range call.items {
		b.settle(item, ending != Committed)
		b.release(item, true)
		item.Record = contract.Record{} // its neighbours in memory may stay for long
	}
	b.end(call)
}

// settle notes that an item is done.
func (b *Board) settle(item *Item, needsAck bool) {
	if item.isHeld {
		b.write(item, gone)
	} else {
		b.close(item, needsAck)
	}
}

// close takes an item out of the open ones.
func (b *Board) close(item *Item, needsAck bool) {
	if needsAck && item.earlier != nil { // otherwise the position moves past it
		b.pending.Passed = append(b.pending.Passed, item.Seq)
	}
	b.open.remove(item)
}

// release takes one of a call's items from the call, and also from its lane if the item is leaving.
// Items that leave are the lane's first, and items that stay are the last that the lane has given to the call.
func (b *Board) release(item *Item, isLeaving bool) {
	l := b.lanes[item.Lane]
	l.taken--
	if isLeaving {
		l.pop()
	} else {
		b.count(item, 1)
	}
	if l.taken == 0 {
		l.call = nil
		b.schedule(l)
	}
}

func (b *Board) end(call *Call) {
	delete(b.calls, call)
	clear(call.items)
	clear(call.Taken)
	call.items = call.items[:0]
	b.Changed.Raise()
}

// suspectShares is into how many batches a failed batch is cut, to find the message at fault.
const suspectShares = 8

// Return gives the call's messages back, untried. Suspects are then handled in smaller batches.
func (b *Board) Return(call *Call, areSuspects bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for i, item := range call.items {
		switch {
		case call.isAbandoned:
			item.suspects = 1
		case areSuspects:
			item.suspects = max(1, len(call.items)/suspectShares)
		}
		item.WasLost = item.WasLost || call.Taken[i].WasLost
	}
	b.keep(call, func(*Item) bool { return false })
	b.end(call)
}

// Drop is for a call of which nobody knows whether it has succeeded. Its lanes stand still until [Board.Reset].
func (b *Board) Drop(call *Call) {
	b.mu.Lock()
	defer b.mu.Unlock()
	inDoubt := &Call{Cancel: func() {}, items: slices.Clone(call.items)}
	for _, item := range inDoubt.items {
		b.lanes[item.Lane].call = inDoubt
	}
	b.inDoubt = append(b.inDoubt, inDoubt)
	b.end(call)
}

// Shorten gives back all but the call's first n messages.
func (b *Board) Shorten(call *Call, n int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	last := call.Taken[n-1].Seq
	call.Taken = call.Taken[:n]
	b.keep(call, func(item *Item) bool { return item.Seq <= last })
}

// keep gives back the call's items that fail the test.
func (b *Board) keep(call *Call, test func(*Item) bool) {
	call.items = slices.DeleteFunc(call.items, func(item *Item) bool {
		if test(item) {
			return false
		}
		l := b.lanes[item.Lane]
		b.release(item, false)
		if call.generation != b.generation && l.taken == 0 { // the lane may be another member's by now
			b.setAside(l, leasedItems)
		}
		return true
	})
}

// Reach says that a transaction which several messages share has come to the message with this
// Seq, or with 0 to its commit. It reports false if the transaction has been abandoned.
func (b *Board) Reach(call *Call, seq int64) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if call.isAbandoned {
		return false
	}
	call.current = nil
	bySeq := func(item *Item, seq int64) int { return cmp.Compare(item.Seq, seq) }
	if i, found := slices.BinarySearchFunc(call.items, seq, bySeq); found {
		call.current = b.lanes[call.items[i].Lane]
	}
	return true
}

// abandon frees the other keys of a shared transaction in which one message is slow.
func (b *Board) abandon(call *Call) {
	slow := call.current.id
	if !slices.ContainsFunc(call.items, func(item *Item) bool { return item.Lane != slow }) {
		return
	}
	call.isAbandoned, call.current = true, nil
	call.Cancel()
	b.keep(call, func(item *Item) bool { return item.Lane == slow })
}

// disown cancels a call, and lets its lanes go on without its messages.
func (b *Board) disown(call *Call) {
	call.isAbandoned, call.current = true, nil
	call.Cancel()
	for _, item := range call.items {
		b.release(item, true)
	}
	call.items = nil
}

// Counts reports whether the failure of a call's one message is that message's, and not an outage.
func (b *Board) Counts(call *Call) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(call.items) == 1 && b.outage.NoteFailure(call.items[0].Lane, call.items[0].Tries)
}

// Disposition is what becomes of a message that has failed.
type Disposition struct {
	Past
	IsDead bool
	Pause  time.Duration
}

// Fail sets aside the call's one message.
func (b *Board) Fail(call *Call, disposition Disposition) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, item := range call.items {
		item.Past = disposition.Past
		if disposition.IsDead {
			b.write(item, contract.Dead)
		} else {
			b.write(item, contract.Due).DueAt = time.Now().Add(disposition.Pause)
		}
		l := b.lanes[item.Lane]
		b.release(item, true)
		b.setAside(l, leasedItems)
	}
	b.end(call)
}

// Pull takes up to n messages of about maxBytes together, oldest first. They stay open until
// [Board.Acknowledge]. The generation changes whenever the board forgets what has been pulled.
func (b *Board) Pull(n, maxBytes int) (items []*Item, generation int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for p := b.pools[0]; b.isRunning && len(p.ready) > 0 && len(items) < n && maxBytes > 0; {
		l := p.ready[0]
		item := l.pop()
		items = append(items, item)
		maxBytes -= item.weight()
		b.count(item, -1)
		b.schedule(l)
	}
	return items, b.generation
}

// Acknowledge settles items that have been pulled, unless the board has forgotten them.
func (b *Board) Acknowledge(generation int, items []*Item) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if generation != b.generation || !b.isRunning {
		return false
	}
	for _, item := range items {
		b.settle(item, true)
	}
	b.Changed.Raise()
	return true
}
