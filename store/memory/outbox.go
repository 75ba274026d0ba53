package memory

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/kfka-go/eventlog/kfka"
)

var _ kfka.Outbox = (*Store)(nil)

// Tx stands in for a SQL transaction in calls of PublishTx. One goroutine at a time may use it.
type Tx struct {
	store *Store
	recs  []kfka.Record
	ended bool
}

var errEnded = errors.New("memory: the transaction has ended")

// Begin starts a transaction.
func (s *Store) Begin() *Tx { return &Tx{store: s} }

// Commit publishes what PublishTx has added.
func (tx *Tx) Commit() error {
	if err := tx.Rollback(); err != nil {
		return err
	}
	s := tx.store
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range tx.recs {
		s.lastStaged++
		r.Seq = s.lastStaged
		s.staged = append(s.staged, r)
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

// Stage implements [kfka.Outbox].
func (s *Store) Stage(_ context.Context, tx kfka.Tx, recs []kfka.Record) error {
	own, ok := tx.(*Tx)
	switch {
	case !ok || own == nil || own.store != s:
		return fmt.Errorf("the memory store takes only a transaction from its own Begin, not this %T", tx)
	case own.ended:
		return errEnded
	}
	for i := range recs {
		own.recs = append(own.recs, copyOf(&recs[i]))
	}
	return nil
}

// Beside implements [kfka.Outbox].
func (s *Store) Beside(kfka.Tx) (kfka.MessageStore, error) { return s, nil }

// Staged implements [kfka.Outbox].
func (s *Store) Staged(_ context.Context, maxRecords, maxBytes int) (recs []kfka.Record, err error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for i := 0; i < min(len(s.staged), maxRecords) && maxBytes > 0; i++ {
		recs, maxBytes = append(recs, copyOf(&s.staged[i])), maxBytes-s.staged[i].Size()
	}
	return recs, nil
}

// Sequence implements [kfka.Outbox]. Keys are given out at commit, so a move is
// always of the first records.
func (s *Store) Sequence(_ context.Context, move kfka.Move) (int64, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.staged) == 0 || s.staged[0].Seq != move.Keys[0] {
		return 0, kfka.ErrUnstaged
	}
	first, err := s.add(newRows(move.Append))
	if err != nil {
		return 0, err
	}
	clear(s.staged[:len(move.Keys)])
	s.staged = s.staged[len(move.Keys):]
	for _, r := range move.Reject {
		r.Seq = int64(len(s.rejected) + 1)
		s.rejected = append(s.rejected, r)
	}
	return first, nil
}

// Rejections implements [kfka.Outbox].
func (s *Store) Rejections(_ context.Context, after int64, maxRecords, maxBytes int) ([]kfka.Rejection, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	rest := s.rejected[min(max(after, 0), int64(len(s.rejected))):]
	page := slices.Clone(rest[:min(len(rest), maxRecords)])
	for i := range page {
		if page[i].Record, maxBytes = copyOf(&page[i].Record), maxBytes-page[i].Size(); maxBytes <= 0 {
			return page[:i+1], nil
		}
	}
	return page, nil
}
