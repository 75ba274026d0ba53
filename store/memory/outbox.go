package memory

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/kfka-go/eventlog/store/contract"
)

// Tx stands in for a SQL transaction in calls of PublishTx. One goroutine at a time may use it.
type Tx struct {
	store *Store
	recs  []contract.Record
	byID  map[string]int // the first place of each ID in recs
	ended bool
}

var errEnded = errors.New("memory: the transaction has ended")

// Begin starts a transaction.
func (s *Store) Begin() *Tx { return &Tx{store: s, byID: map[string]int{}} }

// Commit publishes what PublishTx has added.
func (tx *Tx) Commit() error {
	if err := tx.Rollback(); err != nil {
		return err
	}
	s := tx.store
	s.mu.Lock()
	defer s.mu.Unlock()
	for i := range tx.recs {
		s.lastStaged++
		tx.recs[i].Seq = s.lastStaged
		s.stagedIDs[tx.recs[i].ID] = append(s.stagedIDs[tx.recs[i].ID], &tx.recs[i])
	}
	if len(tx.recs) > 0 {
		s.staged = append(s.staged, tx.recs)
	}
	return nil
}

// Rollback ends the transaction without publishing.
func (tx *Tx) Rollback() error {
	if tx.ended {
		return errEnded
	}
	tx.ended = true
	return nil
}

func (s *Store) ownTx(tx contract.Tx) (*Tx, error) {
	own, ok := tx.(*Tx)
	switch {
	case !ok || own == nil || own.store != s:
		return nil, fmt.Errorf("the memory store takes only a transaction from its own Begin, not this %T", tx)
	case own.ended:
		return nil, errEnded
	}
	return own, nil
}

// Stage implements [contract.Outbox].
func (s *Store) Stage(_ context.Context, tx contract.Tx, recs []contract.Record) error {
	own, err := s.ownTx(tx)
	if err != nil {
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

// stagedFirst reports whether the keys are still staged. They are given out at commit,
// so a move is always of the first records.
func (s *Store) stagedFirst(keys []int64) bool {
	return len(keys) == 0 || len(s.staged) > 0 && s.staged[0][0].Seq == keys[0]
}

func (s *Store) unstage(c contract.Commit) {
	for left := len(c.Unstage); left > 0; {
		for _, r := range s.staged[0] {
			s.stagedIDs[r.ID] = s.stagedIDs[r.ID][1:]
			if len(s.stagedIDs[r.ID]) == 0 {
				delete(s.stagedIDs, r.ID)
			}
			left--
		}
		s.staged[0] = nil
		s.staged = s.staged[1:]
	}
	for _, r := range c.Reject {
		r.Seq = int64(len(s.rejected) + 1)
		s.rejected = append(s.rejected, r)
	}
}

// Rejections implements [contract.Outbox].
func (s *Store) Rejections(_ context.Context, after int64, maxRecords, maxBytes int) ([]contract.Rejection, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	rest := s.rejected[min(max(after, 0), int64(len(s.rejected))):]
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
