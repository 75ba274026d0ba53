package kfka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/kfka-go/eventlog/internal/retry"
)

const (
	// retryFor is how long a publish keeps trying after its first failure: enough
	// for a deadlock, a dropped connection or a quick failover.
	retryFor = 5 * time.Second
	// An attempt gets attemptTime, and one more second for each MiB.
	attemptTime = 30 * time.Second
)

// writeGroup settles every request of a group.
//
// The common case is one Append. Anything else is repaired through the unique
// index on the ID: an attempt whose outcome is unknown is simply repeated, and a
// duplicate, ours or a caller's, is answered by looking the IDs up.
func (m *Manager) writeGroup(ctx context.Context, group []*request) {
	var giveUp time.Time
	lookUp := false
	for failures := 0; len(group) > 0; failures++ {
		var err error
		if group, err = m.attempt(ctx, group, lookUp); err == nil {
			return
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
			// Only the request that the database objects to may fail.
			m.writeGroup(ctx, group[:len(group)/2])
			m.writeGroup(ctx, group[len(group)/2:])
			return
		}
		if giveUp.IsZero() {
			giveUp = time.Now().Add(retryFor)
		}
		if !passing || time.Now().After(giveUp) || retry.Database.Wait(ctx, failures) != nil {
			failAll(ctx, group, err)
			return
		}
		group = slices.DeleteFunc(slices.Clone(group), func(req *request) bool { return req.abandoned.Load() })
	}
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
func (m *Manager) attempt(ctx context.Context, group []*request, lookUp bool) ([]*request, error) {
	if err := ctx.Err(); err != nil {
		return group, err
	}
	size := 0
	for _, req := range group {
		size += req.size
	}
	ctx, cancel := context.WithTimeout(ctx, attemptTime+time.Duration(size>>20)*time.Second)
	defer cancel()

	p := plan{open: group}
	if lookUp {
		var err error
		if p, err = m.planAroundDuplicates(ctx, group); err != nil {
			return group, err
		}
	} else {
		for _, req := range group {
			for i := range req.recs {
				p.add(&req.recs[i])
			}
		}
	}
	if len(p.recs) == 0 {
		return nil, nil
	}

	headBefore := m.tail.seen()
	first, err := m.store.Append(ctx, p.recs)
	if err != nil {
		if errors.Is(err, ErrOutcomeUnknown) {
			for _, req := range p.open {
				req.doubtful = true
			}
		}
		return p.open, err
	}
	for i := range p.recs {
		p.recs[i].Seq = first + int64(i)
		p.origins[i].Seq = p.recs[i].Seq
	}
	for repeat, original := range p.repeats {
		repeat.Seq, repeat.Time = original.Seq, original.Time
	}
	m.tail.offer(p.recs, headBefore)
	return nil, nil
}

// plan is what one attempt will write.
type plan struct {
	open    []*request // those that depend on the write
	recs    []Record
	origins []*Record           // for each of recs, the request's own
	repeats map[*Record]*Record // requests' records that repeat one of origins
}

func (p *plan) add(r *Record) {
	p.recs, p.origins = append(p.recs, *r), append(p.origins, r)
}

// planAroundDuplicates settles the requests that conflict or have nothing new,
// and plans the first occurrence of each new ID.
func (m *Manager) planAroundDuplicates(ctx context.Context, group []*request) (plan, error) {
	var ids []string
	for _, req := range group {
		for i := range req.recs {
			ids = append(ids, req.recs[i].ID)
		}
	}
	stored, err := m.holders(ctx, ids)
	if err != nil {
		return plan{}, err
	}
	p := plan{repeats: map[*Record]*Record{}}
	planned := map[string]*Record{}
	for _, req := range group {
		if req.err = m.checkIDs(req, stored, planned); req.err != nil {
			continue
		}
		open := false
		for i := range req.recs {
			r := &req.recs[i]
			if held := stored[r.ID]; held != nil {
				r.Seq, r.Time = held.Seq, held.Time
				continue
			}
			if open = true; planned[r.ID] != nil {
				p.repeats[r] = planned[r.ID]
				continue
			}
			planned[r.ID] = r
			p.add(r)
		}
		if open {
			p.open = append(p.open, req)
		}
	}
	return p, nil
}

// checkIDs returns an error if an ID of req belongs to a different message: in
// the log, earlier in the group, or earlier in req.
func (m *Manager) checkIDs(req *request, stored, planned map[string]*Record) error {
	own := make(map[string]*Record, len(req.recs))
	for i := range req.recs {
		r := &req.recs[i]
		holder, queued := stored[r.ID], false
		if holder == nil {
			holder, queued = planned[r.ID], true
		}
		if holder == nil {
			holder = own[r.ID]
		}
		if holder == nil {
			own[r.ID] = r
			continue
		}
		// Treating a generator's repeat as a retry would silently drop a message.
		if req.fresh[i] && (queued || !req.doubtful) {
			return fmt.Errorf("%w: the ID generator repeated %q", ErrIDConflict, r.ID)
		}
		if err := m.sameMessage(holder, r); err != nil {
			return err
		}
	}
	return nil
}

// holders returns the live records that have these IDs. An expired row that
// still occupies one of them is deleted, because the log no longer holds it.
func (m *Manager) holders(ctx context.Context, ids []string) (map[string]*Record, error) {
	recs, err := m.store.Lookup(ctx, ids)
	if err != nil {
		return nil, err
	}
	st, err := m.state(ctx)
	if err != nil {
		return nil, err
	}
	live := make(map[string]*Record, len(recs))
	var expired []int64
	for i := range recs {
		if r := &recs[i]; st.Horizon.Hides(r.Topic, r.Seq) {
			expired = append(expired, r.Seq)
		} else {
			live[r.ID] = r
		}
	}
	if len(expired) > 0 {
		slices.Sort(expired)
		if _, err := m.store.Delete(ctx, slices.Compact(expired)); err != nil {
			// Whatever became of the deletion, no message has been written.
			return nil, fmt.Errorf("%w: free an expired ID: %s", ErrUnavailable, err.Error())
		}
	}
	return live, nil
}
