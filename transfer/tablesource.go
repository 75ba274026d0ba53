package transfer

import (
	"bytes"
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/kfka-go/eventlog/internal/app/dburl"
)

const (
	maxReaders = 16
	// A range is about what one reader can hold while it waits for its turn.
	rangeRows = 4 * batchRows
)

// TableSource reads a table or a query on MySQL, PostgreSQL or SQLite, in key order.
type TableSource struct {
	// DB is a URL, or a SQLite file's path.
	DB string
	// Table or Query says what to read.
	Table, Query string
	// Key is columns that are unique together; the primary key by default.
	Key []string
	// Split is the column by which rows are ordered and shared out among Readers;
	// the key's first by default. It should have an index, and may hold NULLs and repeats.
	Split   string
	Readers int

	db     *database
	lent   bool // db is the caller's
	schema Schema
	from   string
	split  int // -1 without an order
	stop   context.CancelFunc
	work   *errgroup.Group
	failed context.Context
	ranges chan chan []Row // in order
	rows   chan []Row
	count  int64
}

// bounds are values of the split column. A nil high is the end.
type bounds struct {
	nulls     bool
	low, high Value
	fromLow   bool // low itself is included
}

// Open implements [Source].
func (t *TableSource) Open(ctx context.Context, position string) (_ Schema, err error) {
	if (t.Table == "") == (t.Query == "") || t.Readers < 0 || t.Readers > maxReaders {
		return Schema{}, fmt.Errorf("it needs either a table or a query, and takes up to %d readers", maxReaders)
	}
	if !t.lent {
		if t.db, err = openDatabase(t.DB, false); err != nil {
			return Schema{}, err
		}
	}
	t.db.SetMaxIdleConns(t.Readers + 2)
	if err := t.describe(ctx); err != nil {
		return Schema{}, err
	}
	ctx, t.stop = context.WithCancel(ctx)
	t.work, ctx = errgroup.WithContext(ctx)
	t.failed = ctx
	t.ranges, t.rows, t.count = make(chan chan []Row, max(t.Readers-1, 0)), nil, 0
	t.work.Go(func() error {
		defer close(t.ranges)
		if err := t.plan(ctx, position); err != nil {
			return fmt.Errorf("split the rows: %w", err)
		}
		return nil
	})
	return t.schema, nil
}

