package mysql

import (
	sqldriver "database/sql/driver"
	"errors"
	"net"

	driver "github.com/go-sql-driver/mysql"

	"github.com/kfka-go/eventlog/store/internal/sqlstore"
)

func (*engine) Classify(err error) sqlstore.Fault {
	if tlsFailed(err) || errors.Is(err, errNoLockRow) || errors.Is(err, errCannotRebuild) {
		return sqlstore.Refused
	}
	if errors.Is(err, errOvertaken) {
		return sqlstore.Passing
	}
	if server, ok := errors.AsType[*driver.MySQLError](err); ok {
		return serverFaults[server.Number]
	}
	fault := clientFault(err)
	_, unreached := errors.AsType[unreachable](err)
	switch {
	case unreached && fault == sqlstore.Interrupted:
		return sqlstore.Passing
	case unreached && fault == sqlstore.Unexplained: // such as a way to log in that the driver lacks
		return sqlstore.Refused
	default:
		return fault
	}
}

func clientFault(err error) sqlstore.Fault {
	op, ofNetwork := errors.AsType[*net.OpError](err)
	switch {
	case ofNetwork && op.Op == "dial", errors.Is(err, sqldriver.ErrBadConn):
		return sqlstore.Passing
	case errors.Is(err, driver.ErrPktTooLarge):
		return sqlstore.Refused
	case errors.Is(err, driver.ErrInvalidConn), errors.Is(err, driver.ErrMalformPkt), errors.Is(err, driver.ErrPktSync):
		return sqlstore.Interrupted
	default:
		return sqlstore.ClientFault(err)
	}
}

// The errors that the engine acts on itself.
const (
	cannotBeNull     = 1048
	noSuchTable      = 1146
	packetTooLarge   = 1153 // over max_allowed_packet
	tooManyPrepared  = 1461 // over max_prepared_stmt_count
	notInTransaction = 1766 // a variable cannot be set while a transaction is open
)

func hasNumber(err error, number uint16) bool {
	server, answered := errors.AsType[*driver.MySQLError](err)
	return answered && server.Number == number
}

// serverFaults lists the errors that are not refusals for good.
var serverFaults = map[uint16]sqlstore.Fault{
	packetTooLarge:  sqlstore.BadRow,
	tooManyPrepared: sqlstore.Passing,
	noSuchTable:     sqlstore.NoTable,

	1062: sqlstore.Duplicate,
	1644: sqlstore.BadRow, // a trigger's SIGNAL
	3819: sqlstore.BadRow, // a CHECK constraint
	4025: sqlstore.BadRow, // the same in MariaDB
	1050: sqlstore.Exists, // table
	1060: sqlstore.Exists, // column
	1061: sqlstore.Exists, // index
	1054: sqlstore.Exists, // a column is unknown, once it has been dropped
	1091: sqlstore.Exists, // the same in dropping it

	1015: sqlstore.Demoted, // cannot lock, under innodb_read_only
	1020: sqlstore.Passing, // MariaDB's snapshot conflict
	1021: sqlstore.Passing, // the disk is full
	1036: sqlstore.Demoted, // the table is read-only
	1037: sqlstore.Passing, // out of memory
	1040: sqlstore.Passing, // too many connections
	1041: sqlstore.Passing, // out of resources
	1047: sqlstore.Demoted, // a Galera node is not ready
	1114: sqlstore.Passing, // the table is full
	1135: sqlstore.Passing, // no thread for a new connection
	1203: sqlstore.Passing, // too many connections of this user
	1205: sqlstore.Blocked, // lock wait timeout
	1206: sqlstore.Passing, // the lock table is full
	1213: sqlstore.Passing, // deadlock, or Galera's certification
	1226: sqlstore.Passing, // a user's resource limit
	1290: sqlstore.Demoted, // read-only
	1412: sqlstore.Passing, // the table was altered meanwhile
	1615: sqlstore.Passing, // a statement must be prepared again
	1637: sqlstore.Passing, // too many transactions at once
	1792: sqlstore.Demoted, // read-only transaction
	1836: sqlstore.Demoted, // read-only mode
	1874: sqlstore.Demoted, // innodb_read_only
	3032: sqlstore.Demoted, // offline mode
	3572: sqlstore.Blocked, // a row is locked, under NOWAIT
	3168: sqlstore.Demoted, // the server is not available
	3101: sqlstore.Passing, // Group Replication's certification
	3796: sqlstore.Demoted, // a Group Replication member is not online
	3797: sqlstore.Passing, // or could not catch up
	3798: sqlstore.Passing,
	4031: sqlstore.Passing, // closed while idle
	9001: sqlstore.Passing, // ProxySQL has found no server in time

	1028: sqlstore.Interrupted, // a sort was aborted
	1030: sqlstore.Interrupted, // an error of the storage engine, such as a full disk
	1053: sqlstore.Interrupted, // shutting down
	1152: sqlstore.Interrupted, // network
	1158: sqlstore.Interrupted,
	1159: sqlstore.Interrupted,
	1160: sqlstore.Interrupted,
	1161: sqlstore.Interrupted,
	1180: sqlstore.Interrupted, // an error during COMMIT
	1184: sqlstore.Interrupted, // a new connection was aborted
	1317: sqlstore.Interrupted, // killed
	1927: sqlstore.Interrupted,
	1969: sqlstore.Interrupted, // MariaDB's max_statement_time
	2002: sqlstore.Interrupted, // a proxy lost the server
	2003: sqlstore.Interrupted,
	2006: sqlstore.Interrupted,
	2013: sqlstore.Interrupted,
	3024: sqlstore.Interrupted, // max_execution_time
	3100: sqlstore.Interrupted, // a replication hook failed
	3169: sqlstore.Interrupted, // the session was killed
}
