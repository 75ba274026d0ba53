package write

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/kfka-go/eventlog/store/contract"
)

// holder is the message that has a record's ID.
type holder struct {
	seq      int64 // 0 if it is only staged or scheduled
	isStub   bool  // the message has been removed, so that nothing can be compared with it
	topic    string
	time     time.Time
	conflict error // nil if the record repeats it
}

// holders compares records with the stored ones that have their IDs, one at a time.
type holders struct {
	compare func(stored, retry *contract.Record) error
	byID    map[string][]*contract.Record
	of      map[*contract.Record]holder
}

func (w *Writer) newHolders(group ...*request) *holders {
	h := &holders{compare: w.cfg.Compare, byID: map[string][]*contract.Record{}, of: map[*contract.Record]holder{}}
	for _, req := range group {
		for i := range req.recs {
			r := &req.recs[i]
			h.byID[r.ID] = append(h.byID[r.ID], r)
		}
	}
	return h
}

func (h *holders) ids() []string { return slices.Collect(maps.Keys(h.byID)) }

// found takes a stored record with one of the IDs. A row of the log wins over a staged row.
func (h *holders) found(stored contract.Record) {
	for _, r := range h.byID[stored.ID] {
		if _, known := h.of[r]; known && stored.Seq == 0 {
			continue
		}
		held := holder{seq: stored.Seq, isStub: stored.IsStub(), topic: stored.Topic, time: stored.Time}
		if !held.isStub {
			held.conflict = h.compare(&stored, r)
		}
		h.of[r] = held
	}
}

// dropExpired returns, in order, the rows that still occupy an ID although they have expired.
func (h *holders) dropExpired(horizon contract.Horizon) (expired []int64) {
	for r, held := range h.of {
		if held.seq > 0 && !held.isStub && horizon.Hides(held.topic, held.seq) {
			expired = append(expired, held.seq)
			delete(h.of, r)
		}
	}
	slices.Sort(expired)
	return expired
}

// newRecords returns the records of req that repeat no stored record, no planned record and no earlier record of req.
func newRecords(req *request, stored map[*contract.Record]holder, planned map[string]*contract.Record) (fresh []*contract.Record) {
	seen := make(map[string]bool, len(req.recs))
	for i := range req.recs {
		r := &req.recs[i]
		if _, held := stored[r]; !held && planned[r.ID] == nil && !seen[r.ID] {
			seen[r.ID] = true
			fresh = append(fresh, r)
		}
	}
	return fresh
}

// lookUp is a search for IDs that also returns the stored horizon.
type lookUp func(ids []string, found func(contract.Record)) (contract.Horizon, error)

// checkIDsReadOnly returns the live holders of the request's IDs, or fails if one is a different
// message. Unlike liveHolders it writes nothing, so it can serve a caller's transaction.
func (w *Writer) checkIDsReadOnly(req *request, search lookUp) (map[*contract.Record]holder, error) {
	h := w.newHolders(req)
	horizon, err := search(h.ids(), h.found)
	if err != nil {
		return nil, err
	}
	h.dropExpired(horizon)
	return h.of, w.checkIDs(req, h.of, nil)
}

// liveHolders returns the live holders of the group's IDs, and frees the IDs of messages that have expired.
func (w *Writer) liveHolders(ctx context.Context, group []*request) (map[*contract.Record]holder, error) {
	h := w.newHolders(group...)
	if err := w.cfg.Store.Lookup(ctx, h.ids(), h.found); err != nil || len(h.of) == 0 {
		return nil, err
	}
	st, err := w.cfg.Expire(ctx)
	if err == nil {
		err = w.deleteExpired(ctx, h.dropExpired(st.Horizon))
	}
	if errors.Is(err, contract.ErrOutcomeUnknown) { // whatever became of the eviction, no message has been written
		err = fmt.Errorf("%w: free an expired ID: %s", contract.ErrUnavailable, err.Error())
	}
	return h.of, err
}

func (w *Writer) deleteExpired(ctx context.Context, seqs []int64) error {
	var reached int64
	for _, seq := range seqs {
		if seq <= reached {
			continue
		}
		removed, err := w.cfg.Store.Remove(ctx, contract.Removal{After: seq - 1, Through: seqs[len(seqs)-1]})
		if err != nil {
			return err
		}
		reached = removed.Through
	}
	return nil
}

// checkIDs returns an error if an ID of req belongs to a different message: a
// stored one, one earlier in the group, or one earlier in req.
func (w *Writer) checkIDs(req *request, stored map[*contract.Record]holder, planned map[string]*contract.Record) error {
	own := make(map[string]*contract.Record, len(req.recs))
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
		case req.isGenerated(i) && (!held || !req.wrote(i, h)):
			// Treating a generator's repeat as a retry would silently drop a message.
			return fmt.Errorf("%w: the ID generator repeated %q", ErrIDConflict, r.ID)
		case !held:
			h.conflict = w.cfg.Compare(earlier, r)
		}
		if h.conflict != nil {
			return h.conflict
		}
	}
	return nil
}
