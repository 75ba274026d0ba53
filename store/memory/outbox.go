package memory

import (
	"context"
	"slices"
	"sort"

	"github.com/kfka-go/eventlog/store/contract"
)

// stage takes the records of a transaction that commits.
func (s *Store) stage(recs []contract.Record) {
	for i := range recs {
		r := &recs[i]
		s.lastStaged++
		r.Seq = s.lastStaged
		s.stagedIDs[r.ID] = append(s.stagedIDs[r.ID], r)
		s.countStagedVersion(r, 1)
	}
	if len(recs) > 0 {
		s.staged = append(s.staged, recs)
	}
}

func (s *Store) countStagedVersion(r *contract.Record, change int) {
	if r.Version == 0 {
		return
	}
	key := contract.KeyOf(r)
	s.stagedVersions[key] += change
	if s.stagedVersions[key] == 0 {
		delete(s.stagedVersions, key)
	}
}

// Stage implements [contract.Outbox].
func (s *Store) Stage(ctx context.Context, tx contract.Tx, recs []contract.Record, claims []contract.Claim) error {
	own, err := s.ownTx(tx)
	if err != nil {
		return err
	}
	if err := own.claim(ctx, claims); err != nil {
		return err
	}
	for i := range recs {
		if _, known := own.byID[recs[i].ID]; !known {
			own.byID[recs[i].ID] = len(own.recs)
		}
		own.recs = append(own.recs, copyOf(&recs[i]))
	}
	return nil
}

// LookupBeside implements [contract.Outbox].
func (s *Store) LookupBeside(ctx context.Context, tx contract.Tx, ids []string, found func(contract.Record)) (contract.Horizon, error) {
	own, err := s.ownTx(tx)
	if err != nil {
		return contract.Horizon{}, err
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, id := range ids {
		if r := s.byID[id]; r != nil {
			found(copyOf(&r.Record))
		} else if staged := s.stagedIDs[id]; len(staged) > 0 {
			rec := copyOf(staged[0])
			rec.Seq = 0
			found(rec)
		} else if i, known := own.byID[id]; known {
			found(copyOf(&own.recs[i]))
		}
	}
	return s.state.Horizon, ctx.Err()
}

// Staged implements [contract.Outbox].
func (s *Store) Staged(_ context.Context, maxRecords, maxBytes int) (transactions [][]contract.Record, err error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for i := 0; i < len(s.staged) && maxRecords > 0 && maxBytes > 0; i++ {
		recs := make([]contract.Record, len(s.staged[i]))
		for j := range recs {
			recs[j] = copyOf(&s.staged[i][j])
			maxBytes -= recs[j].Size()
		}
		maxRecords -= len(recs)
		transactions = append(transactions, recs)
	}
	return transactions, nil
}

// stagedFirst reports whether the numbers are still staged. They are given out at commit,
// so a move is always of the first records.
func (s *Store) stagedFirst(numbers []int64) bool {
	return len(numbers) == 0 || len(s.staged) > 0 && s.staged[0][0].Seq == numbers[0]
}

func (s *Store) unstage(c contract.Commit) {
	for left := len(c.Unstage); left > 0; {
		for _, r := range s.staged[0] {
			s.stagedIDs[r.ID] = s.stagedIDs[r.ID][1:]
			if len(s.stagedIDs[r.ID]) == 0 {
				delete(s.stagedIDs, r.ID)
			}
			s.countStagedVersion(&r, -1)
			left--
		}
		s.staged[0] = nil
		s.staged = s.staged[1:]
	}
	for _, r := range c.Reject {
		s.lastRejected++
		r.Seq = s.lastRejected
		s.rejected = append(s.rejected, r)
	}
}

// Rejections implements [contract.Outbox].
func (s *Store) Rejections(_ context.Context, after int64, maxRecords, maxBytes int) ([]contract.Rejection, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	rest := s.rejected[sort.Search(len(s.rejected), func(i int) bool { return s.rejected[i].Seq > after }):]
	page := slices.Clone(rest[:min(len(rest), maxRecords)])
	for i := range page {
		page[i].Record = copyOf(&page[i].Record)
		maxBytes -= page[i].Size()
		if maxBytes <= 0 {
			return page[:i+1], nil
		}
	}
	return page, nil
}

// DeleteRejections implements [contract.Outbox].
func (s *Store) DeleteRejections(ctx context.Context, numbers []int64) (int64, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	before := len(s.rejected)
	s.rejected = slices.DeleteFunc(s.rejected, func(r contract.Rejection) bool { return slices.Contains(numbers, r.Seq) })
	return int64(before - len(s.rejected)), ctx.Err()
}
