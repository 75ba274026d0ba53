package sink

import (
	"context"
	"errors"
	"fmt"

	"github.com/kfka-go/eventlog/internal/base/batch"
	"github.com/kfka-go/eventlog/transfer/internal/data"
	"github.com/kfka-go/eventlog/transfer/internal/dialect"
)

// tableComparer compares the computed columns too, where the source has them.
type tableComparer struct {
	*tally
	t *Table
}

func (t *Table) comparer(ctx context.Context) (Comparer, error) {
	if !t.exists {
		return nil, fmt.Errorf("%w: %q", dialect.ErrNoTable, t.Table)
	}
	tally, err := newTally(ctx, data.Names(t.all.schema.Columns))
	return tableComparer{tally, t}, err
}

func (c tableComparer) Add(ctx context.Context, rows []data.Row) error {
	expected := make([]data.Row, len(rows))
	var slab data.Slab[data.Value]
	for i, row := range rows {
		expected[i], _ = c.t.all.fit(row, &slab) // a value that does not fit will not be found
	}
	// A row that the server cannot spell stays as it is, and will not be found either.
	err := batch.Bisect(expected, func(part []data.Row) (refused []data.Row, err error) {
		err = c.t.reading(ctx, func(ctx context.Context, s *dialect.Session) error {
			respelled, err := c.t.all.respell(ctx, s, part)
			copy(part, respelled)
			return err
		})
		switch {
		case !errors.Is(err, dialect.ErrChanged) && !c.t.db.IsRowFault(err):
			return nil, err
		case len(part) > 1:
			return part, nil
		}
		return nil, nil
	})
	for i := 0; i < len(rows) && err == nil; i++ {
		err = c.addRow(ctx, ofSource, expected[i], data.Describe(c.t.source, rows[i]))
	}
	return err
}

func (c tableComparer) addRow(ctx context.Context, from side, row data.Row, label string) error {
	return c.add(ctx, from, c.t.all.keyOf(row), label, c.t.all.canonical(row))
}

func (c tableComparer) Finish(ctx context.Context) (Comparison, error) {
	if c.t.Upsert {
		if err := c.keepLastOfEachKey(ctx); err != nil {
			return Comparison{}, err
		}
	}
	schema := c.t.all.schema
	const namingColumns = 3
	if schema.Key == nil { // any column is better to name a row by than its place
		schema.Key = data.Names(schema.Columns[:min(len(schema.Columns), namingColumns)])
	}
	err := c.t.reading(ctx, func(ctx context.Context, s *dialect.Session) error {
		return s.Select(ctx, schema.Columns, s.From(s.QuoteName(c.t.table.Name)), func(row data.Row) error {
			return c.addRow(ctx, ofSink, row, data.Describe(schema, row))
		})
	})
	if err != nil {
		return Comparison{}, err
	}
	return c.finish(ctx)
}
