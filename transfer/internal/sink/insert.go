package sink

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/kfka-go/eventlog/transfer/internal/data"
	"github.com/kfka-go/eventlog/transfer/internal/dialect"
)

const (
	// overlapPatience is how long a batch that has been sent early waits for the batch before it,
	// which may itself be waiting for the early batch's locks.
	overlapPatience = time.Second
	deadlockTries   = 3
)

func (t *Table) isRowFault(err error) bool {
	if !t.table.CanUndo && len(t.written.key) == 0 { // some rows may be in, and nothing could tell which
		return false
	}
	return errors.Is(err, errKeyTaken) || errors.Is(err, dialect.ErrChanged) || t.db.IsRowFault(err)
}

func (t *Table) prepare(rows []data.Row, policy AtBadRow) Job {
	var slab data.Slab[data.Value]
	c := convert(rows, policy, func(row data.Row) (data.Row, error) { return t.written.fit(row, &slab) })
	fitted := formsOf(c.items)
	mayOverlap := len(c.items) > 0 && t.takesBatchesEarly()
	var whole dialect.Work
	if len(c.items) > 0 {
		whole = t.insertion(fitted)
	}
	return func(ctx context.Context, turn Turn) (Outcome, error) {
		if mayOverlap {
			isStored, err := t.storeEarly(ctx, turn, whole, fitted)
			if err != nil {
				return Outcome{}, err
			}
			if isStored {
				return Outcome{Written: len(c.items), Rejected: c.rejected}, nil
			}
		}
		return c.storeInTurn(ctx, turn, func(part []item[data.Row]) error {
			if len(part) == len(c.items) {
				return t.store(ctx, fitted, whole)
			}
			return t.store(ctx, formsOf(part), t.insertion(formsOf(part)))
		}, t.isRowFault)
	}
}

// takesBatchesEarly reports whether a batch may be sent before the last has been committed.
func (t *Table) takesBatchesEarly() bool {
	dependsOnOrder := t.numbersRows() || t.table.HasTriggers
	mayRepeatKeys := t.Upsert && !slices.Equal(t.source.Key, t.table.Key) // two batches would wait for each other's locks
	return t.db.Writers() > 1 && t.table.CanUndo && !t.isDryRun && !dependsOnOrder && !mayRepeatKeys
}

// numbersRows reports whether the table has a column that the source does not fill, and that may be a counter.
func (t *Table) numbersRows() bool {
	return slices.ContainsFunc(t.table.Columns, func(c data.Column) bool {
		return c.HasDefault && c.Kind.IsNumber() && !data.Has(t.written.schema.Columns, c.Name)
	})
}

// storeEarly sends a batch beside the batch before, and commits it second. Whatever goes wrong before
// the commit is left for a try in turn to find.
func (t *Table) storeEarly(ctx context.Context, turn Turn, insertion dialect.Work, rows []data.Row) (isStored bool, err error) {
	isCommitting := false
	err = t.db.Do(ctx, dialect.Writing, func(ctx context.Context, s *dialect.Session) error {
		if err := insertion(ctx, s); err != nil {
			return err
		}
		waiting, cancel := context.WithTimeout(ctx, overlapPatience)
		defer cancel()
		err := turn.Await(waiting)
		if err == nil {
			err = t.writer.Conclude(ctx, s, rows)
		}
		isCommitting = err == nil
		return err
	})
	if !isCommitting {
		return false, nil
	}
	return err == nil, err
}

// store passes over the rows that are there already.
func (t *Table) store(ctx context.Context, rows []data.Row, insertion dialect.Work) error {
	mayBeThere := len(t.written.key) > 0 && !t.Upsert
	if t.isDryRun && t.exists && mayBeThere {
		if _, err := t.absent(ctx, t.table.Name, rows, t.reading); err != nil {
			return err
		}
	}
	err := t.commit(ctx, rows, insertion)
	if err == nil || !mayBeThere || !t.isRowFault(err) {
		return err
	}
	absent, lookErr := t.absent(ctx, t.writer.Name, rows, t.inSession)
	switch {
	case lookErr != nil:
		return lookErr
	case len(absent) == len(rows):
		return err
	case len(absent) == 0: // an earlier load by other means may have left the counters behind
		return t.commit(ctx, rows, func(context.Context, *dialect.Session) error { return nil })
	}
	return t.commit(ctx, rows, t.insertion(absent))
}

func (t *Table) commit(ctx context.Context, rows []data.Row, insertion dialect.Work) (err error) {
	for range deadlockTries {
		err = t.inSession(ctx, func(ctx context.Context, s *dialect.Session) error {
			if err := insertion(ctx, s); err != nil {
				return err
			}
			return t.writer.Conclude(ctx, s, rows)
		})
		if !t.db.IsDeadlock(err) || !t.table.CanUndo {
			break
		}
	}
	return err
}

type runner func(context.Context, dialect.Work) error

// inSession does all of work or nothing, in the table that takes the rows.
func (t *Table) inSession(ctx context.Context, work dialect.Work) error {
	if t.isDryRun {
		return t.rehearsal.Try(ctx, work)
	}
	return t.db.Do(ctx, dialect.Writing, work)
}

func (t *Table) reading(ctx context.Context, work dialect.Work) error {
	return t.db.Do(ctx, dialect.ReadingTable, work)
}

// insertion does at once all that needs no database.
func (t *Table) insertion(rows []data.Row) dialect.Work {
	if t.Upsert {
		rows = t.lastOfEachKey(rows)
	}
	send := t.writer.Insertion(rows)
	return func(ctx context.Context, s *dialect.Session) error {
		expected, err := t.written.respell(ctx, s, rows)
		if err == nil {
			err = send(ctx, s)
		}
		if err != nil || !t.Upsert || !t.mayUpsertAnother() {
			return err
		}
		return t.checkUpserted(ctx, s, expected)
	}
}

func (t *Table) lastOfEachKey(rows []data.Row) (last []data.Row) {
	places := map[string]int{}
	for _, row := range rows {
		key := t.written.keyOf(row)
		if place, isRepeat := places[key]; isRepeat {
			last[place] = row
			continue
		}
		places[key] = len(last)
		last = append(last, row)
	}
	return last
}
