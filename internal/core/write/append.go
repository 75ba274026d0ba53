package write

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/kfka-go/eventlog/internal/base/batch"
	"github.com/kfka-go/eventlog/internal/base/retry"
	"github.com/kfka-go/eventlog/store/contract"
)

// retryFor is how long a publish keeps trying after its first failure: enough
// for a deadlock, a dropped connection or a quick failover.
const retryFor = 5 * time.Second

// The first attempt at a write gets less time, because its connection may have died
// without a sign while new connections work.
const (
	firstAttemptTime = 8 * time.Second
	laterAttemptTime = 30 * time.Second
	timePerMiB       = time.Second
)

// attemptTime is how long one attempt to write the group may take.
func attemptTime(group []*request, isFirst bool) time.Duration {
	bytes := 0
	for _, req := range group {
		bytes += req.size
	}
	forBytes := time.Duration(bytes>>20) * timePerMiB
	if isFirst {
		return firstAttemptTime + forBytes
	}
	return laterAttemptTime + forBytes
}

// writeGroup gives every request of a group its outcome. A request that the database refuses fails alone.
func (w *Writer) writeGroup(ctx context.Context, group []*request) {
	if err := w.followTransactions(ctx, group); err != nil {
		failAll(ctx, group, err)
		return
	}
	_ = batch.Bisect(group, func(part []*request) ([]*request, error) { // errors go to the requests
		return w.writeTogether(ctx, part), nil
	})
}

// writeTogether gives the requests their outcomes, or returns the requests that the database has refused as a group.
//
// The common case is one commit. Anything else is repaired through the unique
// index on the ID: an attempt whose outcome is unknown is simply repeated, and a
// duplicate, ours or a caller's, is answered by looking the IDs up. So is a wrong version.
func (w *Writer) writeTogether(ctx context.Context, group []*request) (refused []*request) {
	var giveUp time.Time
	lookUp := w.repeats.predicts(group)
	looksLeft := len(group) + 1 // each look after a lost race fails at least one request
	for failures := 0; len(group) > 0; {
		var err error
		group, err = w.attempt(ctx, group, contract.Commit{}, lookUp, giveUp.IsZero())
		if err == nil || needsLookUp(err) && looksLeft > 0 {
			lookUp = true
			looksLeft--
			continue
		}
		if needsLookUp(err) {
			err = fmt.Errorf("%w: lost a race for a message's ID or version", contract.ErrUnavailable)
		}
		allWaitForOneKey := errors.Is(err, contract.ErrKeyHeld) && waitForOneKey(group)
		splittingMayHelp := !isTransient(err) && len(group) > 1 && !allWaitForOneKey
		if splittingMayHelp && ctx.Err() == nil {
			return group
		}
		if giveUp.IsZero() {
			giveUp = time.Now().Add(retryFor)
		}
		if !isTransient(err) || time.Now().After(giveUp) || retry.Database.Wait(ctx, failures) != nil {
			failAll(ctx, group, err)
			break
		}
		failures++
		group = slices.DeleteFunc(slices.Clone(group), func(req *request) bool { return req.abandoned.Load() })
	}
	return nil
}

// needsLookUp reports whether a commit has failed on something that a look at the log explains.
func needsLookUp(err error) bool {
	return errors.Is(err, contract.ErrDuplicateID) || errors.Is(err, contract.ErrVersionConflict) || errors.Is(err, contract.ErrKeyStaged)
}

func failAll(ctx context.Context, group []*request, err error) {
	if ctx.Err() != nil {
		err = contract.ErrClosed
	}
	for _, req := range group {
		req.err = req.failure(err)
	}
}

// attempt commits the group once, in place of the records that c replaces, if there are
// any. It returns the requests that are still open.
func (w *Writer) attempt(ctx context.Context, group []*request, c contract.Commit, lookUp, isFirst bool) ([]*request, error) {
	if err := ctx.Err(); err != nil {
		return group, err
	}
	ctx, cancel := context.WithTimeout(ctx, attemptTime(group, isFirst))
	defer cancel()
	p, err := w.plan(ctx, group, lookUp)
	if err != nil {
		return group, err
	}
	c.Records, c.Claims = p.recs, forStore(p.claims.claims)
	if len(c.Unstage)+len(c.Unschedule) > 0 {
		c.Reject = rejections(group)
	} else if len(p.open) == 0 {
		return nil, nil
	}
	// A plan that has only found its messages in the log is committed all the same,
	// because the commit that put them there may not be durable yet.
	err = w.commit(ctx, c, p)
	if err == nil {
		return p.later, nil
	}
	if errors.Is(err, contract.ErrOutcomeUnknown) {
		for _, req := range p.open {
			req.maybeCommitted = true
		}
	}
	return slices.Concat(p.open, p.later), err
}

// commit carries out a plan, gives out its Seqs and reports it.
func (w *Writer) commit(ctx context.Context, c contract.Commit, p plan) error {
	report := Committed{Records: p.recs, AfterFailure: len(p.recs) > 0 && w.failed.Swap(false)}
	if w.cfg.Seen != nil {
		report.SeenBefore = w.cfg.Seen()
	}
	first, err := w.cfg.Store.Commit(ctx, c)
	if err != nil {
		if report.AfterFailure || !drewNoNumber(err) {
			w.failed.Store(true)
		}
		return err
	}
	p.number(first)
	if len(p.recs) > 0 && w.cfg.Committed != nil {
		w.cfg.Committed(report)
	}
	return nil
}
