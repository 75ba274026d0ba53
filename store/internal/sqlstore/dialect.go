// Package sqlstore is the SQL store that every dialect shares.
package sqlstore

import (
	"context"
	"database/sql"
	"strconv"
	"time"

	"github.com/kfka-go/eventlog/migrations"
	"github.com/kfka-go/eventlog/store/contract"
)

// Querier is a pool, a connection or a transaction.
type Querier interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
}

// Syntax is the SQL text that differs between databases.
type Syntax interface {
	// Dialect names the migrations.
	Dialect() migrations.Dialect
	// Bind turns question marks into the driver's placeholders.
	Bind(text string) string
	// Number writes one that differs from call to call.
	Number(n int64) Fragment
	// Limit follows an ORDER BY.
	Limit(rows int) Fragment
	// Page finishes a query that has a Limit of that many rows.
	Page(query Fragment, rows int) Fragment
	// Text returns s as an argument that is stored and compared byte for byte.
	Text(s string) any
	// Lines joins text columns with line feeds.
	Lines(columns ...string) string
	// ByteLength is an expression for the bytes in a text.
	ByteLength(text string) string
	// Now is the database's clock in Unix microseconds, or "" if it is this host's.
	Now() string
	// ReadOnly is an expression for whether the server refuses writes.
	ReadOnly() string
	// Property is an expression for a property's escaped value, or NULL without it.
	Property(name string) string
	// IndexKey returns what a property's index is on, and the argument that finds
	// an escaped value there. The index may also return longer values.
	IndexKey(ix Index, escaped string) (expression string, arg any)
	// CreateIndex returns the statements that add ix.
	CreateIndex(t Tables, ix Index) []string
	// ListIndexes returns a query for the names of the finished indexes on the messages table.
	ListIndexes(t Tables) string
	// UseIndex follows a table's name to force an index; "" means the primary key.
	UseIndex(name string) string
	// KeyedTopic names the column that has the topic in the index on topic and key.
	KeyedTopic() string
	// DeleteByKey is a DELETE that locks only the rows whose seq is in a list such as "1,2".
	DeleteByKey(table, keys string) string
	// DeleteFrom begins a DELETE that must find its rows by their primary key.
	DeleteFrom(table string) string
	// KeepRow ends a SELECT of an index's own columns. It keeps the row from being deleted
	// until the transaction ends, and lets its other columns be changed.
	KeepRow() string
	// UpdateByKey names a table in an UPDATE that must find its rows by their primary key.
	UpdateByKey(table string) string
	// Upsert follows an INSERT's values, and goes before the assignments for a row whose
	// primary key is taken. offered is an expression for what the INSERT has in the column.
	Upsert(primaryKey, column string) (clause, offered string)
}

// Fragment is SQL text with the arguments for its question marks.
type Fragment struct {
	Text string
	Args []any
}

// Plain is the part of a Syntax for a database that needs no tricks.
type Plain struct{}

// Bind implements [Syntax].
func (Plain) Bind(text string) string { return text }

// Number implements [Syntax].
func (Plain) Number(n int64) Fragment { return Fragment{Text: strconv.FormatInt(n, 10)} }

// Limit implements [Syntax].
func (Plain) Limit(rows int) Fragment { return Fragment{Text: " LIMIT " + strconv.Itoa(rows)} }

// Page implements [Syntax].
func (Plain) Page(query Fragment, _ int) Fragment { return query }

// KeyedTopic implements [Syntax].
func (Plain) KeyedTopic() string { return "topic" }

// DeleteFrom implements [Syntax].
func (Plain) DeleteFrom(table string) string { return "DELETE FROM " + table }

// KeepRow implements [Syntax], for a database with one writer.
func (Plain) KeepRow() string { return "" }

// OnConflict is [Syntax.Upsert] in the words of PostgreSQL and SQLite.
func OnConflict(primaryKey, column string) (clause, offered string) {
	return " ON CONFLICT (" + primaryKey + ") DO UPDATE SET ", "excluded." + column
}

