package kfka

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/kfka-go/eventlog/internal/retry"
	"github.com/kfka-go/eventlog/internal/wake"
	"github.com/kfka-go/eventlog/internal/watermark"
)

const (
	moveRecords = 1000
	longestRest = 20 * time.Millisecond
)

// sequencer moves the messages of committed transactions into the log. It is
// woken by the tail's poll. Those of several Managers may race: a move deletes
// the staged rows in the transaction that appends them, so only one succeeds.
type sequencer struct {
	m      *Manager
	outbox Outbox // nil if this Manager does not sequence
	wake   wake.Signal

	moves   watermark.Mark        // counts the moves that have ended
	failure atomic.Pointer[error] // why the last move failed, if it did
}

func (s *sequencer) run(ctx context.Context) {
	var trouble outage
	limit := moveRecords
	for s.outbox != nil {
		select {
		case <-ctx.Done():
			return
		case <-s.wake:
		}
		start := time.Now()
		moved, err := s.move(ctx, limit)
		s.failure.Store(nil)
		s.moves.Store(s.moves.Load() + 1)
		switch {
		case errors.Is(err, ErrUnstaged):
			s.wake.Raise()
		case errors.Is(err, ErrInvalidMessage):
			limit = max(1, len(moved)/2)
			s.wake.Raise()
		case err != nil && ctx.Err() == nil:
			pause, _ := trouble.note(s.m.logger, "sequence staged messages", err)
			s.failure.Store(&err)
			_ = retry.Sleep(ctx, pause) // the next poll wakes it again
		case len(moved) == limit || footprint(moved) >= groupBytes:
			limit = moveRecords
			s.wake.Raise()
		default:
			trouble, limit = outage{}, moveRecords
			if len(moved) > 1 { // under load, fewer and larger moves leave the database to the transactions
				_ = retry.Sleep(ctx, min(4*time.Since(start), longestRest))
			}
		}
	}
}

// move returns the records that it took on.
func (s *sequencer) move(ctx context.Context, limit int) ([]Record, error) {
	staged, err := s.outbox.Staged(ctx, limit, groupBytes)
	if err != nil || len(staged) == 0 {
		return nil, err
	}
	// One request for each message, so that a conflict holds back no other.
	keys, group := make([]int64, len(staged)), make([]*request, len(staged))
	given := []bool{false}
	for i := range staged {
		keys[i], group[i] = staged[i].Seq, &request{recs: staged[i : i+1], fresh: given}
	}
	if err = s.write(ctx, keys, group, false); errors.Is(err, ErrDuplicateID) {
		err = s.write(ctx, keys, group, true)
	}
	if len(staged) == 1 && errors.Is(err, ErrInvalidMessage) {
		group[0].err = err
		err = s.commit(ctx, keys, group, plan{})
	}
	return staged, err
}

func (s *sequencer) write(ctx context.Context, keys []int64, group []*request, lookUp bool) error {
	p, err := s.m.plan(ctx, group, lookUp)
	if err != nil {
		return err
	}
	return s.commit(ctx, keys, group, p)
}

func (s *sequencer) commit(ctx context.Context, keys []int64, group []*request, p plan) error {
	move := Move{Keys: keys, Append: p.recs}
	for _, req := range group {
		if req.err != nil {
			move.Reject = append(move.Reject, Rejection{Record: req.recs[0], Reason: req.err.Error()})
		}
	}
	headBefore := s.m.tail.seen()
	first, err := s.outbox.Sequence(ctx, move)
	if err != nil {
		return err
	}
	s.m.appended(p, first, headBefore)
	for _, r := range move.Reject {
		s.m.logger.Error("kfka: a message of a committed transaction was rejected, and is kept", "id", r.ID, "reason", r.Reason)
	}
	return nil
}
