package write

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/kfka-go/eventlog/internal/base/retry"
	"github.com/kfka-go/eventlog/store/contract"
)

// Schedule keeps the batch until it is due, in a caller's transaction unless tx is nil.
// A record that repeats a message in the schedule or in the log is left out.
func (w *Writer) Schedule(ctx context.Context, scheduler contract.Scheduler, tx contract.Tx, due time.Time, b Batch) (Receipt, error) {
	req := newRequest(b)
	var err error
	req.recs, err = b.Records()
	if err != nil {
		return Receipt{}, err
	}
	if tx != nil {
		err = w.scheduleOnce(ctx, scheduler, tx, due, req)
		return req.receipt(), err
	}
	if err := keepTrying(ctx, func() error { return w.scheduleOnce(ctx, scheduler, nil, due, req) }); err != nil {
		return Receipt{}, req.failure(err)
	}
	w.dispatcher.look.Raise()
	return req.receipt(), nil
}

// keepTrying repeats a write for as long as a publish would.
func keepTrying(ctx context.Context, write func() error) (err error) {
	var giveUp time.Time
	for range retry.Database.Tries(ctx) {
		err = write()
		if giveUp.IsZero() {
			giveUp = time.Now().Add(retryFor)
		}
		if !isTransient(err) || time.Now().After(giveUp) {
			return err
		}
	}
	return ctx.Err()
}

func (w *Writer) scheduleOnce(ctx context.Context, scheduler contract.Scheduler, tx contract.Tx, due time.Time, req *request) (err error) {
	var stored map[*contract.Record]holder
	if !req.unique || req.maybeCommitted {
		stored, err = w.checkIDsReadOnly(req, func(ids []string, found func(contract.Record)) (contract.Horizon, error) {
			return scheduler.LookupScheduled(ctx, tx, ids, found)
		})
	}
	if err != nil {
		return err
	}
	var fresh []contract.Scheduled
	planned := map[string]bool{}
	for i := range req.recs {
		r := &req.recs[i]
		if h, held := stored[r]; held {
			req.repeat(i, h)
		} else if planned[r.ID] {
			req.noteDuplicate(i)
		} else {
			planned[r.ID] = true
			fresh = append(fresh, contract.Scheduled{Record: *r, Due: due})
		}
	}
	if len(fresh) == 0 && tx == nil { // what it repeats may not be durable yet
		_, err = w.cfg.Store.Commit(ctx, contract.Commit{})
		return err
	}
	err = scheduler.Schedule(ctx, tx, fresh)
	req.maybeCommitted = req.maybeCommitted || errors.Is(err, contract.ErrOutcomeUnknown)
	if errors.Is(err, contract.ErrDuplicateID) {
		return fmt.Errorf("%w: lost a race for a message's ID", contract.ErrUnavailable)
	}
	return err
}

// Cancel deletes a scheduled record, outside any caller's transaction. After a lost answer, only
// the log can say whether the record was cancelled or fell due first.
func (w *Writer) Cancel(ctx context.Context, scheduler contract.Scheduler, id string) (found bool, err error) {
	maybeCommitted := false
	err = keepTrying(ctx, func() (err error) {
		found, err = scheduler.Cancel(ctx, nil, id)
		maybeCommitted = maybeCommitted || errors.Is(err, contract.ErrOutcomeUnknown)
		if err != nil || found || !maybeCommitted {
			return err
		}
		found = true
		if err := w.cfg.Store.Lookup(ctx, []string{id}, func(contract.Record) { found = false }); err != nil {
			return err
		}
		_, err = w.cfg.Store.Commit(ctx, contract.Commit{})
		return err
	})
	if err != nil && maybeCommitted {
		return false, fmt.Errorf("%w: %s", contract.ErrOutcomeUnknown, err.Error())
	}
	return found && err == nil, err
}
