package write

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/kfka-go/eventlog/internal/base/retry"
	"github.com/kfka-go/eventlog/store/contract"
)

// stagedTimeout is how long a call waits while no staged message moves. It outlasts
// the time for which a frozen writer can hold the log. A transaction moves as a whole,
// so the call waits that long again for each largeMove of records that are under way.
const (
	stagedTimeout = 10 * time.Second
	largeMove     = 10_000
)

// stagedBackoff spaces the looks of a call that waits for another process's moves.
var stagedBackoff = retry.Backoff{Min: 20 * time.Millisecond, Max: 200 * time.Millisecond}

// Stage adds the batch to a caller's transaction, unless one of its IDs or versions is known to conflict.
func (w *Writer) Stage(ctx context.Context, outbox contract.Outbox, tx contract.Tx, b Batch) error {
	req := newRequest(b)
	var err error
	req.recs, err = w.records(b)
	if err != nil {
		return err
	}
	w.hasStaged.Store(true)
	err = w.stageOnce(ctx, outbox, tx, req)
	if !b.Unique && errors.Is(err, contract.ErrVersionConflict) {
		// The claim may have waited for a transaction that has published these very messages.
		err = w.stageOnce(ctx, outbox, tx, req)
	}
	if broken, ok := errors.AsType[*contract.ClaimError](err); ok {
		return claim(broken.Claim).conflict(broken.Present)
	}
	return err
}

// stageOnce stages repeats too. The caller's commit then has something to make durable,
// and with it the messages that it repeats.
func (w *Writer) stageOnce(ctx context.Context, outbox contract.Outbox, tx contract.Tx, req *request) (err error) {
	var stored map[*contract.Record]holder
	if !req.unique {
		stored, err = w.checkIDsReadOnly(req, func(ids []string, found func(contract.Record)) (contract.Horizon, error) {
			return outbox.LookupBeside(ctx, tx, ids, found)
		})
	}
	if err != nil {
		return err
	}
	if len(stored) > 0 {
		w.repeats.found(req)
	}
	claims, err := claimsOf(req, newRecords(req, stored, nil))
	if err != nil {
		return err
	}
	return outbox.Stage(ctx, tx, toStage(req.recs, stored), forStore(claims))
}

// toStage keeps what has been erased from coming back into the database even for a moment. It
// also leaves out a repeated version, which would be appended if its original expired first.
func toStage(recs []contract.Record, stored map[*contract.Record]holder) []contract.Record {
	kept := make([]contract.Record, 0, len(recs))
	for i := range recs {
		held := stored[&recs[i]]
		if repeatsVersion := held.seq > 0 && recs[i].Version > 0; !held.isStub && !repeatsVersion {
			kept = append(kept, recs[i])
		}
	}
	return kept
}

// followTransactions keeps a group behind the committed transactions that may be its cause:
// the transactions that have staged through this Writer, and any that may have one of its keys.
func (w *Writer) followTransactions(ctx context.Context, group []*request) (err error) {
	if !w.hasStaged.Load() && !slices.ContainsFunc(group, (*request).hasKey) {
		return nil
	}
	giveUp := time.Now().Add(retryFor)
	for range retry.Database.Tries(ctx) {
		_, err = w.AfterStaged(ctx, w.cfg.Store.State)
		if !errors.Is(err, contract.ErrUnavailable) || time.Now().After(giveUp) {
			break
		}
	}
	return err
}

// AfterStaged returns what state does, once all that was staged at the call has entered
// the log. It does not wait for later transactions, which may never stop coming.
func (w *Writer) AfterStaged(ctx context.Context, state func(context.Context) (contract.State, error)) (contract.State, error) {
	st, err := state(ctx)
	last := st.LastStaged
	lastMove, patience := time.Now(), stagedTimeout
	for looks := 0; err == nil && st.Staged() && st.FirstStaged <= last; looks++ {
		patience = max(patience, w.sequencer.patience())
		if time.Since(lastMove) > patience {
			return st, fmt.Errorf("%w: messages of committed transactions have yet to enter the log: %s",
				contract.ErrUnavailable, w.sequencer.obstacle().Error())
		}
		w.sequencer.awaitMove(ctx, stagedBackoff.Delay(looks))
		first := st.FirstStaged
		st, err = state(ctx)
		if st.FirstStaged != first {
			lastMove, patience = time.Now(), stagedTimeout
		}
	}
	return st, err
}

// awaitMove asks for a move, and waits at most timeout for a move to end.
func (s *sequencer) awaitMove(ctx context.Context, timeout time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	next := s.moves.Load() + 1
	s.wake.Raise()
	s.hurry.Raise()
	_ = s.moves.Wait(ctx, next) // the caller looks at the log either way
}

// patience is how long the move that is under way may take.
func (s *sequencer) patience() time.Duration {
	return stagedTimeout * time.Duration(1+s.moving.Load()/largeMove)
}

// obstacle says why staged messages may be standing still.
func (s *sequencer) obstacle() error {
	if s.outbox == nil {
		return errors.New("this process may not move them, and no other has; start one that may write")
	}
	if failure := s.failure.Load(); failure != nil {
		return *failure
	}
	return errors.New("another transaction holds the log, on SQLite perhaps the caller's own")
}
