// Package board holds, in memory, the messages that one member of a consumer has in hand,
// and decides which are handled next. It does no input or output.
//
// Messages with the same key form a lane, and are handled in order. A message is open from
// its reading until it is done or set aside in the database, and the member's position is
// just before the first open one. So whatever would hold that position back for long is set
// aside: a message that has failed, a call that is slow, and what waits behind either.
package board

import (
	"container/heap"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/kfka-go/eventlog/internal/base/retry"
	"github.com/kfka-go/eventlog/internal/base/wake"
	"github.com/kfka-go/eventlog/store/contract"
)

// WindowBytes is how far reading may run ahead of the handlers.
const WindowBytes = 8 << 20

// Above nearlyFullBytes the window counts as nearly full, and a reader that waits is not woken.
const nearlyFullBytes = WindowBytes * 3 / 4

// Config is fixed for a board's life.
type Config struct {
	Workers int
	// Pinned keeps each lane on one worker.
	Pinned bool
	// OneLane says that all messages have the same key, so that setting more aside would help no other key.
	OneLane bool
	// Remote says that the messages go to workers in other programs.
	Remote  bool
	Backoff retry.Backoff
}

// Board is safe for concurrent use.
type Board struct {
	cfg Config
	// Changed is raised when there may be something to store, and hasRoom when the window has room.
	Changed, hasRoom wake.Signal

	mu    sync.Mutex
	now   time.Time // as of the last arrival or review, which is exact enough
	pools []*pool
	lanes map[int64]*lane
	// waiting has the lanes that have deliveries in the database. Their open messages must wait.
	waiting map[int64]bool
	calls   map[*Call]bool
	inDoubt []*Call // the calls of which nobody knows whether they have succeeded
	open    openList
	through contract.Position // every message up to here has been added
	// The bytes of the open messages and of the leased ones, without those that are being handled.
	openBytes, leasedBytes int

	generation int  // rises whenever the board forgets what it has read
	isRunning  bool // calls may start
	isClosed   bool
	ended      error // why nothing more will be added
	outage     Outage
	pending    *Changes
	unwritten  int // the bytes of the messages in changes that have yet to be stored
	reviewed   time.Time

	// These fields are for remote workers.
	lent              map[int64]*Item // by Seq
	isLending         bool
	drained           time.Time // when the board began to lend, or deliveries last kept the workers busy
	waitingAfterSweep int       // how many lanes still had deliveries when the database was last asked about all lanes
}

// New returns an empty board, on which no call starts before [Board.Start].
func New(cfg Config) *Board {
	b := &Board{
		cfg: cfg, Changed: wake.New(), hasRoom: wake.New(), outage: Outage{Backoff: cfg.Backoff},
		lanes: map[int64]*lane{}, waiting: map[int64]bool{}, calls: map[*Call]bool{}, lent: map[int64]*Item{},
		pending: newChanges(),
	}
	pools := 1
	if cfg.Pinned {
		pools = max(1, cfg.Workers)
	}
	for range pools {
		b.pools = append(b.pools, &pool{hasWork: sync.NewCond(&b.mu)})
	}
	return b
}

// Start lets calls begin. waiting are the lanes that have deliveries in the database.
func (b *Board) Start(waiting []int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, id := range waiting {
		b.waiting[id] = true
	}
	b.isRunning = true
	b.wakeAll()
}

