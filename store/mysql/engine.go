package mysql

import (
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	driver "github.com/go-sql-driver/mysql"
	"github.com/jmoiron/sqlx"

	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/store/internal/sqlstore"
)

// frozenFor is how long the server waits for a client that has stopped in the
// middle of a transaction before it frees that client's locks.
const frozenFor = 5 * time.Second

type engine struct {
	syntax
	reader, writer, lent *sql.DB
	owned                bool
	tables               sqlstore.Tables
	inserts              insertCache

	maxPacket int
	// explicit is set for sessions in which a lone statement would not commit,
	// or would read what others have not committed.
	explicit bool
}

// inspect learns the settings that change how statements must be run.
func (e *engine) inspect(ctx context.Context, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	db := sqlx.NewDb(e.reader, "mysql")
	var session struct {
		MaxPacket  int  `db:"packet"`
		Autocommit bool `db:"autocommit"`
	}
	if err := db.GetContext(ctx, &session, "SELECT @@max_allowed_packet AS packet, @@autocommit + 0 AS autocommit"); err != nil {
		if e.Classify(err) != sqlstore.Refused {
			err = fmt.Errorf("%w: %w", kfka.ErrUnavailable, err)
		}
		return fmt.Errorf("connect: %w", err)
	}
	var name, isolation string // MariaDB 10.11 knows only the second name
	const query = "SHOW SESSION VARIABLES WHERE Variable_name IN ('transaction_isolation', 'tx_isolation')"
	if err := db.QueryRowContext(ctx, query).Scan(&name, &isolation); err != nil {
		return fmt.Errorf("read the isolation level: %w", err)
	}
	e.maxPacket = session.MaxPacket
	e.explicit = !session.Autocommit || strings.Contains(isolation, "UNCOMMITTED")
	return nil
}

func (e *engine) Prepare(context.Context) error { return nil }

func (e *engine) Read(ctx context.Context, fn func(sqlstore.Querier) error) error {
	if !e.explicit {
		return fn(e.reader)
	}
	return e.inTransaction(ctx, e.reader.BeginTx, func(tx *sql.Tx) error { return fn(tx) })
}

func (e *engine) Write(ctx context.Context, fn func(sqlstore.Querier) error) error {
	if !e.explicit {
		return fn(e.writer)
	}
	return e.Transact(ctx, fn)
}

func (e *engine) Transact(ctx context.Context, fn func(sqlstore.Querier) error) error {
	return e.transact(ctx, e.writer, frozenFor, func(tx *sql.Tx) error { return fn(tx) })
}

func (e *engine) Lend(ctx context.Context, idle time.Duration, fn func(*sql.Tx) error) error {
	return e.transact(ctx, e.lent, idle, fn)
}

func (e *engine) Exhausted() bool { return !e.owned && sqlstore.Exhausted(e.reader) }

// transact runs fn in a transaction that cannot hold its locks for long if this
// process freezes. The connection goes back to its pool as it came.
func (e *engine) transact(ctx context.Context, db *sql.DB, idle time.Duration, fn func(*sql.Tx) error) error {
	conn, err := db.Conn(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	_, err = conn.ExecContext(ctx, fmt.Sprintf("SET @kfka_wait = @@session.wait_timeout, @kfka_read = @@session.net_read_timeout, "+
		"SESSION wait_timeout = %[1]d, SESSION net_read_timeout = %[1]d", (idle+time.Second-1)/time.Second))
	if err != nil {
		return err
	}
	defer func() {
		if _, err := conn.ExecContext(ctx, "SET SESSION wait_timeout = @kfka_wait, SESSION net_read_timeout = @kfka_read"); err != nil {
			sqlstore.Discard(conn)
		}
	}()
	return e.inTransaction(ctx, conn.BeginTx, fn)
}

func (e *engine) inTransaction(ctx context.Context, begin func(context.Context, *sql.TxOptions) (*sql.Tx, error), fn func(*sql.Tx) error) error {
	var opts sql.TxOptions
	if e.explicit {
		opts.Isolation = sql.LevelRepeatableRead
	}
	tx, err := begin(ctx, &opts)
	if err != nil {
		return err
	}
	defer tx.Rollback()
	if err := fn(tx); err != nil {
		return err
	}
	// The driver's own Commit watches no context.
	_, err = tx.ExecContext(ctx, "COMMIT")
	return err
}

func (e *engine) Classify(err error) sqlstore.Fault {
	if server, ok := errors.AsType[*driver.MySQLError](err); ok {
		return serverFaults[server.Number]
	}
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "dial" || errors.Is(err, sqldriver.ErrBadConn) {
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
	1047: sqlstore.Passing, // a Galera node is not ready
	1114: sqlstore.Passing, // the table is full
	1203: sqlstore.Passing, // too many connections of this user
	1205: sqlstore.Passing, // lock wait timeout
	1213: sqlstore.Passing, // deadlock, or Galera's certification
	1226: sqlstore.Passing, // a user's resource limit
	1290: sqlstore.Passing, // read-only
	1412: sqlstore.Passing, // the table was altered meanwhile
	1615: sqlstore.Passing, // a statement must be prepared again
	1792: sqlstore.Passing, // read-only transaction
	1836: sqlstore.Passing, // read-only mode
	3101: sqlstore.Passing, // Group Replication's certification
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

func (e *engine) Close() error {
	e.inserts.close()
	if !e.owned {
		return nil
	}
	return errors.Join(e.reader.Close(), e.writer.Close(), e.lent.Close())
}
