package postgres

import (
	"math"
	"sync"
	"time"
)

const (
	// An append notifies after a pause of the whole log. Listeners poll quickly while
	// messages flow, and NOTIFY takes a lock that the whole server shares.
	quietPause = 50 * time.Millisecond
	// After a longer pause, what a process knows of the log counts for nothing.
	longPause = time.Second
)

// traffic is what a store has learnt of the log from its own appends.
type traffic struct {
	mu         sync.Mutex
	began      time.Time     // when the store's last append began
	pause      time.Duration // between the beginnings of its last two appends
	last       int64         // its last Seq, or 0 if its last append has failed
	othersBusy bool          // other processes appended without a pause between its last two appends
}

// begin returns the Seq up to which the next append must doubt the counter, and whether it should notify.
func (t *traffic) begin() (seen int64, notify bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.pause = time.Since(t.began)
	t.began = time.Now()
	if t.last == 0 || t.pause > longPause {
		return math.MaxInt64, t.pause > quietPause
	}
	return t.last, t.pause > quietPause && !t.othersBusy
}

// end takes the append's first Seq, or 0 if it has failed.
func (t *traffic) end(first int64, count int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if first == 0 {
		t.last = 0
		return
	}
	between := first - t.last - 1
	t.othersBusy = t.last > 0 && between > 1+int64(t.pause/quietPause)
	t.last = first + int64(count) - 1
}
