package dialect

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/kfka-go/eventlog/transfer/internal/data"
)

// Clause is what follows a query's list of columns, with its arguments.
type Clause struct {
	db   *DB
	text strings.Builder
	args []any // as drivers take them
}

// From begins a clause with a table's quoted name, or a query in brackets.
func (db *DB) From(relation string) *Clause { return (&Clause{db: db}).SQL(" FROM ", relation) }

// SQL adds text.
func (c *Clause) SQL(parts ...string) *Clause {
	for _, part := range parts {
		c.text.WriteString(part)
	}
	return c
}

// Value adds a value of this kind, to be compared with a column.
func (c *Clause) Value(v data.Value, kind data.Kind, column *data.Column) *Clause {
	c.args = append(c.args, c.db.argument(v, kind))
	return c.SQL(c.db.placeholder(len(c.args), column))
}

// Select calls use with each row. use may keep the row's values.
func (s *Session) Select(ctx context.Context, columns []data.Column, from *Clause, use func(data.Row) error) error {
	list := make([]string, len(columns))
	for i := range columns {
		list[i] = fmt.Sprintf("%s AS kfka_%d", s.selecting(&columns[i], s.Purpose), i) // so that ORDER BY still means the column
	}
	return s.scan(ctx, "SELECT "+strings.Join(list, ", ")+from.text.String(), from.args, columns, use)
}

// Count returns the number of rows.
func (s *Session) Count(ctx context.Context, from *Clause) (n int64, err error) {
	err = s.QueryRowContext(ctx, "SELECT COUNT(*)"+from.text.String(), from.args...).Scan(&n)
	return n, err
}

// texts returns all rows of a small answer, with NULL as "".
func (s *Session) texts(ctx context.Context, query string, args ...any) (all [][]string, err error) {
	err = s.scan(ctx, query, args, nil, func(row data.Row) error {
		texts := make([]string, len(row.Values))
		for i, v := range row.Values {
			texts[i] = string(v)
		}
		all = append(all, texts)
		return nil
	})
	return all, err
}

// scan finds the values' own kinds only if it is given the columns.
func (s *Session) scan(ctx context.Context, query string, args []any, columns []data.Column, use func(data.Row) error) error {
	rows, err := s.QueryContext(ctx, query, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	names, err := rows.Columns()
	r := rowScanner{syntax: s.dialect, columns: columns, cells: make([]cell, len(names))}
	destinations := make([]any, len(names))
	for i := range r.cells {
		r.cells[i] = cell{row: &r, place: i}
		destinations[i] = &r.cells[i]
	}
	for err == nil && rows.Next() {
		r.buffer, r.kinds = r.buffer[:0], nil
		err = rows.Scan(destinations...)
		if err == nil {
			err = use(r.row())
		}
	}
	return cmp.Or(err, rows.Err())
}

// rowScanner gathers a row's values in one buffer, and copies them out together.
type rowScanner struct {
	syntax
	columns []data.Column
	cells   []cell
	buffer  []byte
	kinds   []data.Kind
	bytes   data.Slab[byte]
	values  data.Slab[data.Value]
}

func (r *rowScanner) row() data.Row {
	own := r.bytes.Take(len(r.buffer))
	copy(own, r.buffer)
	values, start := r.values.Take(len(r.cells)), 0
	for i, c := range r.cells {
		if !c.isNull {
			values[i] = own[start:c.end:c.end]
		}
		start = c.end
	}
	return data.Row{Values: values, Kinds: r.kinds}
}

func (r *rowScanner) noteKind(place int, scanned any) {
	kind := r.kindOf(scanned, &r.columns[place])
	if kind == r.columns[place].Kind {
		return
	}
	for i := len(r.kinds); i < len(r.columns); i++ {
		r.kinds = append(r.kinds, r.columns[i].Kind)
	}
	r.kinds[place] = kind
}

type cell struct {
	row        *rowScanner
	place, end int
	isNull     bool
}

// Scan implements [sql.Scanner].
func (c *cell) Scan(scanned any) error {
	b := c.row.buffer
	switch v := scanned.(type) {
	case nil:
	case []byte:
		b = append(b, v...)
	case string:
		b = append(b, v...)
	case int64:
		b = strconv.AppendInt(b, v, 10)
	case float64:
		b = strconv.AppendFloat(b, v, 'g', -1, 64)
	default:
		b = fmt.Append(b, v)
	}
	c.row.buffer = b
	c.end, c.isNull = len(b), scanned == nil
	if scanned != nil && c.row.columns != nil {
		c.row.noteKind(c.place, scanned)
	}
	return nil
}

// typedArgument returns numbers as numbers, for the databases that would compare or store a text as a text.
func typedArgument(v data.Value, kind data.Kind) any {
	switch {
	case v == nil:
		return nil
	case kind == data.Bytes:
		return []byte(v)
	case kind == data.Int || kind == data.Bool:
		if n, err := strconv.ParseInt(string(v), 10, 64); err == nil {
			return n
		}
	case kind == data.Float:
		if f, err := strconv.ParseFloat(string(v), 64); err == nil {
			return f
		}
	}
	return string(v)
}
