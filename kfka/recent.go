package kfka

import (
	"slices"
	"sync"

	"github.com/kfka-go/eventlog/predicate"
)

const (
	recentBytes = 16 << 20
	// One look at the buffer ends at any of these limits, which bounds what a
	// blocked listener holds and how long the tail waits for the lock.
	lookRecords = 4096
	lookMatches = 256
	lookBytes   = 1 << 20
)

// recent is the newest messages, with consecutive Seqs, shared by all
// subscriptions. One that falls out of it reads from the store until it is back.
type recent struct {
	mu    sync.RWMutex
	recs  []Record
	bytes int
}

func (b *recent) add(recs []Record) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.recs)+len(recs) > cap(b.recs) { // append alone would copy the whole buffer far more often
		b.recs = slices.Grow(b.recs, len(b.recs)+len(recs))
	}
	for i := range recs {
		b.recs = append(b.recs, recs[i])
		b.bytes += footprint(recs[i : i+1])
		for b.bytes > recentBytes && len(b.recs) > 1 {
			b.bytes -= footprint(b.recs[:1])
			b.recs[0], b.recs = Record{}, b.recs[1:]
		}
	}
}

func (b *recent) clear() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.recs, b.bytes = nil, 0
}

// matches returns the first matches in the span and the Seq up to which it
// looked, or false if the span does not begin in the buffer.
func (b *recent) matches(filter predicate.Predicate, sp span) (found []Record, reached int64, ok bool) {
	b.mu.RLock()
	defer b.mu.RUnlock()
	if len(b.recs) == 0 {
		return nil, 0, false
	}
	first := b.recs[0].Seq
	from, to := sp.after+1-first, min(sp.through+1-first, int64(len(b.recs)))
	if from < 0 || from >= to {
		return nil, 0, false
	}
	size := 0
	for i := from; i < min(to, from+lookRecords) && len(found) < lookMatches && size < lookBytes; i++ {
		r := &b.recs[i]
		if reached = r.Seq; r.Matches(filter) {
			found, size = append(found, *r), size+r.Size()
		}
	}
	return found, reached, true
}
