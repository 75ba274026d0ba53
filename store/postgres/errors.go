package postgres

import (
	"database/sql/driver"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/kfka-go/eventlog/store/internal/sqlstore"
)

func (*engine) Classify(err error) sqlstore.Fault {
	if tlsFailed(err) {
		return sqlstore.Refused
	}
	server, answered := errors.AsType[*pgconn.PgError](err)
	_, unreached := errors.AsType[*pgconn.ConnectError](err)
	switch {
	case answered && unreached && slices.Contains(refusedLogins, fmt.Sprintf("%.2s", server.Code)):
		return sqlstore.Refused
	case unreached, pgconn.SafeToRetry(err), errors.Is(err, driver.ErrBadConn):
		return sqlstore.Passing
	case errors.Is(err, pgx.ErrTxCommitRollback), errors.Is(err, errEncoding):
		return sqlstore.Refused
	case errors.Is(err, errBuilding):
		return sqlstore.Blocked
	case errors.Is(err, errNotReplicated), errors.Is(err, pgconn.ErrConnClosed):
		return sqlstore.Interrupted
	case !answered:
		return sqlstore.ClientFault(err)
	}
	if fault, ok := faults[server.Code]; ok {
		return fault
	}
	return faults[server.Code[:min(2, len(server.Code))]]
}

// refusedLogins are the classes of SQLSTATE for a wrong parameter, password or database.
var refusedLogins = []string{"22", "28", "3D", "42"}

// The SQLSTATEs that the engine acts on itself.
const (
	serializationFailure = "40001"
	noSuchStatement      = "26000"
	duplicateStatement   = "42P05"
)

func hasCode(err error, code string) bool {
	server, answered := errors.AsType[*pgconn.PgError](err)
	return answered && server.Code == code
}

// faults are by SQLSTATE, or by its class.
var faults = map[string]sqlstore.Fault{
	"23505": sqlstore.Duplicate,
	"42P01": sqlstore.NoTable,
	"42P07": sqlstore.Exists,
	"42710": sqlstore.Exists,
	"25006": sqlstore.Demoted,
	"25P03": sqlstore.Passing,     // idle in a transaction for too long
	"55P03": sqlstore.Blocked,     // lock timeout
	"25P04": sqlstore.Interrupted, // transaction_timeout
	"58":    sqlstore.Interrupted, // the server's own input or output
	"40":    sqlstore.Passing,     // deadlock, serialization
	"53":    sqlstore.Passing,     // out of disk, memory or connections
	"08":    sqlstore.Interrupted, // connection, also from a pooler
	"57":    sqlstore.Interrupted, // cancelled, shutting down
	"23514": sqlstore.BadRow,      // a CHECK constraint
	"P0001": sqlstore.BadRow,      // a trigger's RAISE

	noSuchStatement:    sqlstore.Passing,
	duplicateStatement: sqlstore.Passing,
}
