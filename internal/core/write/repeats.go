package write

import (
	"hash/maphash"
	"math/bits"
	"sync"
)

const (
	// watchedGroups is for how many groups all IDs are looked up first, after a repeat that was not predicted.
	watchedGroups = 256
	// A filter of 1 MiB takes this many IDs, and then mistakes about one new ID in 1,000 for a repeat.
	filterWords = 1 << 17
	filterIDs   = 400_000
	bitsPerID   = 5
	bitsPerWord = 64
)

// repeatWatch predicts repeated IDs. A commit that fails on a repeat leaves a hole, which holds
// up every reader, and looking every ID up first would double the number of queries.
//
// It remembers the given IDs that this Writer has tried, in two Bloom filters that take
// turns. Being wrong either way costs only time.
type repeatWatch struct {
	mu              sync.Mutex
	current, former []uint64
	count           int // of the IDs in current
	seed            maphash.Seed
	groupsLeft      int
}

// predicts takes note of the group's IDs, and reports whether they should be looked up first.
func (w *repeatWatch) predicts(group []*request) (lookUp bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	anyGiven := false
	for _, req := range group {
		if req.unique {
			continue
		}
		anyGiven = true
		for i := range req.recs {
			if w.add(req.recs[i].ID) {
				req.predicted = true
			}
		}
		lookUp = lookUp || req.predicted
	}
	if anyGiven && w.groupsLeft > 0 {
		w.groupsLeft--
		return true
	}
	return lookUp
}

// add reports whether the ID may have been added before.
func (w *repeatWatch) add(id string) bool {
	if w.current == nil {
		w.seed = maphash.MakeSeed()
	}
	if w.current == nil || w.count == filterIDs {
		w.former, w.current = w.current, make([]uint64, filterWords)
		w.count = 0
	}
	// The hash picks one word, and then some bits in it.
	hash := maphash.String(w.seed, id)
	word := hash % filterWords
	hash /= filterWords
	var mask uint64
	for range bitsPerID {
		mask |= bits.RotateLeft64(1, int(hash))
		hash /= bitsPerWord
	}
	inCurrent := w.current[word]&mask == mask
	inFormer := w.former != nil && w.former[word]&mask == mask
	w.current[word] |= mask
	w.count++
	return inCurrent || inFormer
}

// found takes a request that has a repeated ID. If that was not predicted, IDs
// come from elsewhere again, as when a client retries at another replica.
func (w *repeatWatch) found(req *request) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !req.predicted && !req.maybeCommitted {
		w.groupsLeft = watchedGroups
	}
}
