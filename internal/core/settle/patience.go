package settle

import (
	"math/rand/v2"
	"sync/atomic"
	"time"
)

const (
	leastPatience = 8 * time.Millisecond
	mostDoublings = 7
)

// patience is how long a gap may stay before it gets a barrier. That must be longer
// than a commit, whose time nobody knows beforehand. It decides only when to ask,
// never whether a number is skipped.
type patience struct{ doublings atomic.Int64 }

// draw adds jitter, so that the processes that wait at one hole do not all ask together.
func (p *patience) draw() time.Duration {
	d := leastPatience << p.doublings.Load()
	return d + rand.N(d)
}

// learn halves the patience after a real hole, and doubles it after a gap that has
// closed by itself. One goroutine calls it.
func (p *patience) learn(wasHole bool) {
	if wasHole {
		p.doublings.Store(max(p.doublings.Load()-1, 0))
	} else {
		p.doublings.Store(min(p.doublings.Load()+1, mostDoublings))
	}
}
