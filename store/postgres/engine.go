package postgres

import (
	"context"
	"database/sql"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/stdlib"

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

func (e *engine) Inspect(ctx context.Context, cfg sqlstore.Config) error {
	e.tables = cfg.Tables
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
	if err != nil {
		return sqlstore.ConnectError(e, err)
	}
	if encoding != "UTF8" {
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
