package memory

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/kfka-go/eventlog/predicate"
	"github.com/kfka-go/eventlog/store/contract"
)

// index files rows under their keys.
func (s *Store) index(rows []*row) {
	for _, r := range rows {
		if r.Key != "" {
			s.byKey[r.Key] = append(s.byKey[r.Key], r)
			if !slices.Contains(s.keyTopics[r.Key], r.Topic) {
				s.keyTopics[r.Key] = append(s.keyTopics[r.Key], r.Topic)
			}
		}
	}
}

// keysOf returns keys of which every match has one, or nil.
func keysOf(filter predicate.Predicate) (keys []string) {
	for _, t := range filter.TermsIn(predicate.FieldKey) {
		keys = append(keys, t.Value)
	}
	return keys
}

// candidates returns, in order, rows of the query's range among which are its first matches.
func (s *Store) candidates(q contract.Query) (rows []*row) {
	if q.Seqs != nil {
		for _, seq := range q.Seqs {
			rows = append(rows, between(s.rows, max(q.After, seq-1), min(q.Through, seq))...)
		}
		return rows
	}
	keys := keysOf(q.Filter)
	switch len(keys) {
	case 0:
		return between(s.rows, q.After, q.Through)
	case 1:
		return between(s.byKey[keys[0]], q.After, q.Through)
	}
	for _, key := range keys {
		ofKey := between(s.byKey[key], q.After, q.Through)
		// A read stops after scanRows, so it never needs more of any key.
		if n := min(len(ofKey), scanRows); q.Backward {
			rows = append(rows, ofKey[len(ofKey)-n:]...)
		} else {
			rows = append(rows, ofKey[:n]...)
		}
	}
	slices.SortFunc(rows, func(a, b *row) int { return cmp.Compare(a.Seq, b.Seq) })
	return rows
}

// Latest implements [contract.Keys].
func (s *Store) Latest(ctx context.Context, filter predicate.Predicate, through int64) (seqs []int64, err error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	keys := keysOf(filter)
	if keys == nil {
		keys = slices.Collect(maps.Keys(s.byKey))
	}
	for _, key := range keys {
		open := slices.DeleteFunc(slices.Clone(s.keyTopics[key]), func(topic string) bool { return !filter.AllowsTopic(topic) })
		for _, r := range slices.Backward(between(s.byKey[key], 0, through)) {
			if len(open) == 0 {
				break
			}
			if i := slices.Index(open, r.Topic); i >= 0 && (r.Tombstone || r.Matches(filter)) {
				seqs = append(seqs, r.Seq)
				open = slices.Delete(open, i, i+1)
			}
		}
	}
	return seqs, ctx.Err()
}

// Versions implements [contract.Keys].
func (s *Store) Versions(ctx context.Context, keys []contract.Key) ([]int64, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	versions := make([]int64, len(keys))
	for i, key := range keys {
		versions[i] = s.versions[key]
	}
	return versions, ctx.Err()
}

// checkClaims returns why a commit cannot have the claims, or nil.
func (s *Store) checkClaims(claims []contract.Claim) error {
	for _, c := range claims {
		switch {
		case s.holders[c.Key] != nil:
			return contract.ErrKeyHeld
		case s.versions[c.Key] != c.From:
			return &contract.ClaimError{Claim: c, Present: s.versions[c.Key]}
		case s.stagedVersions[c.Key] > 0:
			return contract.ErrKeyStaged
		}
	}
	return nil
}

// claim waits for the keys, and then moves all of them or none. It holds them either way.
func (tx *Tx) claim(ctx context.Context, claims []contract.Claim) error {
	s := tx.store
	err := tx.whenFree(ctx, func() *Tx {
		for _, c := range claims {
			if holder := s.holders[c.Key]; holder != nil && holder != tx {
				return holder
			}
		}
		for _, c := range claims {
			if s.holders[c.Key] == nil {
				s.holders[c.Key] = tx
				tx.versions[c.Key] = s.versions[c.Key]
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	for _, c := range claims {
		if present := tx.versions[c.Key]; present != c.From {
			return &contract.ClaimError{Claim: c, Present: present}
		}
	}
	for _, c := range claims {
		tx.versions[c.Key] = c.To
	}
	return nil
}
