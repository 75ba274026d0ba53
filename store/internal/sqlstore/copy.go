package sqlstore

import (
	"context"
	"database/sql"
	"slices"

	"github.com/kfka-go/eventlog/internal/base/batch"
	"github.com/kfka-go/eventlog/store/contract"
)

const (
	exportRows  = 2000
	exportBytes = 4 << 20
)

// Export implements [contract.Copier].
func (s *Store) Export(ctx context.Context, after, through int64) (rows []contract.Row, err error) {
	err = s.reading(ctx, func(ctx context.Context, on *Store) error {
		for rows = nil; len(rows) == 0; { // eviction can take a whole page between its two queries
			entries, err := on.Entries(ctx, contract.Range{After: after, Through: through, Limit: exportRows})
			if err != nil || len(entries) == 0 {
				return err
			}
			rows, err = on.exportPage(ctx, after, entries)
			if err != nil {
				return err
			}
		}
		return nil
	})
	return rows, err
}

// exportPage loads as many of the entries as make one page.
func (s *Store) exportPage(ctx context.Context, after int64, entries []contract.Entry) ([]contract.Row, error) {
	n := batch.Len(entries, exportRows, exportBytes, entrySize)
	var appended int64
	scanner := newRecordScanner()
	scanner.dest = append(scanner.dest, &appended)
	b := s.build("SELECT ", recordColumns(s.engine), ", payload, appended_us FROM ", s.cfg.Messages, " WHERE ")
	b.between(after, entries[n-1].Seq)
	return queryAll(ctx, s, b.ordered(false, exportRows).done(), func(rows *sql.Rows) (contract.Row, error) {
		rec, err := scanner.scan(rows)
		return contract.Row{Record: rec, Appended: fromMicros(appended)}, err
	})
}

// Import implements [contract.Copier].
func (s *Store) Import(ctx context.Context, rows []contract.Row) error {
	var last int64
	for i := range rows {
		last = max(last, rows[i].Seq)
	}
	if err := s.keepCounter(ctx, last); err != nil {
		return err
	}
	return s.transact(ctx, func(ctx context.Context, tx Querier) error {
		// A stub that holds one of these IDs is stale: the source has freed the ID since the stub was copied.
		freeing := s.build("DELETE FROM ", s.cfg.Messages, " WHERE topic = '' AND ").inValues("id", idsOf(rows))
		if err := execAll(ctx, tx, freeing); err != nil {
			return err
		}
		return s.insertRows(ctx, tx, rows)
	})
}

func idsOf(rows []contract.Row) (ids []string) {
	for i := range rows {
		ids = append(ids, rows[i].ID)
	}
	return ids
}

func (s *Store) insertRows(ctx context.Context, tx Querier, rows []contract.Row) error {
	recs := make([]contract.Record, len(rows))
	for i := range rows {
		recs[i] = rows[i].Record
	}
	return s.insert(ctx, tx, s.cfg.Messages, "seq, appended_us", recs, func(b *builder, i int) {
		seq := rows[i].Seq
		if rows[i].IsStub() {
			seq = -seq
		}
		b.arg(seq).sql(",").arg(rows[i].Appended.UnixMicro())
	})
}

// ImportStubs implements [contract.Copier].
func (s *Store) ImportStubs(ctx context.Context, stubs []contract.Row) error {
	var erased []int64
	for _, stub := range stubs {
		if stub.Type == string(contract.Erased) {
			erased = append(erased, stub.Seq)
		}
	}
	return s.transact(ctx, func(ctx context.Context, tx Querier) error {
		if len(erased) > 0 {
			if _, err := s.deleting(erased).exec(ctx, tx); err != nil {
				return err
			}
		}
		b := s.build("SELECT id FROM ", s.cfg.Messages, " WHERE ").inValues("id", idsOf(stubs))
		taken, err := queryAll(ctx, s.within(tx), b.done(), scanOne[string])
		if err != nil {
			return err
		}
		slices.Sort(taken)
		return s.insertRows(ctx, tx, slices.DeleteFunc(slices.Clone(stubs), func(stub contract.Row) bool {
			_, isTaken := slices.BinarySearch(taken, stub.ID)
			return isTaken
		}))
	})
}

// ExportVersions implements [contract.Copier].
func (s *Store) ExportVersions(ctx context.Context, after string) ([]contract.KeyVersion, error) {
	b := s.build("SELECT digest, version FROM ", s.cfg.Versions, " WHERE digest > ").value(after)
	return queryAll(ctx, s, b.sql(" ORDER BY digest LIMIT ").number(exportRows).done(), scanVersion)
}

// ImportVersions implements [contract.Copier].
func (s *Store) ImportVersions(ctx context.Context, versions []contract.KeyVersion) error {
	return s.transact(ctx, func(ctx context.Context, tx Querier) error { return s.upsertVersions(ctx, tx, versions, false) })
}

// ExportSchedule implements [contract.Copier].
func (s *Store) ExportSchedule(ctx context.Context, after int64) ([]contract.Scheduled, error) {
	b := s.selectScheduled().sql("seq > ").number(after)
	b.sql(" AND seq <= (", EndOfPage(s.cfg.Scheduled, after, exportRows, exportBytes), ")").ordered(false, exportRows)
	return s.queryScheduled(ctx, b.done())
}

// ImportSchedule implements [contract.Copier].
func (s *Store) ImportSchedule(ctx context.Context, recs []contract.Scheduled) error {
	return s.Schedule(ctx, nil, recs)
}

// ClearSchedule implements [contract.Copier].
func (s *Store) ClearSchedule(ctx context.Context) error {
	for {
		first := s.build("SELECT seq FROM ", s.cfg.Scheduled).ordered(false, removalRows)
		numbers, err := queryAll(ctx, s, first.done(), scanOne[int64])
		if err != nil || len(numbers) == 0 {
			return err
		}
		if _, err := s.execRepeatable(ctx, s.deletingByKey(s.cfg.Scheduled, numbers)); err != nil {
			return err
		}
	}
}

// Adopt implements [contract.Copier].
func (s *Store) Adopt(ctx context.Context, st contract.State) error {
	b, err := s.settingHorizon(st.Horizon)
	if err != nil {
		return err
	}
	for _, field := range markFields(st.Settled) {
		b.sql(", ", field.column, " = ").number(field.value)
	}
	if err := s.keepCounter(ctx, st.Settled.Seq); err != nil {
		return err
	}
	_, err = s.execRepeatable(ctx, b.sql(", log_id = ").value(st.LogID).sql(" WHERE id = 1").done())
	return err
}
