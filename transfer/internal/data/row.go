package data

import (
	"context"
	"fmt"

	"github.com/kfka-go/eventlog/internal/app/wire"
)

// Value is nil for NULL, and otherwise spelled as its column's [Kind] says.
type Value []byte

// Row has one value for each column.
type Row struct {
	Values []Value
	// Kinds, unless nil, has each value's own kind, where some value's differs from its column's. SQLite allows that.
	Kinds []Kind
	// Number is the row's line in a file, or else its place in this run, from 1.
	Number int64
	// Err says why the source could not read the row, which may then have no values. No sink gets such a row.
	Err error
}

// KindAt returns the kind of the value at a place, whose column is c.
func (r Row) KindAt(i int, c *Column) Kind {
	if r.Kinds != nil {
		return r.Kinds[i]
	}
	return c.Kind
}

// Size is about what the row's values take in memory.
func (r Row) Size() (bytes int) {
	const valueOverhead = 24
	for _, v := range r.Values {
		bytes += len(v) + valueOverhead
	}
	return bytes
}

// Slab hands out small slices from large allocations.
type Slab[T any] struct{ free []T }

// Take returns n zero elements, with no capacity beyond them.
func (s *Slab[T]) Take(n int) []T {
	const slabLength = 4096
	if n >= len(s.free) {
		s.free = make([]T, max(n, slabLength))
	}
	taken := s.free[:n:n]
	s.free = s.free[n:]
	return taken
}

// Plain returns a value for a place that takes no JSON. There, a string of a mixed column loses its quotation marks.
func Plain(v Value, c *Column) Value {
	if c.Mixed {
		return wire.Content(v)
	}
	return v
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
	BatchRows  = 2000
	BatchBytes = 4 << 20
)

// Gatherer collects the rows of one batch.
type Gatherer struct {
	Rows  []Row
	bytes int
}

// Add reports whether the batch is full.
func (g *Gatherer) Add(row Row) bool {
	if g.Rows == nil {
		g.Rows = make([]Row, 0, min(BatchRows, BatchBytes/(row.Size()+1)+1))
	}
	g.bytes += row.Size()
	g.Rows = append(g.Rows, row)
	return len(g.Rows) >= BatchRows || g.bytes >= BatchBytes
}

// Source yields rows in order.
type Source interface {
	// Open prepares to read after a position, or from the beginning if the position is empty.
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