// Add waits until the window has room, and adds what has been read up to through.
func (b *Board) Add(ctx context.Context, items []Item, through contract.Position) error {
	for !b.tryAdd(items, through) {
		b.Changed.Raise() // a review may make room
		select {
		case <-b.hasRoom:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

func (b *Board) tryAdd(items []Item, through contract.Position) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(items) > 0 && b.isFull() {
		return false
	}
	b.now = time.Now()
	for i := range items {
		item := &items[i]
		item.arrived = b.now
		b.open.pushBack(item)
		b.count(item, 1)
		l := b.laneOf(item)
		l.items = append(l.items, item)
		b.schedule(l)
	}
	if len(items) > 0 || through != b.through {
		b.Changed.Raise()
	}
	b.through = through
	return true
}

func (b *Board) isFull() bool { return b.openBytes+b.unwritten >= WindowBytes }

// isNearlyFull is false while messages that have been set aside have yet to be stored, since storing them makes room.
func (b *Board) isNearlyFull() bool { return b.openBytes >= nearlyFullBytes && b.unwritten == 0 }

// count adds an item to the bytes that wait in memory if sign is 1, and takes it out if sign is -1.
func (b *Board) count(item *Item, sign int) {
	if item.wasLeased {
		b.leasedBytes += sign * item.weight()
		return
	}
	b.openBytes += sign * item.weight()
	if sign < 0 && b.openBytes+b.unwritten < nearlyFullBytes {
		b.hasRoom.Raise()
	}
}

func (b *Board) laneOf(item *Item) *lane {
	l := b.lanes[item.Lane]
	if l == nil {
		l = &lane{id: item.Lane, pool: b.pools[item.Spread%int64(len(b.pools))], place: notReady}
		b.lanes[item.Lane] = l
	}
	return l
}

// mayStart reports whether nothing in the database must come before the item.
func (b *Board) mayStart(item *Item) bool {
	return item.isHeld || len(b.waiting) == 0 || !b.waiting[item.Lane]
}

// schedule follows every change to a lane. It keeps the lane among the ready ones exactly if it is ready.
func (b *Board) schedule(l *lane) {
	isReady := l.call == nil && len(l.items) > 0 && l.items[0].loan == nil && b.mayStart(l.items[0])
	switch {
	case isReady && l.place == notReady:
		l.first = l.items[0].Seq
		heap.Push(l.pool, l)
		if l.pool.idle > 0 {
			l.pool.hasWork.Signal()
		}
	case isReady && l.first != l.items[0].Seq:
		l.first = l.items[0].Seq
		heap.Fix(l.pool, l.place)
	case !isReady && l.place != notReady:
		heap.Remove(l.pool, l.place)
	}
	if l.call == nil && len(l.items) == 0 {
		delete(b.lanes, l.id)
	}
}

func (b *Board) wakeAll() {
	for _, p := range b.pools {
		p.hasWork.Broadcast()
	}
}

// End says why nothing more will be added.
func (b *Board) End(err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.ended = err
	b.Changed.Raise()
}

// Exhausted returns the error of [Board.End], once all that was added before has been taken and handled.
func (b *Board) Exhausted() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.openBytes > 0 || len(b.calls) > 0 {
		return nil
	}
	return b.ended
}

// Load says what a board has in hand.
type Load struct {
	Calls int
	// HasMessages also counts the messages that wait in memory, and HasOpen only the messages that are not in the database.
	HasMessages, HasOpen bool
	// IsStalled says that each worker has been in its call for longer than was asked.
	IsStalled bool
}

// Load returns what the board has in hand.
func (b *Board) Load(stalledAfter time.Duration) Load {
	b.mu.Lock()
	defer b.mu.Unlock()
	load := Load{Calls: len(b.calls), HasMessages: len(b.lanes) > 0, HasOpen: b.openBytes > 0}
	load.IsStalled = load.Calls > 0 && load.Calls == b.cfg.Workers
	for call := range b.calls {
		if !load.IsStalled {
			break
		}
		load.IsStalled = time.Since(call.started) > stalledAfter
	}
	return load
}

// Suspend lets no further call begin.
func (b *Board) Suspend() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.isRunning = false
}

// HoldRunning sets aside the messages that are being handled, so that no other member takes their keys.
func (b *Board) HoldRunning() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, call := range slices.AppendSeq(slices.Clone(b.inDoubt), maps.Keys(b.calls)) {
		b.hold(call)
	}
	for _, item := range b.lent {
		b.setFirstAside(b.lanes[item.Lane])
	}
}

// Forget drops all that has been read and is not being handled. It follows
// [Board.Suspend], [Board.HoldRunning] and the storing of the changes.
func (b *Board) Forget() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.forget()
}

func (b *Board) forget() {
	clear(b.waiting)
	clear(b.lent)
	for _, l := range b.lanes {
		l.items = l.items[:l.taken]
		b.schedule(l)
	}
	b.generation++
	b.open = openList{}
	b.through, b.ended = contract.Position{}, nil
	b.openBytes, b.leasedBytes = 0, 0
}

// Reset is for a member that the database no longer knows. It cancels the calls, whose
// outcomes will be ignored, and drops everything.
func (b *Board) Reset() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.isRunning = false
	for _, call := range slices.AppendSeq(b.inDoubt, maps.Keys(b.calls)) {
		b.disown(call)
	}
	b.inDoubt = nil
	b.forget()
	b.pending, b.unwritten = newChanges(), 0
}

// Interrupt cancels the calls.
func (b *Board) Interrupt() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for call := range b.calls {
		call.Cancel()
	}
}

// Close makes [Board.Take] return false.
func (b *Board) Close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.isClosed = true
	b.wakeAll()
}
