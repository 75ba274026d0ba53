// Package read is the read side of a Manager: scans of history, the tail that follows
// the end of the log, its buffer of recent records, and the index of subscriptions.
package read

import (
	"context"
	"log/slog"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/kfka-go/eventlog/internal/core/settle"
	"github.com/kfka-go/eventlog/store/contract"
)

// maxHistoryReads bounds the connections that readers of history take, however
// many of them arrive at once.
const maxHistoryReads = 4

// Config is what a Reader works with.
type Config struct {
	Store   contract.Store
	Settler *settle.Settler
	Logger  *slog.Logger
	// View returns the log without what has expired, settled past every commit that
	// finished before the call. Complete's state also has the messages of committed transactions.
	View, Complete func(context.Context) (contract.State, error)
	// Polled is given each state that a poll sees. If it is nil, the log is polled only
	// while there are subscriptions.
	Polled func(contract.State)
	// Subscriptions end with Open, and all other reads with Serving.
	Open, Serving context.Context
}

// Reader is safe for concurrent use.
type Reader struct {
	cfg   Config
	tail  *tail
	reads *semaphore.Weighted

	remover   contract.Remover
	erasures  *erasureWatch
	snapshots snapshotCache

	mu      sync.Mutex // orders a new goroutine against the end of Run
	workers sync.WaitGroup
}

// New returns a Reader whose subscriptions work once [Reader.Run] does.
func New(cfg Config) *Reader {
	erasures := &erasureWatch{asking: semaphore.NewWeighted(1)}
	return &Reader{
		cfg: cfg, tail: newTail(cfg, erasures), reads: semaphore.NewWeighted(maxHistoryReads),
		remover: cfg.Store.Abilities().Remover, erasures: erasures,
	}
}

// Run follows the log until Config.Open ends, and then waits for the Reader's goroutines.
func (r *Reader) Run() {
	if notifier := r.cfg.Store.Abilities().Notifier; notifier != nil {
		r.start(func() { r.tail.watch(r.cfg.Open, notifier) })
	}
	r.tail.run(r.cfg.Open)
	r.Close()
	r.workers.Wait()
}

// Close ends every subscription, after Config.Open has ended.
func (r *Reader) Close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.tail.close()
}

// start runs work on a goroutine that Run waits for, unless it is too late for that.
func (r *Reader) start(work func()) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.cfg.Open.Err() != nil {
		return false
	}
	r.workers.Go(work)
	return true
}

// Backlog returns the number of subscriptions, and how many Seqs lie between the
// slowest one and its last match.
func (r *Reader) Backlog() (subscriptions int, lag int64) {
	r.tail.mu.Lock()
	defer r.tail.mu.Unlock()
	for sub := range r.tail.index.all {
		lag = max(lag, sub.lag())
	}
	return len(r.tail.index.all), lag
}

// Until calls work with a context that also ends with a stage of the Manager's life.
func Until[T any](ctx, stage context.Context, work func(context.Context) (T, error)) (T, error) {
	if stage.Err() != nil {
		var none T
		return none, contract.ErrClosed
	}
	inner, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(stage, cancel)()
	result, err := work(inner)
	switch {
	case err == nil:
	case ctx.Err() != nil:
		err = ctx.Err()
	case stage.Err() != nil:
		err = contract.ErrClosed
	}
	return result, err
}

// limited runs one query of a reader, when it is that reader's turn.
func limited[T any](ctx context.Context, r *Reader, query func(context.Context) (T, error)) (T, error) {
	if err := r.reads.Acquire(ctx, 1); err != nil {
		var none T
		return none, err
	}
	defer r.reads.Release(1)
	return query(ctx)
}
