package write

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/kfka-go/eventlog/internal/base/retry"
	"github.com/kfka-go/eventlog/internal/base/wake"
	"github.com/kfka-go/eventlog/internal/base/watermark"
	"github.com/kfka-go/eventlog/internal/core/outage"
	"github.com/kfka-go/eventlog/store/contract"
)

const (
	// Under load the sequencer rests after a move, for some multiple of its time.
	// Fewer and larger moves leave the database to the transactions.
	restFactor  = 4
	longestRest = 20 * time.Millisecond
)

// sequencer moves the messages of committed transactions into the log.
type sequencer struct {
	w      *Writer
	outbox contract.Outbox // nil if this Writer does not sequence
	wake   wake.Signal     // raised when staged records have been seen
	hurry  wake.Signal     // raised when somebody waits for them

	moves   watermark.Mark        // counts the moves that have ended
	moving  atomic.Int64          // the records of the move that is under way
	failure atomic.Pointer[error] // why the last move failed, if it did
}

func newSequencer(w *Writer) *sequencer {
	s := &sequencer{w: w, wake: wake.New(), hurry: wake.New()}
	if w.cfg.Sequences {
		s.outbox = w.cfg.Store.Abilities().Outbox
	}
	return s
}

// moveSize is how much a move has taken on.
type moveSize struct{ records, bytes int }

func (s *sequencer) run(ctx context.Context) {
	var trouble outage.Outage
	for s.outbox != nil {
		select {
		case <-ctx.Done():
			return
		case <-s.wake:
		}
		start := time.Now()
		size, err := s.move(ctx)
		s.failure.Store(nil)
		s.moves.Store(s.moves.Load() + 1)
		switch {
		case errors.Is(err, contract.ErrUnstaged):
			s.wake.Raise()
		case err != nil && ctx.Err() == nil:
			pause, _ := trouble.Note(s.w.cfg.Logger, "sequence staged messages", err)
			s.failure.Store(&err)
			_ = retry.Sleep(ctx, pause) // the next poll wakes it again
		case size.records >= moveRecords/2 || size.bytes >= groupBytes/2: // more may be waiting
			s.wake.Raise()
		default:
			trouble = outage.Outage{}
			if size.records > 1 {
				s.rest(min(restFactor*time.Since(start), longestRest))
			}
		}
	}
}

func (s *sequencer) rest(d time.Duration) {
	select {
	case <-s.hurry:
	case <-time.After(d):
	}
}

// move takes on the first staged transactions, each as one request.
func (s *sequencer) move(ctx context.Context) (size moveSize, err error) {
	transactions, err := s.outbox.Staged(ctx, moveRecords, groupBytes)
	if err != nil || len(transactions) == 0 {
		return size, err
	}
	var group []*request
	for _, recs := range transactions {
		req := waitingRequest(recs)
		group = append(group, req)
		size.records += len(recs)
		size.bytes += req.size
	}
	s.moving.Store(int64(size.records))
	defer s.moving.Store(0)
	return size, s.w.move(ctx, fromStaged, group, s.failure.Load() == nil)
}
