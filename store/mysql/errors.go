package mysql

import (
	sqldriver "database/sql/driver"
	"errors"
	"net"

	driver "github.com/go-sql-driver/mysql"

	"github.com/kfka-go/eventlog/store/internal/sqlstore"
)

func (*engine) Classify(err error) sqlstore.Fault {
	if tlsFailed(err) {
		return sqlstore.Refused
	}
	if server, ok := errors.AsType[*driver.MySQLError](err); ok {
		return serverFaults[server.Number]
	}
	_, unreached := errors.AsType[unreachable](err)
	if op, ok := errors.AsType[*net.OpError](err); unreached || ok && op.Op == "dial" || errors.Is(err, sqldriver.ErrBadConn) {
		return sqlstore.Passing
	}
	if errors.Is(err, driver.ErrPktTooLarge) {
		return sqlstore.Refused
	}
	return sqlstore.Interrupted
}

// serverFaults lists the errors that are not refusals for good.
var serverFaults = map[uint16]sqlstore.Fault{
	1062: sqlstore.Duplicate,
	1153: sqlstore.BadRow, // over max_allowed_packet
	1644: sqlstore.BadRow, // a trigger's SIGNAL
	3819: sqlstore.BadRow, // a CHECK constraint
	4025: sqlstore.BadRow, // the same in MariaDB
	1146: sqlstore.NoTable,
	1050: sqlstore.Exists, // table
	1060: sqlstore.Exists, // column
	1061: sqlstore.Exists, // index

	1020: sqlstore.Passing, // MariaDB's snapshot conflict
	1040: sqlstore.Passing, // too many connections
	1047: sqlstore.Demoted, // a Galera node is not ready
	1114: sqlstore.Passing, // the table is full
	1203: sqlstore.Passing, // too many connections of this user
	1205: sqlstore.Passing, // lock wait timeout
	1213: sqlstore.Passing, // deadlock, or Galera's certification
	1226: sqlstore.Passing, // a user's resource limit
	1290: sqlstore.Demoted, // read-only
	1412: sqlstore.Passing, // the table was altered meanwhile
	1615: sqlstore.Passing, // a statement must be prepared again
	1792: sqlstore.Demoted, // read-only transaction
	1836: sqlstore.Demoted, // read-only mode
	3101: sqlstore.Passing, // Group Replication's certification
	3796: sqlstore.Demoted, // a Group Replication member is not online
	3797: sqlstore.Passing, // or could not catch up
	3798: sqlstore.Passing,
	4031: sqlstore.Passing, // closed while idle

	1053: sqlstore.Interrupted, // shutting down
	1158: sqlstore.Interrupted, // network
	1159: sqlstore.Interrupted,
	1160: sqlstore.Interrupted,
	1161: sqlstore.Interrupted,
	1180: sqlstore.Interrupted, // an error during COMMIT
	1317: sqlstore.Interrupted, // killed
	1927: sqlstore.Interrupted,
	2006: sqlstore.Interrupted, // a proxy lost the server
	2013: sqlstore.Interrupted,
	3100: sqlstore.Interrupted, // a replication hook failed
}
