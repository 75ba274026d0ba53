package memory

import (
	"context"
	"errors"
	"fmt"
	"maps"

	"github.com/kfka-go/eventlog/store/contract"
)

// Tx stands in for a SQL transaction in calls of PublishTx, ScheduleTx and CancelTx. One
// goroutine at a time may use it.
type Tx struct {
	store    *Store
	recs     []contract.Record
	byID     map[string]int         // the first place of each ID in recs
	versions map[contract.Key]int64 // of the keys that it holds
	// scheduled has the IDs that it holds, each with its record, or with nil if it is cancelled.
	scheduled map[string]*contract.Scheduled

	waitsFor *Tx // guarded by the store's mutex
	ended    chan struct{}
}

var (
	errEnded    = errors.New("memory: the transaction has ended")
	errDeadlock = errors.New("memory: deadlock: two transactions wait for each other")
)

// Begin starts a transaction.
func (s *Store) Begin() *Tx {
	return &Tx{
		store: s, byID: map[string]int{}, versions: map[contract.Key]int64{}, scheduled: map[string]*contract.Scheduled{},
		ended: make(chan struct{}),
	}
}

// Commit publishes, schedules and cancels what the transaction has been given.
func (tx *Tx) Commit() error {
	s := tx.store
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := tx.end(); err != nil {
		return err
	}
	s.stage(tx.recs)
	maps.Copy(s.versions, tx.versions)
	s.schedule.apply(tx.scheduled)
	return nil
}

// Rollback ends the transaction and discards what it has been given.
func (tx *Tx) Rollback() error {
	tx.store.mu.Lock()
	defer tx.store.mu.Unlock()
	return tx.end()
}

// end gives up what the transaction holds. The caller holds the store's mutex.
func (tx *Tx) end() error {
	if tx.hasEnded() {
		return errEnded
	}
	for key := range tx.versions {
		delete(tx.store.holders, key)
	}
	for id := range tx.scheduled {
		delete(tx.store.schedule.holders, id)
	}
	close(tx.ended)
	return nil
}

func (tx *Tx) hasEnded() bool {
	select {
	case <-tx.ended:
		return true
	default:
		return false
	}
}

// whenFree calls take under the store's mutex until it names no transaction to wait for.
func (tx *Tx) whenFree(ctx context.Context, take func() (holder *Tx)) error {
	for {
		holder, err := tx.tryTaking(take)
		if holder == nil {
			return err
		}
		select {
		case <-holder.ended:
		case <-ctx.Done():
			_, _ = tx.tryTaking(func() *Tx { return nil }) // it waits for nobody now
			return ctx.Err()
		}
	}
}

func (tx *Tx) tryTaking(take func() *Tx) (holder *Tx, err error) {
	tx.store.mu.Lock()
	defer tx.store.mu.Unlock()
	tx.waitsFor = nil
	holder = take()
	for other := holder; other != nil; other = other.waitsFor {
		if other == tx {
			return nil, errDeadlock
		}
	}
	tx.waitsFor = holder
	return holder, nil
}

func (s *Store) ownTx(tx contract.Tx) (*Tx, error) {
	own, ok := tx.(*Tx)
	switch {
	case !ok || own == nil || own.store != s:
		return nil, fmt.Errorf("the memory store takes only a transaction from its own Begin, not this %T", tx)
	case own.hasEnded():
		return nil, errEnded
	}
	return own, nil
}
