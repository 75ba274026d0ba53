package postgres

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/kfka-go/eventlog/store/internal/sqlstore"
)

// durable is an expression that makes this transaction's commit wait for the disk,
// whatever the default has become, and lets the warning through that [watchCommits] needs.
const durable = "set_config('synchronous_commit', replace(current_setting('synchronous_commit'), 'off', 'on'), true) || " +
	"set_config('client_min_messages', 'warning', true)"

// durably adds [durable] to a lone INSERT, UPDATE or DELETE, which saves the three
// round trips of a transaction. It runs if any row has changed.
type durably struct{ *sql.Conn }

func (d durably) ExecContext(ctx context.Context, statement string, args ...any) (sql.Result, error) {
	return d.Conn.ExecContext(ctx, statement+" RETURNING (SELECT "+durable+" IS NULL)", args...)
}

// queryRow goes straight to pgx where it can. database/sql starts a goroutine for each
// query, and waking it is a good part of a small append.
func queryRow(ctx context.Context, q sqlstore.Querier, statement string, args []any, dest ...any) error {
	if lone, ok := q.(durably); ok {
		direct := false
		err := lone.Raw(func(raw any) error {
			own, ok := raw.(*stdlib.Conn)
			if !ok {
				return nil
			}
			direct = true
			return own.Conn().QueryRow(ctx, statement, args...).Scan(dest...)
		})
		if direct || err != nil {
			return err
		}
	}
	return q.QueryRowContext(ctx, statement, args...).Scan(dest...)
}

var (
	errNotReplicated = errors.New("the wait for the synchronous standby was cancelled")
	errEncoding      = errors.New("the connection's client_encoding must be UTF8; add client_encoding=UTF8 to its address")
)

// notReplicated is the key under which a connection remembers a cancelled wait.
const notReplicated = "kfka.not_replicated"

// watchCommits makes connections note a commit whose wait for a synchronous standby
// has been cancelled. The server reports that as a success, with only a warning.
func watchCommits(config *pgx.ConnConfig) {
	config.OnNotice = func(conn *pgconn.PgConn, notice *pgconn.Notice) {
		if notice.Routine == "SyncRepWaitForLSN" { // the text would be in the server's language
			conn.CustomData()[notReplicated] = true
		}
	}
}

// committing runs fn, which commits, on one connection of db.
func committing(ctx context.Context, db *sql.DB, fn func(*sql.Conn) error) error {
	return onConnection(ctx, db, func(conn *sql.Conn) error {
		_ = takeNotReplicated(conn) // on a borrowed connection a note would be of somebody else's commit
		if err := fn(conn); err != nil {
			return err
		}
		return takeNotReplicated(conn)
	})
}

func takeNotReplicated(conn *sql.Conn) error {
	return withDriver(conn, func(pg *pgconn.PgConn) error {
		if _, noted := pg.CustomData()[notReplicated]; !noted {
			return nil
		}
		delete(pg.CustomData(), notReplicated)
		return errNotReplicated
	})
}

// onConnection runs fn on one connection of db, unless the server would recode its text.
func onConnection(ctx context.Context, db *sql.DB, fn func(*sql.Conn) error) error {
	return sqlstore.OnConnection(ctx, db, func(conn *sql.Conn) error {
		err := withDriver(conn, func(pg *pgconn.PgConn) error {
			if encoding := pg.ParameterStatus("client_encoding"); encoding != "UTF8" {
				return fmt.Errorf("%w: it is %s", errEncoding, encoding)
			}
			return nil
		})
		if err != nil {
			return err
		}
		return fn(conn)
	})
}

// withDriver calls fn with pgx's connection, unless another driver wraps pgx.
func withDriver(conn *sql.Conn, fn func(*pgconn.PgConn) error) error {
	return conn.Raw(func(raw any) error {
		if own, ok := raw.(*stdlib.Conn); ok {
			return fn(own.Conn().PgConn())
		}
		return nil
	})
}

// RequireUTF8 implements [sqlstore.Recoder]. A transaction does not show its connection, so the server is asked.
func (*engine) RequireUTF8(ctx context.Context, tx sqlstore.Querier) error {
	var encoding string
	if err := tx.QueryRowContext(ctx, "SELECT current_setting('client_encoding')").Scan(&encoding); err != nil {
		return err
	}
	if encoding != "UTF8" {
		return fmt.Errorf("%w: it is %s", errEncoding, encoding)
	}
	return nil
}
