// Package settle finds out how far a log is final, where commits overlap.
//
// An append draws its numbers before it commits, so a reader can see 11 while 10 is
// missing. Either 10 is still in flight, or its append has failed and left a hole.
//
// While no number is missing, the rows themselves prove that they are settled. Most gaps
// close within a commit. One that stays takes a barrier, which waits for every append in
// flight: a number that is missing afterwards is missing for good. No timeout could
// promise that. The result is stored as the settled mark, so that one hole costs one
// barrier, and a process that may only read can pass it too.
package settle

import (
	"context"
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
	// routineDelay lets the commits below a mark finish, so that storing it needs no barrier.
	routineDelay = 100 * time.Millisecond
	// finishTime is how long a closing Manager tries to store the mark.
	finishTime = time.Second
)

// failureBackoff leaves the log to its writers between barriers that have given up.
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
	mark, last int64
	at         time.Time
}

// New returns a Settler. One that is read-only leaves the mark to others, until it appends.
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
	case s.behind.last == 0 || s.behind.mark != st.Settled.Seq:
		s.behind = lag{mark: st.Settled.Seq, last: st.Last, at: time.Now()}
	case time.Since(s.behind.at) >= markInterval:
		s.want(st.Last)
	}
}

// Appended takes the last Seq of a local commit. After a failed one there may be a
// hole below it, and this process is the first to know.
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

// Stalled says that a number below through has been missing since that time.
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

// take empties a request.
func (s *Settler) take(request *int64) int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	through := *request
	*request = 0
	return through
}

// Run stores the marks that are asked for, until ctx ends. It repeats none that
// fails, because whoever needs it asks again.
func (s *Settler) Run(ctx context.Context) {
	var warner retry.Warner
	var routine <-chan time.Time // nil unless a mark waits for its delay
	var delayed int64
	for failures := 0; s.ability != nil; {
		var err error
		select {
		case <-ctx.Done():
			return
		case <-s.urgent:
			err = s.passGap(ctx, s.take(&s.needed))
		case <-s.wake:
			if routine == nil {
				delayed = s.take(&s.wanted)
				routine = time.After(routineDelay)
			}
			continue
		case <-routine:
			routine = nil
			s.take(&s.wanted)
			err = s.settle(ctx, delayed)
		}
		if err == nil || ctx.Err() != nil {
			failures = 0
			s.failure.Store(nil)
			continue
		}
		s.failure.Store(&err)
		warner.Warn(s.logger, "cannot store how far the log is settled", err)
		_ = failureBackoff.Wait(ctx, failures) // the select sees the end
		failures++
	}
}

// passGap also learns whether the gap was worth a barrier.
func (s *Settler) passGap(ctx context.Context, through int64) error {
	if !s.mayWrite.Load() {
		return nil
	}
	before, err := s.store.State(ctx)
	if err != nil || before.Replica || before.Settled.Seq >= through {
		return err
	}
	if err := s.settle(ctx, through); err != nil {
		return err
	}
	after, err := s.store.State(ctx)
	if err == nil {
		s.patience.learn(holes(after.Settled) > holes(before.Settled))
	}
	return err
}

func holes(m contract.Mark) int64 { return m.Seq - m.Count }

func (s *Settler) settle(ctx context.Context, through int64) error {
	if through == 0 || !s.mayWrite.Load() {
		return nil
	}
	if err := s.ability.Settle(ctx, through); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stored = through
	return nil
}

// Finish stores a mark above all that this process has appended, since no other
// that may write need be running. If that fails, the next one does it.
func (s *Settler) Finish(ctx context.Context) {
	s.mu.Lock()
	appended, stored := s.appended, s.stored
	s.mu.Unlock()
	if s.ability == nil || appended <= stored {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, finishTime)
	defer cancel()
	_ = s.settle(ctx, appended)
}
