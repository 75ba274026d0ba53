package memory

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/kfka-go/eventlog/store/contract"
)

// schedule is the records that wait for their times. The store's mutex guards it.
type schedule struct {
	queue    []*contract.Scheduled // in the order of their places; a record that is not in byNumber has gone
	byNumber map[int64]*contract.Scheduled
	byID     map[string]*contract.Scheduled // stubs too
	holders  map[string]*Tx                 // by ID
	last     int64
}

func newSchedule() schedule {
	return schedule{byNumber: map[int64]*contract.Scheduled{}, byID: map[string]*contract.Scheduled{}, holders: map[string]*Tx{}}
}

func comparePlaces(r *contract.Scheduled, p contract.Place) int {
	return cmp.Or(r.Due.Compare(p.Due), cmp.Compare(r.Seq, p.Number))
}

func byPlace(a, b *contract.Scheduled) int { return comparePlaces(a, b.Place()) }

func (s *schedule) nextDue() time.Time {
	if len(s.queue) == 0 {
		return time.Time{}
	}
	return s.queue[0].Due
}

// apply carries out what a transaction has scheduled and cancelled.
func (s *schedule) apply(changes map[string]*contract.Scheduled) {
	for id := range changes {
		if old := s.byID[id]; old != nil && !old.IsStub() {
			s.delete(old.Seq)
		}
	}
	added := slices.DeleteFunc(slices.Collect(maps.Values(changes)), func(r *contract.Scheduled) bool { return r == nil })
	if len(added) == 0 {
		return
	}
	slices.SortFunc(added, byPlace)
	for _, r := range added {
		s.byID[r.ID], s.byNumber[r.Seq] = r, r
	}
	first, _ := slices.BinarySearchFunc(s.queue, added[0], byPlace)
	s.queue = slices.Insert(s.queue, first, added...)
	if later := s.queue[first:]; len(added) > 1 && !slices.IsSortedFunc(later, byPlace) {
		slices.SortFunc(later, byPlace)
	}
}

// checkFree fails unless a commit can replace the records with these numbers.
func (s *schedule) checkFree(numbers []int64) error {
	for _, number := range numbers {
		r := s.byNumber[number]
		if r == nil {
			return contract.ErrUnstaged
		}
		if s.holders[r.ID] != nil {
			return fmt.Errorf("%w: an open transaction has cancelled %q", contract.ErrUnavailable, r.ID)
		}
	}
	return nil
}

func (s *schedule) delete(numbers ...int64) {
	for _, number := range numbers {
		r := s.byNumber[number]
		delete(s.byID, r.ID)
		delete(s.byNumber, number)
		r.Record = contract.Record{Seq: number}
	}
	hasGone := func(r *contract.Scheduled) bool { return s.byNumber[r.Seq] == nil }
	for len(s.queue) > 0 && hasGone(s.queue[0]) {
		s.queue = s.queue[1:]
	}
	if len(s.queue) > 2*len(s.byNumber) {
		s.queue = slices.DeleteFunc(s.queue, hasGone)
	}
}

// inTx runs work in the caller's transaction, or else in a transaction of its own.
func (s *Store) inTx(tx contract.Tx, work func(*Tx) error) error {
	if tx != nil {
		own, err := s.ownTx(tx)
		if err != nil {
			return err
		}
		return work(own)
	}
	own := s.Begin()
	defer func() { _ = own.Rollback() }() // which fails after a commit
	if err := work(own); err != nil {
		return err
	}
	return own.Commit()
}

// find returns the scheduled record or stub with the ID as the transaction sees it, or nil.
func (tx *Tx) find(id string) *contract.Scheduled {
	if r, changed := tx.scheduled[id]; changed {
		return r
	}
	return tx.store.schedule.byID[id]
}

// holder returns another transaction that holds the ID, or nil.
func (tx *Tx) holder(id string) *Tx {
	if holder := tx.store.schedule.holders[id]; holder != tx {
		return holder
	}
	return nil
}

func (tx *Tx) reschedule(id string, r *contract.Scheduled) {
	tx.store.schedule.holders[id] = tx
	tx.scheduled[id] = r
}

// Schedule implements [contract.Scheduler].
func (s *Store) Schedule(ctx context.Context, tx contract.Tx, recs []contract.Scheduled) error {
	return s.inTx(tx, func(tx *Tx) error {
		var taken error
		err := tx.whenFree(ctx, func() *Tx {
			for i := range recs {
				if holder := tx.holder(recs[i].ID); holder != nil {
					return holder
				}
				if tx.find(recs[i].ID) != nil {
					taken = fmt.Errorf("%w: %q", contract.ErrDuplicateID, recs[i].ID)
					return nil
				}
			}
			for i := range recs {
				r := &contract.Scheduled{Record: copyOf(&recs[i].Record), Due: recs[i].Due}
				s.schedule.last++
				r.Seq = s.schedule.last
				tx.reschedule(r.ID, r)
			}
			return nil
		})
		return cmp.Or(err, taken)
	})
}

// LookupScheduled implements [contract.Scheduler].
func (s *Store) LookupScheduled(ctx context.Context, tx contract.Tx, ids []string, found func(contract.Record)) (contract.Horizon, error) {
	var h contract.Horizon
	err := s.inTx(tx, func(tx *Tx) error {
		s.mu.RLock()
		defer s.mu.RUnlock()
		for _, id := range ids {
			if r := s.byID[id]; r != nil {
				found(copyOf(&r.Record))
			}
			if r := tx.find(id); r != nil {
				rec := copyOf(&r.Record)
				rec.Seq = 0
				found(rec)
			}
		}
		h = s.state.Horizon
		return ctx.Err()
	})
	return h, err
}

// Cancel implements [contract.Scheduler].
func (s *Store) Cancel(ctx context.Context, tx contract.Tx, id string) (found bool, err error) {
	err = s.inTx(tx, func(tx *Tx) error {
		return tx.whenFree(ctx, func() *Tx {
			if r := tx.find(id); r == nil || r.IsStub() {
				return nil
			}
			if holder := tx.holder(id); holder != nil {
				return holder
			}
			found = true
			tx.reschedule(id, nil)
			return nil
		})
	})
	return found, err
}

// Scheduled implements [contract.Scheduler].
func (s *Store) Scheduled(ctx context.Context, q contract.ScheduleQuery) (page []contract.Scheduled, err error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	q.After.Number++
	first, _ := slices.BinarySearchFunc(s.schedule.queue, q.After, comparePlaces)
	for _, r := range s.schedule.queue[first:] {
		if len(page) == q.MaxRecords || q.MaxBytes <= 0 || !q.DueBy.IsZero() && r.Due.After(q.DueBy) {
			break
		}
		if s.schedule.byNumber[r.Seq] != nil && r.Matches(q.Filter) {
			page = append(page, contract.Scheduled{Record: copyOf(&r.Record), Due: r.Due})
			q.MaxBytes -= r.Size()
		}
	}
	return page, ctx.Err()
}

// EraseScheduled implements [contract.Scheduler].
func (s *Store) EraseScheduled(ctx context.Context, numbers []int64) (erased int64, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, number := range numbers {
		if r := s.schedule.byNumber[number]; r != nil {
			stub := &contract.Scheduled{Record: contract.Stub(0, r.ID, contract.Erased)}
			s.schedule.delete(number)
			s.schedule.byID[stub.ID] = stub
			erased++
		}
	}
	return erased, ctx.Err()
}
