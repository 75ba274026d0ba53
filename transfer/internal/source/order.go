package source

import (
	"encoding/json"
	"errors"
	"strings"

	"github.com/kfka-go/eventlog/transfer/internal/data"
	"github.com/kfka-go/eventlog/transfer/internal/dialect"
)

// order is the order in which the rows of a table or a query are read: by the split column, and then by the key.
// Rows whose split column is NULL come first.
type order struct {
	db       *dialect.DB
	purpose  dialect.Purpose
	relation string
	columns  []data.Column // none if the rows have no order
	places   []int         // of these columns among all columns
}

// position is a place in the order. The zero value is the beginning.
type position struct {
	// Values are of the order's first columns, and Kinds are theirs.
	Values []data.Value `json:"values"`
	Kinds  []data.Kind  `json:"kinds"`
	// Rows counts the rows up to here, or is 0 if their number is not known.
	Rows int64 `json:"rows"`
	// isBefore says that the rows with these values are still to come.
	isBefore bool
}

// positionOf returns the beginning for a row that has a NULL in the order's columns.
func (o order) positionOf(row data.Row) (p position) {
	for n, i := range o.places {
		if row.Values[i] == nil {
			return position{}
		}
		p.Values = append(p.Values, row.Values[i])
		p.Kinds = append(p.Kinds, row.KindAt(i, &o.columns[n]))
	}
	return p
}

func (p position) String() string {
	if p.Values == nil {
		return ""
	}
	text, _ := json.Marshal(p) // it has nothing that could fail
	return string(text)
}

// parsePosition also reads the positions of format 1: a value of the split column, after ">" or "=".
func parsePosition(text string, columns []data.Column) (p position, err error) {
	if text[0] != '{' {
		p = position{Values: []data.Value{data.Value(text[1:])}, Kinds: []data.Kind{columns[0].Kind}, isBefore: text[0] == '='}
		if columns[0].BaseType == "" && data.LooksLikeNumber(p.Values[0]) { // SQLite converts nothing for a column without a type
			p.Kinds[0] = data.Float
			p.isBefore = true // since a float may be a little off
		}
		return p, nil
	}
	err = json.Unmarshal([]byte(text), &p)
	if err != nil || len(p.Values) != len(columns) || len(p.Kinds) != len(columns) {
		return p, errors.New("the checkpoint does not suit the key; remove it to start afresh")
	}
	return p, nil
}

func (o order) expression(n int) string { return o.db.Ordering(&o.columns[n], o.purpose) }

func (o order) compare(c *dialect.Clause, p position, n int, operator string) *dialect.Clause {
	return c.SQL(o.expression(n), operator).Value(p.Values[n], p.Kinds[n], &o.columns[n])
}

// after adds the test for the rows after a position, in a form that an index on the split column serves.
func (o order) after(c *dialect.Clause, p position) *dialect.Clause {
	last, beyond := len(p.Values)-1, " > "
	if p.isBefore {
		beyond = " >= "
	}
	for n := range last {
		o.compare(c.SQL("("), p, n, " >= ")
		// A key with NULLs cannot be gone on from exactly, so such rows come again.
		o.compare(c.SQL(" AND ("), p, n, " > ").SQL(" OR ", o.expression(n+1), " IS NULL OR ")
	}
	return o.compare(c, p, last, beyond).SQL(strings.Repeat("))", last))
}

// upTo is the rows that are not after a position.
func (o order) upTo(p position) *dialect.Clause {
	return o.after(o.db.From(o.relation).SQL(" WHERE ", o.expression(0), " IS NULL OR NOT ("), p).SQL(")")
}

// stretch is some rows that follow each other.
type stretch struct {
	isOfNulls bool
	// Without values, from is the beginning and through is the end. through has only the split column's.
	from, through position
}

// rowsOf returns the rows of the stretch, sorted by the first n of the order's columns.
func (o order) rowsOf(s stretch, n int) *dialect.Clause {
	c := o.db.From(o.relation)
	switch {
	case len(o.columns) == 0:
		return c
	case s.isOfNulls:
		c.SQL(" WHERE ", o.expression(0), " IS NULL")
	case s.from.Values == nil:
		c.SQL(" WHERE ", o.expression(0), " IS NOT NULL")
	default:
		o.after(c.SQL(" WHERE "), s.from)
	}
	if s.through.Values != nil {
		o.compare(c.SQL(" AND "), s.through, 0, " <= ")
	}
	sorting := make([]string, n)
	for i := range sorting {
		sorting[i] = o.expression(i)
	}
	return c.SQL(" ORDER BY ", strings.Join(sorting, ", "))
}
