package board

import (
	"cmp"
	"context"
	"math"
	"sync"
	"time"

	"github.com/kfka-go/eventlog/store/contract"
)

// itemOverhead is roughly the memory that an item takes besides its record's Size.
const itemOverhead = 500

// Screen knows which of some items have been erased since they were read. The board only carries it.
type Screen interface {
	// Hides may have to ask the database.
	Hides(ctx context.Context, seq int64) (bool, error)
}

// Item is a message on a board.
type Item struct {
	contract.Record
	Lane, Spread int64
	OrderKey     string
	// Before is the position just before the message.
	Before contract.Position
	Screen Screen
	Past

	arrived   time.Time
	isHeld    bool  // it has a delivery that this member holds
	wasLeased bool  // it came from a delivery, and not from the log
	suspects  int   // unless 0, the most messages in its next batch, since its last batch has failed
	loan      *Loan // nil unless a remote worker has it
	// earlier and later link the open items.
	earlier, later *Item
}

// Past is what has happened to a message before.
type Past struct {
	Tries int
	Error string
	// WasLost says that the commit of a transaction with it alone has failed.
	WasLost bool
}

func (item *Item) weight() int { return item.Size() + itemOverhead }

// batchLimit returns the most messages of a batch that has this item, which may be at fault.
func (item *Item) batchLimit() int {
	if item.Error != "" {
		return 1
	}
	return cmp.Or(item.suspects, math.MaxInt)
}

// openList has the open items, in the order of their Seqs.
type openList struct{ first, last *Item }

func (o *openList) pushBack(item *Item) {
	item.earlier = o.last
	if o.last == nil {
		o.first = item
	} else {
		o.last.later = item
	}
	o.last = item
}

func (o *openList) remove(item *Item) {
	if item.earlier == nil {
		o.first = item.later
	} else {
		item.earlier.later = item.later
	}
	if item.later == nil {
		o.last = item.earlier
	} else {
		item.later.earlier = item.earlier
	}
	item.earlier, item.later = nil, nil
}

// lane has the items of one key, in the order in which they are handled.
type lane struct {
	id    int64
	items []*Item
	// call, unless it is nil, is handling items[:taken].
	call  *Call
	taken int
	asked time.Time // when the lane was last put into Changes.Blocked

	pool  *pool
	place int   // the lane's index in pool.ready, or notReady
	first int64 // the Seq by which the lane is sorted in pool.ready
}

// pop takes the first item out of the lane.
func (l *lane) pop() *Item {
	first := l.items[0]
	l.items[0] = nil
	l.items = l.items[1:]
	return first
}

const notReady = -1

// pool is workers with the lanes that are ready for them, as a heap with the oldest message on top.
type pool struct {
	ready   []*lane
	idle    int
	hasWork *sync.Cond
}

func (p *pool) Len() int { return len(p.ready) }

func (p *pool) Less(i, j int) bool { return p.ready[i].first < p.ready[j].first }

func (p *pool) Swap(i, j int) {
	p.ready[i], p.ready[j] = p.ready[j], p.ready[i]
	p.ready[i].place, p.ready[j].place = i, j
}

func (p *pool) Push(x any) {
	l := x.(*lane)
	l.place = len(p.ready)
	p.ready = append(p.ready, l)
}

func (p *pool) Pop() any {
	last := len(p.ready) - 1
	l := p.ready[last]
	l.place = notReady
	p.ready[last] = nil
	p.ready = p.ready[:last]
	return l
}