// Inliner is a Syntax whose server can refuse to prepare statements.
type Inliner interface {
	// Inline returns a statement with literals for its placeholders, if err is such a refusal.
	Inline(err error, text string, args []any) (inlined string, ok bool)
}

// Engine is how one database runs statements. A function given to it may be
// called again if the database asks for that, after a rollback.
type Engine interface {
	Syntax
	// Read runs queries on one connection, which see everything that its server
	// or cluster had committed before the call.
	Read(ctx context.Context, fn func(Querier) error) error
	// Write runs statements on one connection, and commits durably the last, which writes.
	Write(ctx context.Context, fn func(Querier) error) error
	// Transact runs fn in a transaction, and commits it durably.
	Transact(ctx context.Context, fn func(Querier) error) error
	// Lend is Transact for a user's code, which may pause for up to idle between
	// statements and must not take the connections that appends need.
	Lend(ctx context.Context, idle time.Duration, fn func(*sql.Tx) error) error
	// Alter runs one statement of a migration. It waits only briefly for a lock,
	// because everyone who comes later waits behind it.
	Alter(ctx context.Context, statement string) error
	// AddIndex tries once to build ix, and waits for locks as Alter does.
	AddIndex(ctx context.Context, ix Index) error
	// Reconnect gives up the idle connections that are dead, or lead to a server
	// that has stopped being the primary.
	Reconnect(ctx context.Context)
	// Spare says whether Read can have a connection while callers hold transactions.
	Spare() Spare
	// Split cuts records into what one statement can carry.
	Split(recs []contract.Record) ([][]contract.Record, error)
	// IsServer reports whether commits can overlap, and a connection can lead to a replica.
	IsServer() bool
	// Inspect is called first, to learn what kind of server this is. It returns the
	// tables as statements must name them. A setting can change later, so none is
	// taken for granted from here.
	Inspect(ctx context.Context, cfg Config) (Tables, error)
	// Prepare is called once the tables exist.
	Prepare(ctx context.Context) error
	// Append gives recs consecutive Seqs above the settled mark, and commits them durably.
	// If before is not nil, it runs first in the same transaction.
	Append(ctx context.Context, recs []contract.Record, before func(Querier) error) (first int64, err error)
	// ProbeVersions fails as Blocked if another transaction has locked one of these rows of the
	// versions table. It need not look if Impatiently is quick enough to give up.
	ProbeVersions(ctx context.Context, digests []string) error
	// Impatiently runs a part of Append's before, which fails as Blocked instead of waiting long for a lock.
	Impatiently(ctx context.Context, tx Querier, fn func() error) error
	// Barrier returns, inside Write, once every append that has drawn numbers has ended.
	Barrier(ctx context.Context, q Querier, patience time.Duration) error
	// KeepCounter makes later appends go on above seq. It is called before the last row is
	// deleted, and before rows or a mark are stored that the counter has not drawn.
	KeepCounter(ctx context.Context, seq int64) error
	// Classify says what a driver's error means.
	Classify(err error) Fault
	// Close releases what the engine opened itself.
	Close() error
}

// Tables names the tables of one log.
type Tables struct {
	Prefix                        string // of all its objects
	Messages, Head, Versions      string
	Staged, Scheduled, Rejected   string
	Consumers, Positions, Members string
	Acks, Deliveries              string
}

func newTables(prefix string) Tables {
	return Tables{
		Prefix:   prefix,
		Messages: prefix + "_messages", Head: prefix + "_head", Versions: prefix + "_versions",
		Staged: prefix + "_staged", Scheduled: prefix + "_scheduled", Rejected: prefix + "_rejected",
		Consumers: prefix + "_consumers", Positions: prefix + "_positions", Members: prefix + "_members",
		Acks: prefix + "_acks", Deliveries: prefix + "_deliveries",
	}
}
