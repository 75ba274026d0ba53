package sqlstore

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"slices"

	"github.com/kfka-go/eventlog/internal/base/batch"
	"github.com/kfka-go/eventlog/predicate"
	"github.com/kfka-go/eventlog/store/contract"
)

// Schedule implements [contract.Scheduler]. In a transaction it returns the driver's errors as they are.
func (s *Store) Schedule(ctx context.Context, tx contract.Tx, scheduled []contract.Scheduled) error {
	if tx == nil {
		return s.transact(ctx, func(ctx context.Context, tx Querier) error { return s.insertScheduled(ctx, tx, scheduled) })
	}
	caller, err := s.join(ctx, tx)
	if err != nil {
		return err
	}
	if err := s.checkText(ctx, caller, recordsOf(scheduled)); err != nil {
		return err
	}
	for i := range scheduled {
		caller.noteRescheduled(scheduled[i].ID)
	}
	return s.insertScheduled(ctx, caller, scheduled)
}

func recordsOf(scheduled []contract.Scheduled) []contract.Record {
	recs := make([]contract.Record, len(scheduled))
	for i := range scheduled {
		recs[i] = scheduled[i].Record
	}
	return recs
}

func (s *Store) insertScheduled(ctx context.Context, tx Querier, scheduled []contract.Scheduled) error {
	return s.insert(ctx, tx, s.cfg.Scheduled, "due_us", recordsOf(scheduled), func(b *builder, i int) {
		if scheduled[i].IsStub() {
			b.sql("NULL")
		} else {
			b.arg(scheduled[i].Due.UnixMicro())
		}
	})
}

// LookupScheduled implements [contract.Scheduler]. Only the transaction sees what it has
// scheduled or cancelled itself.
func (s *Store) LookupScheduled(ctx context.Context, tx contract.Tx, ids []string, found func(contract.Record)) (contract.Horizon, error) {
	if tx == nil {
		return s.lookUpAlsoIn(ctx, s.cfg.Scheduled, ids, found)
	}
	caller, err := s.join(ctx, tx)
	if err != nil {
		return contract.Horizon{}, err
	}
	own, others := caller.splitRescheduled(ids)
	if _, err := s.within(caller).lookUpAlsoIn(ctx, s.cfg.Scheduled, own, found); err != nil {
		return contract.Horizon{}, err
	}
	return s.beside(caller).lookUpAlsoIn(ctx, s.cfg.Scheduled, others, found)
}

// Cancel implements [contract.Scheduler]. It deletes by the primary key, because in MySQL a
// DELETE by an ID that is not there would lock out its neighbours.
func (s *Store) Cancel(ctx context.Context, tx contract.Tx, id string) (bool, error) {
	if tx != nil {
		return s.cancelInside(ctx, tx, id)
	}
	for { // a transaction may have given the record another time, and so another number
		numbers, err := s.numberOf(ctx, id)
		if err != nil || len(numbers) == 0 {
			return false, err
		}
		n, err := s.exec(ctx, s.deletingByKey(s.cfg.Scheduled, numbers))
		if err != nil || n > 0 {
			return n > 0, err
		}
	}
}

func (s *Store) cancelInside(ctx context.Context, tx contract.Tx, id string) (bool, error) {
	caller, err := s.join(ctx, tx)
	if err != nil {
		return false, err
	}
	if err := s.checkText(ctx, caller, []contract.Record{{ID: id}}); err != nil {
		return false, err
	}
	view := s.beside(caller)
	if own, _ := caller.splitRescheduled([]string{id}); len(own) > 0 {
		view = s.within(caller)
	}
	numbers, err := view.numberOf(ctx, id)
	if err != nil || len(numbers) == 0 {
		return false, err
	}
	n, err := s.deletingByKey(s.cfg.Scheduled, numbers).exec(ctx, caller)
	if err != nil {
		return false, err
	}
	if n > 0 {
		caller.noteRescheduled(id)
		return true, nil
	}
	return false, view.refuseUnseen(ctx, id)
}

var errUnseen = errors.New("the message has been scheduled anew since the transaction began; try again in a new transaction")

// refuseUnseen fails if a message that a transaction could not delete is scheduled all the same.
func (s *Store) refuseUnseen(ctx context.Context, id string) error {
	if s.via != nil { // a look would show the transaction's own snapshot
		return nil
	}
	numbers, err := s.numberOf(ctx, id)
	if len(numbers) > 0 {
		return errUnseen
	}
	return err
}

// numberOf returns the number of the scheduled record with the ID, if there is one.
func (s *Store) numberOf(ctx context.Context, id string) ([]int64, error) {
	b := s.build("SELECT seq FROM ", s.cfg.Scheduled, " WHERE due_us IS NOT NULL AND id = ").value(id).sql(" LIMIT 1")
	return queryAll(ctx, s, b.done(), scanOne[int64])
}

// waiting is a scheduled row's number and size.
type waiting struct {
	number int64
	size   int
}

