// Package sqlstore is the SQL store that every dialect shares.
package sqlstore

import (
	"context"
	"database/sql"
	"time"

	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/migrations"
)

// Querier is a pool, a connection or a transaction.
type Querier interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
}

// Syntax is the SQL text that differs between databases.
type Syntax interface {
	Dialect() migrations.Dialect
	// Text returns s as an argument that is stored and compared byte for byte.
	Text(s string) any
	// Lines joins text columns with line feeds.
	Lines(columns ...string) string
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
	// DeleteByKey is a DELETE that locks only the rows whose seq is in a list such as "1,2".
	DeleteByKey(table, keys string) string
	// UpdateByKey names a table in an UPDATE that must find its rows by their primary key.
	UpdateByKey(table string) string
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
	// Write runs one statement, and commits it durably.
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
	Split(recs []kfka.Record) ([][]kfka.Record, error)
	// Insert is Append inside a transaction of Transact.
	Insert(ctx context.Context, tx Querier, recs []kfka.Record) (first int64, err error)
	// Inspect is called first, to learn what kind of server this is. It returns the
	// tables as statements must name them. A setting can change later, so none is
	// taken for granted from here.
	Inspect(ctx context.Context, cfg Config) (Tables, error)
	// Prepare is called once the tables exist.
	Prepare(ctx context.Context) error
	// Append is [kfka.MessageStore.Append], with the driver's errors.
	Append(ctx context.Context, recs []kfka.Record) (first int64, err error)
	// Classify says what a driver's error means.
	Classify(err error) Fault
	// Close releases what the engine opened itself.
	Close() error
}

// Tables names the tables of one log.
type Tables struct{ Messages, Head, Staged, Rejected, Consumers, Positions, Leases string }

func newTables(prefix string) Tables {
	return Tables{
		Messages: prefix + "_messages", Head: prefix + "_head", Staged: prefix + "_staged", Rejected: prefix + "_rejected",
		Consumers: prefix + "_consumers", Positions: prefix + "_positions", Leases: prefix + "_leases",
	}
}

// Columns are those of the messages table, in the order that a row is inserted:
// three that depend on the row before, then those of [AppendArgs].
const Columns = "(seq, appended_us, total_size, " + ownColumns + ")"

const ownColumns = "size, id, topic, type, time_us, encoding, properties, payload"

// OwnColumns is the number of values that [AppendArgs] adds.
const OwnColumns = 8

// AppendArgs adds the values of a row that come from the record alone.
func AppendArgs(args []any, s Syntax, r *kfka.Record) []any {
	payload := r.Payload
	if payload == nil {
		payload = []byte{} // drivers send nil as NULL
	}
	return append(args, int64(r.Size()), s.Text(r.ID), s.Text(r.Topic), s.Text(r.Type), r.Time.UnixMicro(),
		s.Text(r.Encoding), s.Text(r.Properties), payload)
}

func fromMicros(us int64) time.Time { return time.UnixMicro(us).UTC() }
