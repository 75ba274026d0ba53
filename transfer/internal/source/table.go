// Package source has the sources of a transfer: tables and queries, logs, and files.
package source

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/kfka-go/eventlog/internal/app/dburl"
	"github.com/kfka-go/eventlog/transfer/internal/data"
	"github.com/kfka-go/eventlog/transfer/internal/dialect"
)

const maxReaders = 16

// Table reads a table or a query on MySQL, PostgreSQL or SQLite, in key order and as of one moment.
type Table struct {
	// DB is a URL, or a SQLite file's path.
	DB string
	// Table or Query says what to read. A table's name may begin with its schema's name and a dot.
	Table, Query string
	// Key is columns that are unique together; the primary key by default.
	Key []string
	// Split is the column by which rows are ordered and shared out among Readers;
	// the key's first by default. It should have an index, and may hold NULLs and repeats.
	Split   string
	Readers int

	db *dialect.DB
	// isPolled says that db is its owner's, who finds late rows by other means.
	isPolled bool
	// isWritten says that a sink of the task is in the same database.
	isWritten bool
	last      data.Row // of the batch before
	schema    data.Schema
	order     order
	sessions  []*dialect.Session
	from      position // where reading begins
	// lateRows is how many more rows lie before from than earlier runs have had.
	lateRows int64
	start    func() *reading
	reading  *reading
	count    int64 // the rows of this run
}

// Poll makes a source use a pool that stays open, and go on from a position without counting the rows before the position.
func Poll(t *Table, db *dialect.DB) { t.db, t.isPolled = db, true }

// ExpectWrites tells a source that the task writes to its database.
func ExpectWrites(t *Table) { t.isWritten = true }

// LateRows returns how many rows have come before the position of an open source since the position was saved.
func LateRows(t *Table) int64 { return t.lateRows }

// Rewind makes an open source that has not been read begin with its first row.
func Rewind(t *Table) { t.from = position{} }

// Open implements [data.Source].
func (t *Table) Open(ctx context.Context, saved string) (_ data.Schema, err error) {
	if (t.Table == "") == (t.Query == "") || t.Readers < 0 || t.Readers > maxReaders {
		return data.Schema{}, fmt.Errorf("it needs either a table or a query, and takes up to %d readers", maxReaders)
	}
	if !t.isPolled {
		t.db, err = dialect.Open(t.DB, false)
		if err == nil && t.isWritten {
			t.db, err = t.db.ApartFromWriters(ctx)
		}
		if err != nil {
			return data.Schema{}, err
		}
	}
	purpose, name, err := t.describe(ctx)
	if err != nil {
		return data.Schema{}, err
	}
	wanted := 1
	if t.Readers > 1 {
		wanted = t.Readers + 1 // one more finds where to split
	}
	t.sessions, err = t.db.Share(ctx, purpose, wanted, name)
	if err != nil {
		return data.Schema{}, err
	}
	t.reading = nil
	t.count, t.last = 0, data.Row{}
	t.start = func() *reading { return startReading(ctx, t) }
	return t.schema, t.resume(ctx, saved)
}

// Describe returns what Open would, for a source that is polled.
func Describe(ctx context.Context, t *Table) (data.Schema, error) {
	_, _, err := t.describe(ctx)
	return t.schema, err
}

// describe returns no name for a query.
func (t *Table) describe(ctx context.Context) (purpose dialect.Purpose, name *dialect.Name, err error) {
	t.order = order{db: t.db}
	if t.Query != "" {
		purpose = dialect.ReadingQuery
	}
	err = t.db.Do(ctx, purpose, func(ctx context.Context, s *dialect.Session) (err error) {
		if t.Query != "" {
			t.order.relation = "(" + strings.TrimRight(t.Query, "; \t\r\n") + "\n) q"
			t.schema = data.Schema{Origin: "query " + t.Query}
			t.schema.Columns, err = s.DescribeQuery(ctx, t.order.relation)
			return err
		}
		table, err := s.Describe(ctx, t.Table)
		t.schema, name = table.Schema, &table.Name
		t.order.relation = t.db.QuoteName(table.Name)
		return err
	})
	if err != nil {
		return purpose, nil, err
	}
	t.schema.Origin += " in " + dburl.Place(t.DB)
	if t.Split != "" { // a position means nothing in another order
		t.schema.Origin += " by " + t.Split
	}
	t.order.purpose = purpose
	return purpose, name, t.chooseOrder()
}

func (t *Table) chooseOrder() error {
	if len(t.Key) > 0 {
		key, err := data.FindAll(t.schema, t.Key)
		if err != nil {
			return err
		}
		t.schema.Key = data.Names(data.Pick(t.schema.Columns, key))
	}
	names := t.schema.Key
	if t.Split != "" {
		names = slices.Concat([]string{t.Split}, names)
	}
	places, err := data.FindAll(t.schema, names)
	if err != nil {
		return err
	}
	if len(places) == 0 && t.Readers > 1 {
		return errors.New("several readers need a key, or a column to split on")
	}
	for _, i := range places {
		if !slices.Contains(t.order.places, i) {
			t.order.places = append(t.order.places, i)
		}
	}
	t.order.columns = data.Pick(t.schema.Columns, t.order.places)
	return nil
}

func (t *Table) resume(ctx context.Context, saved string) (err error) {
	t.from, t.lateRows = position{}, 0
	if saved == "" || len(t.order.places) == 0 {
		return nil
	}
	t.from, err = parsePosition(saved, t.order.columns)
	if err != nil || t.isPolled {
		return err
	}
	passed, err := t.sessions[0].Count(ctx, t.order.upTo(t.from))
	if t.from.Rows > 0 {
		t.lateRows = max(passed-t.from.Rows, 0)
	}
	t.from.Rows = passed
	return err
}

// Next implements [data.Source].
func (t *Table) Next(ctx context.Context) (data.Batch, error) {
	if t.reading == nil {
		t.reading = t.start()
	}
	rows, err := t.reading.next(ctx)
	if err != nil {
		return data.Batch{}, err
	}
	for i := range rows {
		t.count++
		rows[i].Number = t.count
		rows[i].Err = t.checkKey(t.last, rows[i])
		t.last = rows[i]
	}
	t.last.Values = slices.Clone(t.last.Values) // a Transform may change the row itself
	after := t.order.positionOf(rows[len(rows)-1])
	after.Rows = t.from.Rows + t.count
	return data.Batch{Rows: rows, Position: after.String()}, nil
}

// checkKey finds a key that is not unique, by two rows that follow each other with the same value.
func (t *Table) checkKey(last, row data.Row) error {
	if len(t.schema.Key) == 0 || last.Values == nil {
		return nil
	}
	for n, i := range t.order.places {
		c := &t.order.columns[n]
		hasNull := row.Values[i] == nil || last.Values[i] == nil
		if hasNull || !bytes.Equal(row.Values[i], last.Values[i]) || row.KindAt(i, c) != last.KindAt(i, c) {
			return nil
		}
	}
	return fmt.Errorf("the row before it has the same key; %q must be unique", t.schema.Key)
}

// Close implements [data.Source].
func (t *Table) Close() error {
	if t.reading != nil {
		t.reading.stop()
	}
	dialect.EndAll(t.sessions)
	t.sessions = nil
	if t.isPolled {
		return nil
	}
	return t.db.Close()
}
