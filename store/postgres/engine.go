package postgres

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/store/internal/sqlstore"
)

// durable makes this transaction's commit wait for the disk, also where the default is not to.
const durable = "set_config('synchronous_commit', replace(current_setting('synchronous_commit'), 'off', 'on'), true)"

type engine struct {
	syntax
	*sqlstore.Pools
	tables sqlstore.Tables
	// explicit is set if a lone statement would not be durable, or would fail where it should wait.
	explicit bool
	// direct is set on the store's own pool if no pooler stands before the server.
	direct     bool
	appendText string
	lastAppend atomic.Int64 // in Unix milliseconds
}

func (e *engine) inspect(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 3*sqlstore.ConnectTimeout)
	defer cancel()
	var encoding string
	err := e.Reader.QueryRowContext(ctx, "SELECT current_setting('server_encoding'), "+
		"current_setting('synchronous_commit') = 'off' OR current_setting('default_transaction_isolation') NOT LIKE 'read%'").Scan(&encoding, &e.explicit)
	if err == nil && e.Owned {
		err = sqlstore.OnConnection(ctx, e.Writer, func(conn *sql.Conn) error {
			return conn.Raw(func(raw any) (err error) {
				e.direct, err = isDirect(ctx, raw.(*stdlib.Conn).Conn())
				return err
			})
		})
	}
	switch {
	case err != nil && e.Classify(err) != sqlstore.Refused:
		return fmt.Errorf("connect: %w: %w", kfka.ErrUnavailable, err)
	case err != nil:
		return fmt.Errorf("connect: %w", err)
	case encoding != "UTF8":
		return fmt.Errorf("the database's encoding is %s, and must be UTF8", encoding)
	}
	return nil
}

func (e *engine) Reconnect(ctx context.Context) { e.Renew(ctx, "SELECT "+e.ReadOnly()) }

func (e *engine) Read(ctx context.Context, fn func(sqlstore.Querier) error) error {
	return sqlstore.OnConnection(ctx, e.Reader, func(conn *sql.Conn) error { return fn(conn) })
}

func (e *engine) Write(ctx context.Context, fn func(sqlstore.Querier) error) error {
	if e.explicit {
		return e.Transact(ctx, fn)
	}
	return fn(e.Writer)
}

func (e *engine) Transact(ctx context.Context, fn func(sqlstore.Querier) error) error {
	return transact(ctx, e.Writer, sql.LevelReadCommitted, sqlstore.FrozenFor, func(tx *sql.Tx) error { return fn(tx) })
}

func (e *engine) Lend(ctx context.Context, idle time.Duration, fn func(*sql.Tx) error) error {
	return transact(ctx, e.Lent, sql.LevelDefault, idle, fn)
}

// transact sets everything for the transaction alone, which is all that a pooler allows.
func transact(ctx context.Context, db *sql.DB, level sql.IsolationLevel, idle time.Duration, fn func(*sql.Tx) error) error {
	tx, err := db.BeginTx(ctx, &sql.TxOptions{Isolation: level})
	if err != nil {
		return err
	}
	defer tx.Rollback()
	if _, err := tx.ExecContext(ctx, fmt.Sprintf("SELECT set_config('idle_in_transaction_session_timeout', '%d', true), %s", idle.Milliseconds(), durable)); err != nil {
		return err
	}
	if err := fn(tx); err != nil {
		return err
	}
	return tx.Commit()
}

func (*engine) Split(recs []kfka.Record) ([][]kfka.Record, error) {
	return sqlstore.Chunks(recs, 4000, 8<<20, 0), nil
}

