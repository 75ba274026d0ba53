package kfka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/kfka-go/eventlog/internal/batch"
	"github.com/kfka-go/eventlog/internal/retry"
)

const (
	// retryFor is how long a publish keeps trying after its first failure: enough
	// for a deadlock, a dropped connection or a quick failover.
	retryFor = 5 * time.Second
	// An attempt gets this long, and one more second for each MiB. The first gets
	// less, because its connection may have died without a sign while new ones work.
	firstAttemptTime = 8 * time.Second
	attemptTime      = 30 * time.Second
)

// writeGroup settles every request of a group. Only one that the database objects to may fail.
func (m *Manager) writeGroup(ctx context.Context, group []*request) {
	_ = batch.Bisect(group, func(part []*request) ([]*request, error) { return m.writeTogether(ctx, part), nil }) // errors go to the requests
}

// writeTogether settles the requests, or returns those that the database has refused as a group.
//
// The common case is one Append. Anything else is repaired through the unique
// index on the ID: an attempt whose outcome is unknown is simply repeated, and a
// duplicate, ours or a caller's, is answered by looking the IDs up.
func (m *Manager) writeTogether(ctx context.Context, group []*request) (refused []*request) {
	var giveUp time.Time
	lookUp, patience := false, firstAttemptTime
	for failures := 0; len(group) > 0; failures++ {
		var err error
		if group, err = m.attempt(ctx, group, lookUp, patience); err == nil {
			break
		}
		duplicate := errors.Is(err, ErrDuplicateID)
		if duplicate && !lookUp {
			lookUp = true
			continue
		}
		if duplicate { // another process is publishing the same IDs
			err = fmt.Errorf("%w: lost a race for a message ID", ErrUnavailable)
		}
		passing := errors.Is(err, ErrUnavailable) || errors.Is(err, ErrOutcomeUnknown)
		if !passing && len(group) > 1 && ctx.Err() == nil {
			return group
		}
		if giveUp.IsZero() {
			giveUp = time.Now().Add(retryFor)
			patience = attemptTime
		}
		if !passing || time.Now().After(giveUp) || retry.Database.Wait(ctx, failures) != nil {
			failAll(ctx, group, err)
			break
		}
		group = slices.DeleteFunc(slices.Clone(group), func(req *request) bool { return req.abandoned.Load() })
	}
	return nil
}

func failAll(ctx context.Context, group []*request, err error) {
	if ctx.Err() != nil {
		err = ErrClosed
	}
	for _, req := range group {
		if req.err = err; req.doubtful {
			req.err = req.outcomeUnknown(err)
		}
	}
}

// attempt appends the group once. With an error it returns the requests that
// are still open.
func (m *Manager) attempt(ctx context.Context, group []*request, lookUp bool, patience time.Duration) ([]*request, error) {
	if err := ctx.Err(); err != nil {
		return group, err
	}
	size := 0
	for _, req := range group {
		size += req.size
	}
	ctx, cancel := context.WithTimeout(ctx, patience+time.Duration(size>>20)*time.Second)
	defer cancel()

	p, err := m.plan(ctx, group, lookUp)
	if err != nil {
		return group, err
	}
	headBefore := m.tail.seen()
	first, err := m.write(ctx, p)
	if err != nil {
		if errors.Is(err, ErrOutcomeUnknown) {
			for _, req := range p.open {
				req.doubtful = true
			}
		}
		return p.open, err
	}
	m.appended(p, first, headBefore)
	return nil, nil
}

// write commits a plan. One that has only found its messages in the log must still
// make sure that they are durable: the commit that put them there may have been cut short.
func (m *Manager) write(ctx context.Context, p plan) (first int64, err error) {
	if len(p.recs) > 0 {
		return m.store.Append(ctx, p.recs)
	}
	if confirmer, ok := m.store.(Confirmer); ok && len(p.open) > 0 {
		return 0, confirmer.Confirm(ctx)
	}
	return 0, nil
}

// appended gives out the Seqs of a committed plan, and hands it to the listeners.
func (m *Manager) appended(p plan, first, headBefore int64) {
	for i := range p.recs {
		p.recs[i].Seq = first + int64(i)
		p.origins[i].Seq = p.recs[i].Seq
	}
	for repeat, original := range p.repeats {
		repeat.Seq, repeat.Time = original.Seq, original.Time
	}
	if len(p.recs) > 0 {
		m.tail.offer(p.recs, headBefore)
		if m.hooks.Commit != nil {
			m.hooks.Commit(len(p.recs))
		}
	}
}

// plan is what one attempt will write.
type plan struct {
	open    []*request // those that succeed with the write
	recs    []Record
	origins []*Record           // for each of recs, the request's own
	repeats map[*Record]*Record // requests' records that repeat one of origins
}

func (p *plan) add(r *Record) {
	p.recs, p.origins = append(p.recs, *r), append(p.origins, r)
}

// plan writes every record, unless asked to look for duplicates first.
func (m *Manager) plan(ctx context.Context, group []*request, lookUp bool) (plan, error) {
	if lookUp {
		return m.planAroundDuplicates(ctx, group)
	}
	records := 0
	for _, req := range group {
		records += len(req.recs)
	}
	p := plan{open: group, recs: make([]Record, 0, records), origins: make([]*Record, 0, records)}
	for _, req := range group {
		for i := range req.recs {
			p.add(&req.recs[i])
		}
	}
	return p, nil
}
