package sink

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/kfka-go/eventlog/transfer/internal/data"
	"github.com/kfka-go/eventlog/transfer/internal/dialect"
)

// lookedUpAtOnce keeps a query below SQLite's limit on the depth of an expression.
const lookedUpAtOnce = 500

var errKeyTaken = errors.New("the table has its key")

// foldingColumn returns a column of the key whose collation takes different texts for the same, or nil.
func (t *Table) foldingColumn() *data.Column {
	for _, i := range t.written.key {
		if c := &t.written.pairs[i].sink; c.FoldsText {
			return c
		}
	}
	return nil
}

func (t *Table) mayUpsertAnother() bool {
	hasUnique := slices.ContainsFunc(t.table.Indexes, func(index data.Index) bool { return index.Unique })
	hasPrefix := slices.ContainsFunc(t.table.Columns, func(c data.Column) bool { return c.KeyPrefix > 0 })
	return t.foldingColumn() != nil || hasPrefix || hasUnique && t.db.UpsertsByAnyIndex()
}

// checkUpserted relies on an upsert leaving the key alone: an upsert that has hit another row has left its own key absent.
func (t *Table) checkUpserted(ctx context.Context, s *dialect.Session, rows []data.Row) error {
	stored, err := t.lookUp(ctx, s, t.writer.Name, rows)
	for _, row := range rows {
		if _, isThere := stored[t.written.keyOf(row)]; err == nil && !isThere {
			return t.explainOtherRow(stored)
		}
	}
	return err
}

// explainOtherRow takes what the table has found for a key that it does not have.
func (t *Table) explainOtherRow(found map[string]data.Row) error {
	c := t.foldingColumn()
	for _, row := range found {
		if c != nil {
			return fmt.Errorf("%w, by the collation %s, in %s", errKeyTaken, c.Collation, data.Describe(t.written.schema, row))
		}
	}
	return fmt.Errorf("%w, or one of its unique values, in another row", errKeyTaken)
}

// absent returns the rows whose keys a table lacks. It fails if the table has one of the keys with other values.
func (t *Table) absent(ctx context.Context, table dialect.Name, rows []data.Row, run runner) (absent []data.Row, err error) {
	var expected []data.Row
	var stored map[string]data.Row
	err = run(ctx, func(ctx context.Context, s *dialect.Session) (err error) {
		expected, err = t.written.respell(ctx, s, rows)
		if err == nil {
			stored, err = t.lookUp(ctx, s, table, expected)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	matched := map[string]bool{}
	for n, row := range expected {
		key := t.written.keyOf(row)
		there, isThere := stored[key]
		if !isThere {
			absent = append(absent, rows[n])
			continue
		}
		matched[key] = true
		want, got := t.written.canonical(row), t.written.canonical(there)
		for i := range want {
			if (want[i] == nil) != (got[i] == nil) || !bytes.Equal(want[i], got[i]) {
				return nil, fmt.Errorf("%w, with another %q; an upsert would replace it", errKeyTaken, t.written.pairs[i].sink.Name)
			}
		}
	}
	if len(matched) < len(stored) {
		return nil, t.explainOtherRow(stored)
	}
	return absent, nil
}

// lookUp returns, by their own keys, the rows that the table finds for the keys of rows.
func (t *Table) lookUp(ctx context.Context, s *dialect.Session, table dialect.Name, rows []data.Row) (map[string]data.Row, error) {
	stored := map[string]data.Row{}
	for chunk := range slices.Chunk(rows, lookedUpAtOnce) {
		err := s.Select(ctx, t.written.schema.Columns, t.withKeysOf(table, chunk), func(row data.Row) error {
			stored[t.written.keyOf(row)] = row
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return stored, nil
}

func (t *Table) withKeysOf(table dialect.Name, rows []data.Row) *dialect.Clause {
	c, columns := t.db.From(t.db.QuoteName(table)), t.written.schema.Columns
	add := func(row data.Row, i int) { c.Value(row.Values[i], row.KindAt(i, &columns[i]), &columns[i]) }
	if key := t.written.key; len(key) == 1 {
		before := " WHERE " + t.db.Quote(columns[key[0]].Name) + " IN ("
		for _, row := range rows {
			c.SQL(before)
			add(row, key[0])
			before = ", "
		}
		return c.SQL(")")
	}
	beforeRow := " WHERE "
	for _, row := range rows {
		before := beforeRow
		for _, i := range t.written.key {
			c.SQL(before, t.db.Quote(columns[i].Name), " = ")
			add(row, i)
			before = " AND "
		}
		beforeRow = " OR "
	}
	return c
}