// Prepare writes the append: one statement for any number of rows, which advances
// the tip in the head row, and keeps that row locked until the commit.
func (e *engine) Prepare(context.Context) error {
	e.appendText = fmt.Sprintf(`WITH tip AS (
  UPDATE %[1]s SET seq = seq + $1, appended_us = GREATEST(appended_us, %[3]s), total_size = total_size + $2 WHERE id = 1
  RETURNING seq - $1 AS seq, appended_us, total_size - $2 AS total_size
), added AS (
  INSERT INTO %[2]s %[4]s
  SELECT tip.seq + n, tip.appended_us, tip.total_size + running, size, id, topic, type, time_us, encoding, properties, payload
  FROM tip, unnest($4::bigint[], $5::int[], $6::text[], $7::text[], $8::text[], $9::bigint[], $10::text[], $11::text[], $12::bytea[])
    WITH ORDINALITY AS r (running, size, id, topic, type, time_us, encoding, properties, payload, n)
)
SELECT seq + 1, CASE WHEN $3 THEN pg_notify('%[1]s', '')::text END FROM tip`, e.tables.Head, e.tables.Messages, e.Now(), sqlstore.Columns)
	return nil
}

func (e *engine) Append(ctx context.Context, recs []kfka.Record) (first int64, err error) {
	err = e.Write(ctx, func(q sqlstore.Querier) error {
		first, err = e.Insert(ctx, q, recs)
		return err
	})
	return first, err
}

// quietMillis is the pause after which an append notifies. Listeners poll quickly
// while messages flow, and NOTIFY takes a lock that the whole server shares.
const quietMillis = 50

func (e *engine) Insert(ctx context.Context, q sqlstore.Querier, recs []kfka.Record) (first int64, err error) {
	n := len(recs)
	running, sizes, times, payloads := make([]int64, n), make([]int32, n), make([]int64, n), make([][]byte, n)
	ids, topics, types, encodings, properties := make([]string, n), make([]string, n), make([]string, n), make([]string, n), make([]string, n)
	var total int64
	for i := range recs {
		r := &recs[i]
		total += int64(r.Size())
		running[i], sizes[i], times[i], payloads[i] = total, int32(r.Size()), r.Time.UnixMicro(), r.Payload
		ids[i], topics[i], types[i], encodings[i], properties[i] = r.ID, r.Topic, r.Type, r.Encoding, r.Properties
		if r.Payload == nil {
			payloads[i] = []byte{}
		}
	}
	now := time.Now().UnixMilli()
	notify := now-e.lastAppend.Swap(now) > quietMillis
	var notified sql.Null[string]
	args := []any{pgx.QueryExecModeCacheStatement, int64(n), total, notify, running, sizes, ids, topics, types, times, encodings, properties, payloads}
	if !e.direct { // a named statement halves the cost of a small append, but needs the same server connection
		args = args[1:]
	}
	err = q.QueryRowContext(ctx, e.appendText, args...).Scan(&first, &notified)
	return first, err
}

func (*engine) Classify(err error) sqlstore.Fault {
	server, answered := errors.AsType[*pgconn.PgError](err)
	_, unreached := errors.AsType[*pgconn.ConnectError](err)
	switch {
	case answered && unreached && slices.Contains([]string{"22", "28", "3D", "42"}, server.Code[:2]): // a parameter, the password or the database
		return sqlstore.Refused
	case unreached, pgconn.SafeToRetry(err), errors.Is(err, driver.ErrBadConn):
		return sqlstore.Passing
	case errors.Is(err, pgx.ErrTxCommitRollback):
		return sqlstore.Refused
	case !answered:
		return sqlstore.Interrupted
	}
	if fault, ok := faults[server.Code]; ok {
		return fault
	}
	return faults[server.Code[:min(2, len(server.Code))]]
}

// faults are by SQLSTATE, or by its class.
var faults = map[string]sqlstore.Fault{
	"23505": sqlstore.Duplicate,
	"42P01": sqlstore.NoTable,
	"42P07": sqlstore.Exists,
	"42710": sqlstore.Exists,
	"25006": sqlstore.Demoted,
	"25P03": sqlstore.Passing,     // idle in a transaction for too long
	"55P03": sqlstore.Passing,     // lock timeout
	"40":    sqlstore.Passing,     // deadlock, serialization
	"53":    sqlstore.Passing,     // out of disk, memory or connections
	"08":    sqlstore.Interrupted, // connection, also from a pooler
	"57":    sqlstore.Interrupted, // cancelled, shutting down
	"23514": sqlstore.BadRow,      // a CHECK constraint
	"P0001": sqlstore.BadRow,      // a trigger's RAISE
}
