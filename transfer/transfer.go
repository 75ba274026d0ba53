// Package transfer streams rows from a source to sinks: from tables into a log,
// from a log into tables, between databases, and to and from files.
//
// Any [Source] works with any [Sink]. A value arrives exactly, or its row is a bad row,
// which is named with its column. Importing this package links every database driver.
package transfer

import (
	"github.com/kfka-go/eventlog/transfer/internal/data"
	"github.com/kfka-go/eventlog/transfer/internal/dialect"
	"github.com/kfka-go/eventlog/transfer/internal/sink"
	"github.com/kfka-go/eventlog/transfer/internal/source"
)

// What passes from a source to a sink.
type (
	// Source yields rows in order.
	Source = data.Source
	// Sink takes rows.
	Sink = data.Sink
	// Start tells a sink how a task begins.
	Start = data.Start
	// Schema describes a source's rows.
	Schema = data.Schema
	// Column describes one value of each row.
	Column = data.Column
	// Index is a secondary index of a table.
	Index = data.Index
	// Kind is what a column holds, and so how its values are spelled.
	Kind = data.Kind
	// Batch is some rows, and the place after them.
	Batch = data.Batch
	// Row has one value for each column.
	Row = data.Row
	// Value is nil for NULL, and otherwise spelled as its column's [Kind] says.
	Value = data.Value
)

// The kinds. Every value is text in one form, which is exact for all of them.
const (
	Text      = data.Text      // UTF-8
	Bytes     = data.Bytes     // as they are
	Bool      = data.Bool      // 1 or 0
	Int       = data.Int       // -12
	Uint      = data.Uint      // 18446744073709551615
	Decimal   = data.Decimal   // -12.50
	Float     = data.Float     // 1.5e-07
	Date      = data.Date      // 2006-01-02
	TimeOfDay = data.TimeOfDay // 15:04:05.999999
	DateTime  = data.DateTime  // 2006-01-02 15:04:05.999999, with no zone
	Instant   = data.Instant   // the same, in UTC
	JSON      = data.JSON
	UUID      = data.UUID
)

// The sources.
type (
	// TableSource reads a Table or a Query of the database DB.
	TableSource = source.Table
	// LogSource reads a Manager's messages as rows.
	LogSource = source.Log
	// FileSource reads CSV or JSON Lines at a Path.
	FileSource = source.File
	// PassedOver is the lines of a file that are neither its header nor rows.
	PassedOver = source.PassedOver
)

// The sinks.
type (
	// TableSink writes to a Table of the database DB.
	TableSink = sink.Table
	// Mode is how a [TableSink] sends rows.
	Mode = dialect.Mode
	// LogSink publishes each row as a message, in order.
	LogSink = sink.Log
	// Mapping says how a row becomes a message.
	Mapping = sink.Mapping
	// FileSink writes JSON Lines to a Path.
	FileSink = sink.File
	// HTTPSink POSTs each batch to a URL, as a JSON array of objects.
	HTTPSink = sink.HTTP
	// Comparison says how a sink differs from what a source's rows would make of it.
	Comparison = sink.Comparison
	// Mismatch is one difference.
	Mismatch = sink.Mismatch
)

// The modes.
const (
	Fastest  = dialect.Fastest  // COPY on PostgreSQL, Values on MySQL, Prepared on SQLite
	Prepared = dialect.Prepared // one statement, run for each row
	Values   = dialect.Values   // INSERTs of many rows
)
