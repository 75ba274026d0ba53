// Package dialect reads and writes users' tables. All that differs between databases
// is behind one interface, in the files named for each.
package dialect

import (
	"context"
	"database/sql"

	"github.com/kfka-go/eventlog/transfer/internal/data"
)

// Purpose is what a transaction is for, and so how it is set up.
type Purpose uint8

// The purposes.
const (
	// ReadingTable sees all rows as of one moment.
	ReadingTable Purpose = iota
	// ReadingQuery keeps the settings by which a client would run the query, such as the time zone.
	ReadingQuery
	// Writing is strict and durable.
	Writing
	// Rehearsing writes only to a temporary table, and is rolled back.
	Rehearsing
)

// Name is a table's name. Schema may be empty.
type Name struct {
	Schema, Table string
	isTemporary   bool
}

// Table is what a database's catalogue says of a table.
type Table struct {
	data.Schema
	Name Name
	// CanUndo is false for an engine without transactions.
	CanUndo bool
	// HasTriggers says that a row may depend on the rows before it.
	HasTriggers bool
	// DropsOnConflict says that a plain INSERT may leave a row out, or delete another.
	DropsOnConflict bool
}

// Check returns why a column would change a value that fits its kind.
type Check func(data.Value) error

type dialect interface {
	syntax
	catalogue
	behaviour
}

// syntax is the SQL text that differs.
type syntax interface {
	Quote(name string) string
	// placeholder returns the nth placeholder, from 1, for a value that is compared with column c.
	placeholder(n int, c *data.Column) string
	// argument returns a value as the driver takes it. kind is the value's own.
	argument(v data.Value, kind data.Kind) any
	// selecting returns an expression that gives a column's values as its Kind spells them.
	selecting(c *data.Column, purpose Purpose) string
	// Ordering returns an expression that sorts a column's values as it compares them with arguments.
	Ordering(c *data.Column, purpose Purpose) string
	// kindOf returns the kind of a value that the driver has given, which may differ from its column's.
	kindOf(scanned any, c *data.Column) data.Kind
	// inserting returns what stands before and after the rows of an INSERT.
	inserting(w *Writer) (beforeValues, after string)
}

// catalogue is how tables are described and made.
type catalogue interface {
	// family tells apart the makes that share a dialect.
	family(ctx context.Context, s *Session) (string, error)
	// hasSchema reports whether the part of a name before a dot names a schema.
	hasSchema(name string) bool
	// catalogueQueries returns the queries that describe a table, which take its schema and its name. Their columns are:
	//   columns: name, type, base type, not null, comment, collation, folds text, generated, has default, fixed, counter
	//   indexes: index, column, unique, primary, prefix
	//   table: comment, rows, can undo, has triggers, drops on conflict
	catalogueQueries() (columns, indexes, table string)
	// parseType returns the kind, size and scale of a type. What it does not know travels as Text.
	parseType(declared string) data.Column
	// plan gives each column the type, in its Traits, that holds all its values.
	// isNative says which columns have a type of this family already.
	plan(ctx context.Context, s *Session, table *Table, isNative func(*data.Column) bool) error
	// creating returns the statements that make a table.
	creating(table *Table) []string
	// temporary returns the name under which to rehearse.
	temporary(name Name) Name
}

// behaviour is what the databases do differently.
type behaviour interface {
	begin(ctx context.Context, conn *sql.Conn, purpose Purpose) (*sql.Tx, error)
	// share returns up to n sessions that see the same rows, and at least one. table is nil for a query.
	share(ctx context.Context, db *DB, purpose Purpose, n int, table *Name) ([]*Session, error)
	// CheckOf returns nil for a column that needs no check.
	CheckOf(c *data.Column) Check
	// TakesAsItIs reports whether a column holds every value of a source column of the same family, whatever its form.
	TakesAsItIs(sink, source *data.Column) bool
	// load returns the fastest way to insert rows, or nil if the fastest is INSERTs of rowsAtOnce rows.
	load(w *Writer, rows []data.Row) Work
	rowsAtOnce() int
	// namesStatements is false where a pooler may come between a statement's preparing and its use.
	namesStatements() bool
	// afterInsert follows each INSERT, and beforeCommit all of a transaction's INSERTs.
	// Both find what the database has let pass so far.
	afterInsert(ctx context.Context, s *Session) error
	beforeCommit(ctx context.Context, s *Session, w *Writer, rows []data.Row) error
	// UpsertsByAnyIndex reports whether an upsert takes the place of a row that has another key.
	UpsertsByAnyIndex() bool
	// IsRowFault reports whether an error is the fault of a value, and IsDeadlock whether it is of bad timing.
	IsRowFault(err error) bool
	IsDeadlock(err error) bool
	// Writers is how many transactions can write at once.
	Writers() int
}

// respeller is a dialect with types whose values only its server can spell.
type respeller interface {
	respells(c *data.Column) bool
	// respell returns values as such a column would give them back, or an [ErrChanged].
	respell(ctx context.Context, s *Session, c *data.Column, values []data.Value) ([]data.Value, error)
}

// copier is a dialect in which a reader may keep writers out.
type copier interface {
	// copyIfLocking closes db and returns a temporary copy, if reading db would keep writers out.
	// Otherwise, and with an error, it returns db.
	copyIfLocking(ctx context.Context, db *DB) (*DB, error)
}

// statementLimiter is a dialect whose server keeps only so many prepared statements for all its clients.
type statementLimiter interface {
	isOverStatementLimit(err error) bool
}
