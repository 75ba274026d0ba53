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
		for _, r := range between(s.rows, wanted.After, wanted.Through) {
			if len(entries) == full {
				break
			}
			if !r.deleted && (wanted.Topic == "" || wanted.Topic == r.Topic) {
				entries = append(entries, r.entry())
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
	rows := between(s.rows, removal.After, removal.Through)
	if len(rows) > scanRows {
		rows = rows[:scanRows]
		removed.Through = rows[scanRows-1].Seq
	}
	for _, r := range rows {
		if !r.deleted && s.state.Horizon.Hides(r.Topic, r.Seq) && r.Matches(removal.Filter) {
			s.delete(r)
			removed.Count++
		}
	}
	s.closeGaps()
	return removed, ctx.Err()
}

func (r *row) entry() contract.Entry {
	return contract.Entry{Seq: r.Seq, Topic: r.Topic, Size: int64(r.Size()), Appended: r.appended}
}

func (s *Store) delete(r *row) {
	delete(s.byID, r.ID)
	*r = row{Seq: r.Seq, appended: r.appended, deleted: true}
	s.deleted++
}

// closeGaps drops the deleted rows only when they are over half of all rows, which keeps a deletion's cost constant on average.
func (s *Store) closeGaps() {
	if s.deleted <= len(s.rows)/2 {
		return
	}
	s.rows = slices.Clone(slices.DeleteFunc(s.rows, func(r *row) bool { return r.deleted }))
	s.deleted = 0
	s.byKey, s.keyTopics = map[string][]*row{}, map[string][]string{}
	s.index(s.rows)
}

// Discard implements [contract.Remover].
func (s *Store) Discard(ctx context.Context, d contract.Discard) (int64, error) {
	if err := ctx.Err(); err != nil || len(d.Seqs) == 0 {
		return 0, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	rows := slices.DeleteFunc(s.candidates(contract.Query{Seqs: d.Seqs, Through: d.Settled}), func(r *row) bool { return r.deleted })
	if len(rows) == 0 {
		return 0, nil
	}
	entries := make([]contract.Entry, len(rows))
	for i, r := range rows {
		entries[i] = r.entry()
	}
	h := s.state.Horizon.Clone()
	h.Version++
	if err := d.Account(&h, entries); err != nil {
		return 0, err
	}
	s.state.Horizon = h
	for _, r := range rows {
		stub := &row{Record: contract.Stub(r.Seq, r.ID, d.Cause), appended: s.now()}
		s.delete(r)
		s.stubs[stub.Seq], s.byID[stub.ID] = stub, stub
	}
	s.closeGaps()
	return int64(len(rows)), nil
}

// Causes implements [contract.Remover].
func (s *Store) Causes(ctx context.Context, seqs []int64) (map[int64]contract.Cause, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	causes := map[int64]contract.Cause{}
	for _, seq := range seqs {
		if stub := s.stubs[seq]; stub != nil {
			causes[seq] = contract.Cause(stub.Type)
		}
	}
	return causes, ctx.Err()
}

// Purge implements [contract.Remover].
func (s *Store) Purge(ctx context.Context, p contract.Purge) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for seq, stub := range s.stubs {
		if stub.Type == string(p.Cause) && seq <= p.Through && stub.appended.Before(p.Before) {
			delete(s.stubs, seq)
			delete(s.byID, stub.ID)
		}
	}
	return ctx.Err()
}
