package read

import (
	"cmp"
	"slices"
	"sync"

	"github.com/kfka-go/eventlog/predicate"
	"github.com/kfka-go/eventlog/store/contract"
)

const (
	recentBytes = 16 << 20
	// One look at the buffer ends at any of these limits, which bounds what a
	// blocked listener holds and how long the tail waits for the lock.
	lookRecords = 4096
	lookMatches = 256
	lookBytes   = 1 << 20
)

// recent is the newest messages, shared by all subscriptions. A subscription that falls
// behind the buffer reads from the store until it has caught up.
type recent struct {
	mu     sync.RWMutex
	covers span // recs has every record of this span
	recs   []contract.Record
	bytes  int
}

// add takes the records of a span that begins where the last one ended, unless the buffer is clear.
func (b *recent) add(sp span, recs []contract.Record) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.covers.through != sp.after {
		b.covers.after = sp.after
	}
	b.covers.through = sp.through
	if len(b.recs)+len(recs) > cap(b.recs) { // append alone would copy the whole buffer far more often
		b.recs = slices.Grow(b.recs, len(b.recs)+len(recs))
	}
	for i := range recs {
		b.recs = append(b.recs, recs[i])
		b.bytes += contract.Footprint(recs[i : i+1])
		for b.bytes > recentBytes && len(b.recs) > 1 {
			b.dropOldest()
		}
	}
}

func (b *recent) dropOldest() {
	b.covers.after = b.recs[0].Seq
	b.bytes -= contract.Footprint(b.recs[:1])
	b.recs[0] = contract.Record{}
	b.recs = b.recs[1:]
}

func (b *recent) clear() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.covers = span{}
	b.recs = nil
	b.bytes = 0
}

// matches returns the first matches in the span and the Seq up to which it
// looked, or false if the span does not begin in the buffer.
func (b *recent) matches(filter predicate.Predicate, sp span) (found []contract.Record, reached int64, ok bool) {
	b.mu.RLock()
	defer b.mu.RUnlock()
	through := min(sp.through, b.covers.through)
	if sp.after < b.covers.after || sp.after >= through {
		return nil, 0, false
	}
	size := 0
	first := b.indexAfter(sp.after)
	for i := first; i < len(b.recs) && b.recs[i].Seq <= through; i++ {
		r := &b.recs[i]
		if i-first == lookRecords || len(found) == lookMatches || size >= lookBytes {
			return found, b.recs[i-1].Seq, true
		}
		if r.Matches(filter) {
			found = append(found, *r)
			size += r.Size()
		}
	}
	return found, through, true
}

// indexAfter returns the place of the first record above seq. Most readers are near
// the end, with no hole between, so it tries that place before it searches.
func (b *recent) indexAfter(seq int64) int {
	guess := int64(len(b.recs)) - (b.covers.through - seq)
	if guess >= 0 && b.recs[guess].Seq == seq+1 {
		return int(guess)
	}
	i, _ := slices.BinarySearchFunc(b.recs, seq+1, func(r contract.Record, seq int64) int { return cmp.Compare(r.Seq, seq) })
	return i
}

// at returns the record with this Seq, if there is one, or false if the buffer cannot tell.
func (b *recent) at(seq int64) ([]contract.Record, bool) {
	found, _, ok := b.matches(predicate.All(), span{seq - 1, seq})
	return found, ok
}
