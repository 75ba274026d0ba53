// Package settle finds out how far a log is final, where commits overlap.
//
// An append draws its numbers before it commits, so a reader can see 11 while 10 is
// missing. Either 10 is still in flight, or its append has failed and left a hole.
//
// While no number is missing, the rows themselves prove that they are settled. Most gaps
// close within a commit. A gap that stays takes a barrier, which waits for every append in
// flight: a number that is missing afterwards is missing for good. No timeout could
// promise that. The result is stored as the settled mark, so that one hole costs one
// barrier, and a process that may only read can pass it too.
package settle

import (
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kfka-go/eventlog/internal/base/retry"
	"github.com/kfka-go/eventlog/internal/base/wake"
	"github.com/kfka-go/eventlog/store/contract"
)

const (
	// The mark is stored once it has been behind for markInterval, or is behind by
	// markDistance. Every read that begins must count the rows above it.
	markInterval = 900 * time.Millisecond
	markDistance = 20_000
	// routineDelay lets the commits below a mark finish, so that storing it needs no
	// barrier. With as much again at random, one process of many comes first.
	routineDelay = 100 * time.Millisecond
	// finishTime is how long a closing Manager tries to store the mark.
	finishTime = time.Second
)

// After a barrier that has given up, the log is left to its writers for several times as long.
const (
	restFactor  = 4
	longestRest = 5 * time.Second
)

var failureBackoff = retry.Backoff{Min: 200 * time.Millisecond, Max: 2 * time.Second}

// Settler keeps a log's settled mark near its end. It is safe for concurrent use.
type Settler struct {
	store   contract.Store
	ability contract.Settler // nil if the store settles each commit at once
	logger  *slog.Logger

	mayWrite atomic.Bool
	patience patience
	failure  atomic.Pointer[error] // why the last try to store the mark failed, if it did

	wake   wake.Signal
	urgent wake.Signal

	mu       sync.Mutex
	stored   int64 // the stored mark, as last seen
	appended int64 // the last Seq that this process has appended
	wanted   int64 // the mark to store soon
	needed   int64 // the mark to store at once
	behind   lag
}

// lag is a moment at which the stored mark was behind the log's last Seq.
type lag struct {
	stored, last int64
	at           time.Time
}

// New returns a Settler. A read-only Settler leaves the mark to other processes, until it appends.
func New(store contract.Store, readOnly bool, logger *slog.Logger) *Settler {
	s := &Settler{store: store, ability: store.Abilities().Settler, logger: logger, wake: wake.New(), urgent: wake.New()}
	s.mayWrite.Store(!readOnly)
	return s
}

// Observe takes the result of a poll. A mark that stays behind gets stored, by
// whichever process notices first; the others then see that it has moved.
func (s *Settler) Observe(st contract.State) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stored = st.Settled.Seq
	switch {
	case st.Settled.Seq == st.Last || st.Replica:
		s.behind = lag{}
	case s.behind.last == 0 || s.behind.stored != st.Settled.Seq:
		s.behind = lag{stored: st.Settled.Seq, last: st.Last, at: time.Now()}
	case time.Since(s.behind.at) >= markInterval:
		s.want(st.Last)
	}
}

// Appended takes the last Seq of a local commit. After a failed commit there may be a
// hole below that Seq, and this process is the first to know.
func (s *Settler) Appended(last int64, afterFailure bool) {
	s.mayWrite.Store(true)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.appended = last
	if afterFailure {
		s.need(last)
	} else if last-s.stored > markDistance {
		s.want(last)
	}
}

// Stalled says that a number below through has been missing since the given time.
func (s *Settler) Stalled(since time.Time, through int64) {
	if time.Since(since) < s.patience.draw() {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.need(through)
}

// want asks for a mark soon. The caller holds mu.
func (s *Settler) want(through int64) {
	s.wanted = max(s.wanted, through)
	s.wake.Raise()
}

// need asks for a mark at once. The caller holds mu.
func (s *Settler) need(through int64) {
	s.needed = max(s.needed, through)
	s.urgent.Raise()
}