// Scheduled implements [contract.Scheduler].
func (s *Store) Scheduled(ctx context.Context, q contract.ScheduleQuery) (page []contract.Scheduled, err error) {
	err = s.reading(ctx, func(ctx context.Context, on *Store) error {
		for page = nil; len(page) == 0; { // a whole page can go between its two queries
			first, err := on.firstWaiting(ctx, q)
			if err != nil || len(first) == 0 {
				return err
			}
			page, err = on.loadScheduled(ctx, first[:batch.Len(first, q.MaxRecords, q.MaxBytes, func(w *waiting) int { return w.size })])
			if err != nil {
				return err
			}
		}
		return nil
	})
	return page, err
}

// firstWaiting asks for the rest of one instant apart from later instants, since no single
// condition lets every database begin in the middle of an instant.
func (s *Store) firstWaiting(ctx context.Context, q contract.ScheduleQuery) ([]waiting, error) {
	after := q.After.Due.UnixMicro()
	if q.After.Number > 0 {
		rest, err := s.selectWaiting(ctx, q, s.build("due_us = ").bound(after).sql(" AND seq > ").bound(q.After.Number).done())
		if err != nil || len(rest) > 0 {
			return rest, err
		}
	}
	return s.selectWaiting(ctx, q, s.build("due_us > ").bound(after).done())
}

func (s *Store) selectWaiting(ctx context.Context, q contract.ScheduleQuery, place statement) ([]waiting, error) {
	b := s.build("SELECT seq, size FROM ", s.cfg.Scheduled)
	if keys := q.Filter.TermsIn(predicate.FieldKey); keys != nil {
		b.sql(s.engine.UseIndex(s.cfg.Scheduled+"_key"), " WHERE ").inKeys(valuesOf(keys)).sql(" AND ")
	} else {
		b.sql(s.engine.UseIndex(s.cfg.Scheduled+"_due"), " WHERE ")
	}
	b.include(place).include(s.newSearch(contract.Query{Filter: q.Filter}).filter)
	if !q.DueBy.IsZero() {
		b.sql(" AND due_us <= ").bound(q.DueBy.UnixMicro())
	}
	b.sql(" ORDER BY due_us, seq").fragment(s.engine.Limit(q.MaxRecords))
	return queryAll(ctx, s, b.done(), func(rows *sql.Rows) (w waiting, err error) {
		err = rows.Scan(&w.number, &w.size)
		return w, err
	})
}

func (s *Store) loadScheduled(ctx context.Context, rows []waiting) ([]contract.Scheduled, error) {
	numbers := make([]int64, len(rows))
	for i, w := range rows {
		numbers[i] = w.number
	}
	slices.Sort(numbers)
	page, err := s.queryScheduled(ctx, s.selectScheduled().amongSeqs(numbers).done())
	slices.SortFunc(page, func(a, b contract.Scheduled) int { return cmp.Or(a.Due.Compare(b.Due), cmp.Compare(a.Seq, b.Seq)) })
	return page, err
}

// selectScheduled begins a statement for [Store.queryScheduled], up to its WHERE.
func (s *Store) selectScheduled() *builder {
	return s.build("SELECT ", recordColumns(s.engine), ", payload, due_us FROM ", s.cfg.Scheduled, s.engine.UseIndex(""), " WHERE ")
}

func (s *Store) queryScheduled(ctx context.Context, st statement) ([]contract.Scheduled, error) {
	var due sql.Null[int64]
	scanner := newRecordScanner()
	scanner.dest = append(scanner.dest, &due)
	return queryAll(ctx, s, st, func(rows *sql.Rows) (row contract.Scheduled, err error) {
		row.Record, err = scanner.scan(rows)
		if due.Valid {
			row.Due = fromMicros(due.V)
		}
		return row, err
	})
}

// EraseScheduled implements [contract.Scheduler]. A stub gets a new number, so that a
// Manager that has already read the record fails to replace it.
func (s *Store) EraseScheduled(ctx context.Context, numbers []int64) (total int64, err error) {
	for chunk := range slices.Chunk(numbers, removalRows) {
		var erased int
		erase := func(ctx context.Context, tx Querier) (err error) {
			erased, err = s.within(tx).stubScheduled(ctx, chunk)
			return err
		}
		for {
			err = repeat(ctx, func() error { return s.transact(ctx, erase) })
			if !errors.Is(err, contract.ErrUnstaged) { // which says that some of the records have gone meanwhile
				break
			}
		}
		if err != nil {
			return total, err
		}
		total += int64(erased)
	}
	return total, nil
}

// stubScheduled runs in a transaction.
func (s *Store) stubScheduled(ctx context.Context, numbers []int64) (int, error) {
	b := s.build("SELECT seq, id FROM ", s.cfg.Scheduled, " WHERE due_us IS NOT NULL AND ").inSeqs(numbers)
	stubs, err := queryAll(ctx, s, b.done(), func(rows *sql.Rows) (contract.Scheduled, error) {
		var number int64
		var id string
		err := rows.Scan(&number, &id)
		return contract.Scheduled{Record: contract.Stub(number, id, contract.Erased)}, err
	})
	if err != nil {
		return 0, err
	}
	found := make([]int64, len(stubs))
	for i := range stubs {
		found[i] = stubs[i].Seq
	}
	if err := s.deleteEach(ctx, s.via, s.cfg.Scheduled, found); err != nil {
		return 0, err
	}
	return len(stubs), s.insertScheduled(ctx, s.via, stubs)
}
