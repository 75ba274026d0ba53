package memory

import (
	"context"
	"slices"

	"github.com/kfka-go/eventlog/store/contract"
)

// Entries implements [contract.Store].
func (s *Store) Entries(ctx context.Context, ranges ...contract.Range) (entries []contract.Entry, err error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, wanted := range ranges {
		full := len(entries) + wanted.Limit
		for _, r := range s.between(wanted.After, wanted.Through) {
			if len(entries) == full {
				break
			}
			if !r.deleted && (wanted.Topic == "" || wanted.Topic == r.Topic) {
				entries = append(entries, contract.Entry{Seq: r.Seq, Topic: r.Topic, Size: int64(r.Size()), Appended: r.appended})
			}
		}
	}
	return entries, ctx.Err()
}

// SaveHorizon implements [contract.Store].
func (s *Store) SaveHorizon(_ context.Context, st contract.State) (bool, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if st.Horizon.Version != s.state.Horizon.Version+1 {
		return false, nil
	}
	s.state.Horizon = st.Horizon
	return true, nil
}

// Remove implements [contract.Store].
func (s *Store) Remove(ctx context.Context, removal contract.Removal) (contract.Removed, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	removed := contract.Removed{Through: removal.Through}
	rows := s.between(removal.After, removal.Through)
	if len(rows) > scanRows {
		rows = rows[:scanRows]
		removed.Through = rows[scanRows-1].Seq
	}
	h := &s.state.Horizon
	for _, r := range rows {
		isLive := !h.Hides(r.Topic, r.Seq)
		if r.deleted || isLive && !removal.Live || !r.Matches(removal.Filter) {
			continue
		}
		if isLive {
			h.LastRemoved = max(h.LastRemoved, r.Seq)
			h.Count++
			h.Bytes += int64(r.Size())
		}
		delete(s.byID, r.ID)
		*r = row{Record: contract.Record{Seq: r.Seq}, appended: r.appended, deleted: true}
		removed.Count++
	}
	if removal.Live && removed.Count > 0 {
		h.Version++
	}
	// Closing the gaps only when half are gaps keeps a deletion's cost constant on average.
	s.deleted += int(removed.Count)
	if s.deleted > len(s.rows)/2 {
		s.rows = slices.Clone(slices.DeleteFunc(s.rows, func(r *row) bool { return r.deleted }))
		s.deleted = 0
	}
	return removed, ctx.Err()
}
