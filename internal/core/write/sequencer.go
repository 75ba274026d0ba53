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
	moveRecords = 1000
	// Under load the sequencer rests after a move, for some multiple of its time.
	// Fewer and larger moves leave the database to the transactions.
	restFactor  = 4
	longestRest = 20 * time.Millisecond
)

// sequencer moves the messages of committed transactions into the log. Those of
// several processes may race: a move deletes the staged rows in the commit that
// appends them, so only one succeeds.
type sequencer struct {
	w      *Writer
	outbox contract.Outbox // nil if this Writer does not sequence
	wake   wake.Signal     // raised when staged records have been seen
	hurry  wake.Signal     // raised when somebody waits for them

	moves   watermark.Mark        // counts the moves that have ended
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
type moveSize struct{ transactions, records, bytes int }

func (s *sequencer) run(ctx context.Context) {
	var trouble outage.Outage
	limit := moveRecords
	for s.outbox != nil {
		select {
		case <-ctx.Done():
			return
		case <-s.wake:
		}
		start := time.Now()
		size, err := s.move(ctx, limit)
		s.failure.Store(nil)
		s.moves.Store(s.moves.Load() + 1)
		switch {
		case errors.Is(err, contract.ErrUnstaged):
			s.wake.Raise()
		case errors.Is(err, contract.ErrInvalidMessage) && size.transactions > 1:
			limit = max(1, min(limit, size.records)/2)
			s.wake.Raise()
		case err != nil && ctx.Err() == nil:
			pause, _ := trouble.Note(s.w.cfg.Logger, "sequence staged messages", err)
			s.failure.Store(&err)
			_ = retry.Sleep(ctx, pause) // the next poll wakes it again
		case size.records >= limit/2 || size.bytes >= groupBytes/2: // more may be waiting
			limit = moveRecords
			s.wake.Raise()
		default:
			trouble = outage.Outage{}
			limit = moveRecords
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
func (s *sequencer) move(ctx context.Context, limit int) (moveSize, error) {
	transactions, err := s.outbox.Staged(ctx, limit, groupBytes)
	if err != nil || len(transactions) == 0 {
		return moveSize{}, err
	}
	size := moveSize{transactions: len(transactions)}
	var keys []int64
	var group []*request
	for _, recs := range transactions {
		for i := range recs {
			keys = append(keys, recs[i].Seq)
		}
		req := &request{recs: recs, size: contract.Footprint(recs)}
		group = append(group, req)
		size.records += len(recs)
		size.bytes += req.size
	}
	return size, s.write(ctx, group, keys)
}

func (s *sequencer) write(ctx context.Context, group []*request, keys []int64) error {
	isFirst := s.failure.Load() == nil
	lookUp := s.w.repeats.foresees(group)
	_, err := s.w.attempt(ctx, group, keys, lookUp, isFirst)
	if errors.Is(err, contract.ErrDuplicateID) {
		_, err = s.w.attempt(ctx, group, keys, true, isFirst)
	}
	if len(group) == 1 && errors.Is(err, contract.ErrInvalidMessage) {
		group[0].err = err
		err = s.reject(ctx, group, keys)
	}
	if err != nil {
		return err
	}
	for _, req := range group {
		if req.err != nil {
			s.w.cfg.Logger.Error("kfka: the messages of a committed transaction were rejected, and are kept",
				"count", len(req.recs), "first_id", req.recs[0].ID, "reason", req.err)
		}
	}
	return nil
}

func (s *sequencer) reject(ctx context.Context, group []*request, keys []int64) error {
	ctx, cancel := context.WithTimeout(ctx, attemptTime(group, false))
	defer cancel()
	return s.w.commit(ctx, contract.Commit{Unstage: keys, Reject: rejections(group)}, plan{})
}

// rejections returns every record of the requests that have failed.
func rejections(group []*request) (rejected []contract.Rejection) {
	for _, req := range group {
		if req.err == nil {
			continue
		}
		reason := req.err.Error()
		for _, r := range req.recs {
			rejected = append(rejected, contract.Rejection{Record: r, Reason: reason})
		}
	}
	return rejected
}
