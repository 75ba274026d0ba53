package sqlstore

import (
	"context"
	"database/sql"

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
	n := batch.Len(entries, exportRows, exportBytes, func(e *contract.Entry) int { return int(e.Size) })
	var appended int64
	scanner := newRecordScanner()
	scanner.dest = append(scanner.dest, &appended)
	b := s.build("SELECT ", recordColumns(s.engine), ", payload, appended_us FROM ", s.cfg.Messages, " WHERE ").between(after, entries[n-1].Seq)
	return queryAll(ctx, s, b.ordered(false, exportRows).done(), func(rows *sql.Rows) (contract.Row, error) {
		rec, err := scanner.scan(rows)
		return contract.Row{Record: rec, Appended: fromMicros(appended)}, err
	})
}

// Import implements [contract.Copier].
func (s *Store) Import(ctx context.Context, rows []contract.Row) error {
	var last int64
	recs := make([]contract.Record, len(rows))
	for i := range rows {
		recs[i] = rows[i].Record
		last = max(last, rows[i].Seq)
	}
	if err := s.keepCounter(ctx, last); err != nil {
		return err
	}
	return s.transact(ctx, func(ctx context.Context, tx Querier) error {
		return s.insert(ctx, tx, s.cfg.Messages, "seq, appended_us", recs, func(b *builder, i int) {
			b.arg(rows[i].Seq).sql(",").arg(rows[i].Appended.UnixMicro())
		})
	})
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
