package kfka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/kfka-go/eventlog/evict"
)

// holder is the live message that has a record's ID.
type holder struct {
	seq      int64
	topic    string
	time     time.Time
	conflict error // nil if the record repeats it
}

// planAroundDuplicates settles the requests that conflict, and plans the first
// occurrence of each new ID.
func (m *Manager) planAroundDuplicates(ctx context.Context, group []*request) (plan, error) {
	stored, expired, err := m.holders(ctx, m.store, m.evictor.Expire, group)
	if err == nil && len(expired) > 0 { // the log no longer holds these, so their IDs are free
		_, err = m.store.Delete(ctx, expired)
	}
	if errors.Is(err, ErrOutcomeUnknown) { // whatever became of the eviction, no message has been written
		err = fmt.Errorf("%w: free an expired ID: %s", ErrUnavailable, err.Error())
	}
	if err != nil {
		return plan{}, err
	}
	p := plan{repeats: map[*Record]*Record{}}
	planned := map[string]*Record{}
	for _, req := range group {
		if req.err = m.checkIDs(req, stored, planned); req.err != nil {
			continue
		}
		p.open = append(p.open, req)
		for i := range req.recs {
			r := &req.recs[i]
			if h, held := stored[r]; held {
				r.Seq, r.Time = h.seq, h.time
				continue
			}
			if planned[r.ID] != nil {
				p.repeats[r] = planned[r.ID]
				continue
			}
			planned[r.ID] = r
			p.add(r)
		}
	}
	return p, nil
}

// checkIDs returns an error if an ID of req belongs to a different message: in
// the log, earlier in the group, or earlier in req.
func (m *Manager) checkIDs(req *request, stored map[*Record]holder, planned map[string]*Record) error {
	own := make(map[string]*Record, len(req.recs))
	for i := range req.recs {
		r := &req.recs[i]
		h, held := stored[r]
		earlier := planned[r.ID]
		if earlier == nil {
			earlier = own[r.ID]
		}
		switch {
		case !held && earlier == nil:
			own[r.ID] = r
		case req.fresh[i] && (!held || !req.wrote(i, h)):
			// Treating a generator's repeat as a retry would silently drop a message.
			return fmt.Errorf("%w: the ID generator repeated %q", ErrIDConflict, r.ID)
		case !held:
			h.conflict = m.sameMessage(earlier, r)
		}
		if h.conflict != nil {
			return h.conflict
		}
	}
	return nil
}

// holders compares the group's records with the stored ones that have their IDs,
// one at a time. It also returns the rows that still occupy such an ID, although
// they have expired in the state that it asks for.
func (m *Manager) holders(ctx context.Context, store MessageStore, state func(context.Context) (evict.State, error), group []*request,
) (live map[*Record]holder, expired []int64, err error) {
	var ids []string
	byID := map[string][]*Record{}
	for _, req := range group {
		for i := range req.recs {
			r := &req.recs[i]
			if byID[r.ID] = append(byID[r.ID], r); len(byID[r.ID]) == 1 {
				ids = append(ids, r.ID)
			}
		}
	}
	live = map[*Record]holder{}
	err = store.Lookup(ctx, ids, func(stored Record) {
		for _, r := range byID[stored.ID] {
			live[r] = holder{seq: stored.Seq, topic: stored.Topic, time: stored.Time, conflict: m.sameMessage(&stored, r)}
		}
	})
	if err != nil || len(live) == 0 {
		return nil, nil, err
	}
	st, err := state(ctx)
	if err != nil {
		return nil, nil, err
	}
	for r, h := range live {
		if st.Horizon.Hides(h.topic, h.seq) {
			expired = append(expired, h.seq)
			delete(live, r)
		}
	}
	slices.Sort(expired)
	return live, slices.Compact(expired), nil
}
