package read

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/kfka-go/eventlog/store/contract"
)

// Messages wait in memory between their reading and their delivery, for as long as a handler
// takes. So each delivery first looks at the log's count of erasures. Only if the count has changed
// since the messages were read is the store asked which of them are gone. Messages that
// compaction has taken count too, since an erasure could no longer find them.

const (
	// trustFor is how long a count of erasures is taken to be current. Polls and pages
	// renew the count well before that, so only a reader that has paused must ask for it.
	trustFor = 500 * time.Millisecond
	// erasureDeadline is how soon after an erasure no process delivers the message. The time
	// that a query for the count has taken comes out of it, down to shortestTrust.
	erasureDeadline = time.Second
	shortestTrust   = trustFor / 10
)

// erasures is what a state of the log has said about erased messages.
type erasures struct {
	count, last int64
	compacting  int64     // as in the horizon
	asked       time.Time // when the query for that state began
}

// erasureWatch keeps what the newest state has said about erasures.
type erasureWatch struct {
	trusted atomic.Pointer[erasures] // nil once it is too old
	asking  *semaphore.Weighted

	mu     sync.Mutex
	newest erasures
	expiry *time.Timer
}

// Observe takes a state of the log whose query began at the time asked.
func (r *Reader) Observe(st contract.State, asked time.Time) { r.erasures.observe(st, asked) }

func (w *erasureWatch) observe(st contract.State, asked time.Time) erasures {
	w.mu.Lock()
	defer w.mu.Unlock()
	if asked.Before(w.newest.asked) {
		return w.newest
	}
	w.newest = erasures{count: st.Horizon.Erasures, last: st.Horizon.LastErased, compacting: st.Horizon.Compacting, asked: asked}
	if w.expiry == nil {
		w.expiry = time.AfterFunc(trustFor, func() { w.trusted.Store(nil) })
	}
	timeLeft := erasureDeadline - time.Since(asked)
	w.expiry.Reset(max(shortestTrust, min(trustFor, timeLeft)))
	w.trusted.Store(new(w.newest))
	return w.newest
}

func (w *erasureWatch) last() erasures {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.newest
}

func (r *Reader) presentErasures(ctx context.Context) (erasures, error) {
	w := r.erasures
	if known := w.trusted.Load(); known != nil {
		return *known, nil
	}
	if err := w.asking.Acquire(ctx, 1); err != nil {
		return erasures{}, err
	}
	defer w.asking.Release(1)
	if known := w.trusted.Load(); known != nil { // another reader has asked meanwhile
		return *known, nil
	}
	asked := time.Now()
	st, err := r.cfg.Store.State(ctx)
	if err != nil {
		return erasures{}, err
	}
	return w.observe(st, asked), nil
}

// Screen knows which of some messages in memory have been erased. One goroutine at a time may use it.
type Screen struct {
	r *Reader // nil if nothing can be erased
	// count is the number of erasures that the screen has taken into account, or unknownCount.
	count  int64
	erased []int64 // in order
	// ofCopies leaves alone what has only been compacted, since an erasure finds copies by themselves.
	ofCopies bool
}

const unknownCount = -1

// NewScreen returns a Screen for messages that are read after this call.
func (r *Reader) NewScreen() Screen {
	if r.remover == nil {
		return Screen{}
	}
	return Screen{r: r, count: r.erasures.last().count}
}

// ScreenOfUnknownAge returns a Screen for messages that may have been read at any time.
func (r *Reader) ScreenOfUnknownAge() Screen {
	if r.remover == nil {
		return Screen{}
	}
	return Screen{r: r, count: unknownCount}
}

// ScreenOfCopies is [Reader.ScreenOfUnknownAge] for messages of which the database has copies.
func (r *Reader) ScreenOfCopies() Screen {
	s := r.ScreenOfUnknownAge()
	s.ofCopies = true
	return s
}

// IsCurrent reports whether Refresh has nothing to do. It costs next to nothing.
func (s *Screen) IsCurrent() bool {
	if s.r == nil {
		return true
	}
	known := s.r.erasures.trusted.Load()
	return known != nil && (known.count == s.count || known.count == 0)
}

// Refresh finds out which of n messages have been erased. seqAt returns their Seqs, which rise.
func (s *Screen) Refresh(ctx context.Context, n int, seqAt func(i int) int64) error {
	if s.IsCurrent() {
		return nil
	}
	present, err := s.r.presentErasures(ctx)
	if err != nil || present.count == s.count {
		return err
	}
	var suspects []int64
	var removed map[int64]contract.Cause
	for i := 0; i < n && seqAt(i) <= present.last; i++ {
		suspects = append(suspects, seqAt(i))
	}
	if len(suspects) > 0 {
		removed, err = limited(ctx, s.r, func(ctx context.Context) (map[int64]contract.Cause, error) {
			return s.r.remover.Causes(ctx, suspects)
		})
	}
	if err != nil {
		return err
	}
	maps.DeleteFunc(removed, func(_ int64, cause contract.Cause) bool { return s.ofCopies && cause != contract.Erased })
	s.count, s.erased = present.count, slices.Sorted(maps.Keys(removed))
	return nil
}

// Hides reports whether the last Refresh has found the message erased.
func (s *Screen) Hides(seq int64) bool {
	_, erased := slices.BinarySearch(s.erased, seq)
	return erased
}

// Batch is a run of matches, oldest first.
type Batch struct {
	Records []contract.Record
	Shared  bool // other subscriptions hold the same payloads
	Screen  Screen
}

// Rescreen brings the screen up to date for the records from i on.
func (b *Batch) Rescreen(ctx context.Context, i int) error {
	rest := b.Records[i:]
	return b.Screen.Refresh(ctx, len(rest), func(i int) int64 { return rest[i].Seq })
}

// dropErased leaves out what has been erased by now.
func (b *Batch) dropErased(ctx context.Context) error {
	if len(b.Records) == 0 {
		return nil
	}
	if err := b.Rescreen(ctx, 0); err != nil || len(b.Screen.erased) == 0 {
		return err
	}
	b.Records = slices.DeleteFunc(b.Records, func(r contract.Record) bool { return b.Screen.Hides(r.Seq) })
	return nil
}
