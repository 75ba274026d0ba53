// Package transfer streams rows from a source to sinks: from tables into a log,
// from a log into tables, between databases, and to and from files.
//
// Any [Source] works with any [Sink]. A value arrives exactly, or the task fails
// and names its row and column. Importing this package links every database driver.
package transfer

import (
	"context"
	"fmt"
	"slices"
	"strings"
)

// Kind is what a column holds, and so how its values are spelled.
type Kind uint8

// The kinds. Every value is text in one form, which is exact for all of them.
const (
	Text      Kind = iota // UTF-8
	Bytes                 // as they are
	Bool                  // 1 or 0
	Int                   // -12
	Uint                  // 18446744073709551615
	Decimal               // -12.50
	Float                 // 1.5e-07
	Date                  // 2006-01-02
	TimeOfDay             // 15:04:05.999999
	DateTime              // 2006-01-02 15:04:05.999999, with no zone
	Instant               // the same, in UTC
	JSON
	UUID
)

// Column describes one value of each row.
type Column struct {
	Name string
	Kind Kind
	// Size is the bytes of a number, the digits of a Decimal, the characters of a
	// Text or the length of Bytes; 0 is the largest.
	Size int
	// Scale is the digits after the point, of a Decimal with a Size or of seconds.
	Scale   int
	NotNull bool
	Comment string

	declared string // a database column's type, in lower case
	optional bool   // a sink need not have it, or show it, as long as its values are NULL
}

// Index is a secondary index of a table.
type Index struct {
	Columns []string
	Unique  bool
}

// Schema describes a source's rows.
type Schema struct {
	// Origin names the source, the same in every run, and holds no secret.
	Origin  string
	Columns []Column
	Key     []string
	Indexes []Index
	Comment string
	// Rows is an estimate of their number, or 0.
	Rows int64
}

// Find returns the place of a column. Letter case counts only where it tells two apart.
func (s Schema) Find(name string) (int, error) {
	i := slices.IndexFunc(s.Columns, func(c Column) bool { return c.Name == name })
	if i < 0 {
		i = slices.IndexFunc(s.Columns, func(c Column) bool { return strings.EqualFold(c.Name, name) })
	}
	if i < 0 {
		return i, fmt.Errorf("%s has no column %q, only %q", s.Origin, name, s.names())
	}
	return i, nil
}

func (s Schema) has(name string) bool {
	_, err := s.Find(name)
	return err == nil
}

func (s Schema) findAll(names []string) ([]int, error) {
	places := make([]int, len(names))
	for i, name := range names {
		var err error
		if places[i], err = s.Find(name); err != nil {
			return nil, err
		}
	}
	return places, nil
}

func (s Schema) names() (names []string) {
	for _, c := range s.Columns {
		names = append(names, c.Name)
	}
	return names
}

// Value is nil for NULL, and otherwise spelled as its column's [Kind] says.
type Value []byte

// Row has one value for each column.
type Row struct {
	Values []Value
	// Number is its line in a file, or else its place in this run, from 1.
	Number int64
}

// Batch is some rows, and the place after them.
type Batch struct {
	Rows []Row
	// Position resumes the source with no row left out; some may come again. It
	// is empty if the source cannot say.
	Position string
}

// A batch ends at either size.
const (
	batchRows  = 2000
	batchBytes = 4 << 20
)

// gather collects rows into batches.
type gather struct {
	Batch
	bytes int
}

// add reports whether the batch is full.
func (g *gather) add(row Row) bool {
	for _, v := range row.Values {
		g.bytes += len(v) + 24
	}
	g.Rows = append(g.Rows, row)
	return len(g.Rows) >= batchRows || g.bytes >= batchBytes
}

// Source yields rows in order.
type Source interface {
	// Open prepares to read after a position, or from the beginning if that is empty.
	Open(ctx context.Context, position string) (Schema, error)
	// Next returns io.EOF itself, not wrapped, after the last batch. The caller keeps the rows.
	Next(ctx context.Context) (Batch, error)
	// Close is called once, also if Open has failed.
	Close() error
}

// Start tells a sink how a task begins.
type Start struct {
	// Resumed is set if an earlier run may have written some of the rows.
	Resumed bool
	// DryRun asks the sink to check all that it can, and change nothing.
	DryRun bool
}

// Sink takes rows. Its String names it in reports, and holds no secret.
type Sink interface {
	fmt.Stringer
	Open(ctx context.Context, schema Schema, start Start) error
	// Write returns when the rows are stored for good. It does not change them,
	// since other sinks have them at the same time.
	Write(ctx context.Context, rows []Row) error
	// Close is called once, also if Open has failed.
	Close() error
}

// describe names a row for an error, by its key if it has one.
func (s Schema) describe(row Row) string {
	key, _ := s.findAll(s.Key)
	var parts []string
	for _, i := range key {
		parts = append(parts, fmt.Sprintf("%s = %.60q", s.Columns[i].Name, row.Values[i]))
	}
	if len(parts) == 0 {
		return fmt.Sprint("row ", row.Number)
	}
	return "the row with " + strings.Join(parts, ", ")
}