func (t *TableSource) describe(ctx context.Context) error {
	conn, err := t.db.session(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	if t.from = t.db.quote(t.Table); t.Table != "" {
		t.schema, err = t.db.describeTable(ctx, conn, t.Table)
	} else {
		t.from = "(" + strings.TrimRight(t.Query, "; \t\r\n") + "\n) q"
		t.schema, err = t.db.describeQuery(ctx, conn, t.from)
		t.schema.Origin = "query " + t.Query
	}
	if err != nil {
		return err
	}
	t.schema.Origin += " in " + dburl.Place(t.DB)
	if len(t.Key) > 0 {
		key, err := t.schema.findAll(t.Key)
		if err != nil {
			return err
		}
		t.schema.Key = nil
		for _, i := range key {
			t.schema.Key = append(t.schema.Key, t.schema.Columns[i].Name)
		}
	}
	if t.split = -1; t.Split != "" || len(t.schema.Key) > 0 {
		t.split, err = t.schema.Find(cmp.Or(t.Split, append(slices.Clip(t.schema.Key), "")[0]))
	} else if t.Readers > 1 {
		err = errors.New("several readers need a key, or a column to split on")
	}
	if t.Split != "" { // a position means nothing in another order
		t.schema.Origin += " by " + t.Split
	}
	return err
}

// plan cuts the rows into ranges of equal counts, so skew does not matter, and starts a reader for each.
func (t *TableSource) plan(ctx context.Context, position string) error {
	var b bounds
	if position != "" && t.split >= 0 {
		b = bounds{low: Value(position[1:]), fromLow: position[0] != '>'}
	} else if t.split >= 0 {
		t.start(ctx, bounds{nulls: true})
	}
	if t.Readers <= 1 || t.split < 0 {
		t.start(ctx, b)
		return nil
	}
	conn, err := t.db.session(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	for ; ; b = (bounds{low: b.high}) {
		query, args := t.query(t.schema.Columns[t.split:t.split+1], b, nil)
		err := each(ctx, conn, fmt.Sprint(query, " LIMIT 1 OFFSET ", rangeRows-1), args, func(v []Value) error { b.high = v[0]; return nil })
		if err != nil {
			return err
		}
		if b.low != nil && b.high != nil && bytes.Equal(b.low, b.high) {
			return fmt.Errorf("the rows cannot be split at %q; use one reader", b.low)
		}
		if t.start(ctx, b); b.high == nil {
			return nil
		}
	}
}

func (t *TableSource) query(columns []Column, b bounds, thenBy []string) (query string, args []any) {
	query = t.db.selectList(columns) + " FROM " + t.from
	if t.split < 0 {
		return query, nil
	}
	c := t.schema.Columns[t.split]
	name := t.db.quote(c.Name)
	switch {
	case strings.HasPrefix(c.declared, "enum"), strings.HasPrefix(c.declared, "set"):
		name = "CONCAT(" + name + ")" // MySQL sorts these by number, but compares them as text
	case c.declared == "":
		c.Kind = Int // if it looks like one: SQLite converts nothing for a column without a type
		if strings.ContainsAny(string(b.low)+string(b.high), ".e") {
			c.Kind = Float
		}
	}
	if query += " WHERE " + name; b.nulls {
		query += " IS NULL"
	} else {
		query += " IS NOT NULL"
	}
	limit := func(operator string, bound Value) {
		if bound != nil {
			args = append(args, t.db.argument(bound, c))
			query += fmt.Sprint(" AND ", name, " ", operator, " ", t.db.placeholder(len(args)))
		}
	}
	if b.fromLow {
		limit(">=", b.low)
	} else {
		limit(">", b.low)
	}
	limit("<=", b.high)
	thenBy = slices.DeleteFunc(slices.Clone(thenBy), func(other string) bool { return other == c.Name })
	return query + strings.TrimSuffix(" ORDER BY "+name+", "+t.db.quoteAll(thenBy), ", "), args
}

// start waits for a free reader, and sets it to work.
func (t *TableSource) start(ctx context.Context, b bounds) {
	out := make(chan []Row, 1+rangeRows/batchRows*min(max(t.Readers-1, 0), 1))
	select {
	case t.ranges <- out:
	case <-ctx.Done():
		return
	}
	t.work.Go(func() error {
		err := t.read(ctx, b, out)
		if err == nil { // left open after an error, so that no later range is taken for the next
			close(out)
			return nil
		}
		return fmt.Errorf("query: %w", err) // never a bare io.EOF
	})
}

func (t *TableSource) read(ctx context.Context, b bounds, out chan<- []Row) (err error) {
	var conn *sql.Conn
	if conn, err = t.db.session(ctx); err != nil {
		return err
	}
	defer conn.Close()
	var g gather
	send := func() error {
		select {
		case out <- g.Rows:
			g = gather{}
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	query, args := t.query(t.schema.Columns, b, t.schema.Key)
	err = each(ctx, conn, query, args, func(values []Value) error {
		if g.add(Row{Values: values}) {
			return send()
		}
		return nil
	})
	if err != nil || len(g.Rows) == 0 {
		return err
	}
	return send()
}

// Next implements [Source].
func (t *TableSource) Next(ctx context.Context) (Batch, error) {
	for {
		var ranges <-chan chan []Row
		if t.rows == nil {
			ranges = t.ranges
		}
		select {
		case rows, more := <-t.rows:
			if more {
				return t.batch(rows), nil
			}
			t.rows = nil
		case t.rows = <-ranges:
			if t.rows == nil {
				stopped := t.failed.Err() // Wait itself ends that context
				return Batch{}, cmp.Or(t.work.Wait(), stopped, io.EOF)
			}
		case <-t.failed.Done():
			return Batch{}, cmp.Or(t.work.Wait(), t.failed.Err())
		case <-ctx.Done():
			return Batch{}, ctx.Err()
		}
	}
}

func (t *TableSource) batch(rows []Row) Batch {
	for i := range rows {
		t.count++
		rows[i].Number = t.count
	}
	batch := Batch{Rows: rows}
	if t.split >= 0 && rows[len(rows)-1].Values[t.split] != nil {
		// Unless the column is the primary key, more rows with the last value may follow.
		mark := "="
		if len(t.Key) == 0 && slices.Equal(t.schema.Key, []string{t.schema.Columns[t.split].Name}) {
			mark = ">"
		}
		batch.Position = mark + string(rows[len(rows)-1].Values[t.split])
	}
	return batch
}

// Close implements [Source].
func (t *TableSource) Close() error {
	if t.stop != nil {
		t.stop()
		_ = t.work.Wait() // Next has reported what matters
	}
	if t.lent {
		return nil
	}
	return t.db.close()
}
