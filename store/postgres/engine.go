package postgres

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/kfka-go/eventlog/internal/base/retry"
	"github.com/kfka-go/eventlog/store/internal/sqlstore"
)

// These bound the wait for a key that another transaction holds.
const (
	leastKeyPatience = 5 * time.Millisecond
	mostKeyPatience  = 50 * time.Millisecond
)

type engine struct {
	syntax
	*sqlstore.Pools
	schema  string // quoted
	tables  sqlstore.Tables
	channel string // of the notifications
	// direct is set on the store's own pool if no pooler stands before the server.
	direct  atomic.Bool
	appends map[*sqlstore.Layout]appendTexts
	traffic traffic
	// appendTime is how long the last append in a transaction held its keys, in nanoseconds.
	appendTime atomic.Int64
	// relay serves the transactions from [Tx]. It is opened on first use, since it has a goroutine.
	relay   func() *sql.DB
	adapter *sql.DB // stands before a borrowed pgxpool, or is nil
}

func (e *engine) Close() error {
	err := errors.Join(e.relay().Close(), e.Pools.Close())
	if e.adapter != nil {
		err = errors.Join(err, e.adapter.Close())
	}
	return err
}

// Inspect ties the log to the current schema. A bare name would also find another
// log further along the search path, and would follow that path when it changes.
func (e *engine) Inspect(ctx context.Context, cfg sqlstore.Config) (sqlstore.Tables, error) {
	ctx, cancel := context.WithTimeout(ctx, 3*sqlstore.ConnectTimeout)
	defer cancel()
	var encoding string
	var schema sql.Null[string]
	err := sqlstore.OnConnection(ctx, e.Own, func(conn *sql.Conn) error {
		err := conn.QueryRowContext(ctx, "SELECT current_setting('server_encoding'), current_schema()").Scan(&encoding, &schema)
		if err != nil || !e.Owned {
			return err
		}
		return conn.Raw(func(raw any) error {
			direct, err := isDirect(ctx, raw.(*stdlib.Conn).Conn())
			e.direct.Store(direct)
			return err
		})
	})
	switch {
	case err != nil:
		return e.tables, sqlstore.ConnectError(e, err)
	case encoding != "UTF8":
		return e.tables, fmt.Errorf("the database's encoding is %s, and must be UTF8", encoding)
	case !schema.Valid:
		return e.tables, errors.New("no schema of the search_path exists and may be used")
	case strings.Contains(schema.V, "?"):
		return e.tables, fmt.Errorf("the schema's name, %q, has a question mark, which would be taken for a placeholder", schema.V)
	}
	if err := e.checkSearchPath(ctx, schema.V, cfg); err != nil {
		return e.tables, err
	}
	e.schema = pgx.Identifier{schema.V}.Sanitize()
	e.tables = cfg.TablesIn(e.schema)
	e.channel = cfg.Head
	return e.tables, nil
}

func (e *engine) Reconnect(ctx context.Context) { e.Renew(ctx, "SELECT "+e.ReadOnly()) }

// Spare counts only on connections of the store's own to the server itself, because
// callers' transactions can hold all of a pooler's. Reading inside such a
// transaction costs nothing here: in PostgreSQL no read blocks a writer.
func (e *engine) Spare() sqlstore.Spare {
	if e.direct.Load() {
		return sqlstore.SpareCertain
	}
	return sqlstore.SpareNone
}

// Read tries again where the default isolation is serializable, which can fail even a lone query.
func (e *engine) Read(ctx context.Context, fn func(sqlstore.Querier) error) (err error) {
	for range retry.Database.Tries(ctx) {
		err = onConnection(ctx, e.Own, func(conn *sql.Conn) error { return fn(conn) })
		if !hasCode(err, serializationFailure) {
			break
		}
	}
	return err
}

// Write needs a transaction only where the default isolation has made a statement
// fail that should have waited.
func (e *engine) Write(ctx context.Context, fn func(sqlstore.Querier) error) error {
	err := committing(ctx, e.Own, func(conn *sql.Conn) error { return fn(durably{conn}) })
	if hasCode(err, serializationFailure) {
		return e.Transact(ctx, fn)
	}
	return err
}

func (e *engine) Transact(ctx context.Context, fn func(sqlstore.Querier) error) error {
	return transact(ctx, e.Own, sql.LevelReadCommitted, sqlstore.FrozenFor, func(tx *sql.Tx) error { return fn(tx) })
}

func (e *engine) Lend(ctx context.Context, idle time.Duration, fn func(*sql.Tx) error) error {
	return transact(ctx, e.Lent, sql.LevelDefault, idle, fn)
}

// ProbeVersions does nothing, because Impatiently bounds the wait for a held key.
func (*engine) ProbeVersions(context.Context, []string) error { return nil }

// Impatiently waits about as long as another process's commit may take.
func (e *engine) Impatiently(ctx context.Context, tx sqlstore.Querier, fn func() error) error {
	patience := min(max(2*time.Duration(e.appendTime.Load()), leastKeyPatience), mostKeyPatience)
	if _, err := tx.ExecContext(ctx, fmt.Sprint("SET LOCAL lock_timeout = ", patience.Milliseconds())); err != nil {
		return err
	}
	if err := fn(); err != nil {
		return err
	}
	_, err := tx.ExecContext(ctx, "SET LOCAL lock_timeout TO DEFAULT")
	return err
}

// LimitIdling implements [sqlstore.Idler].
func (*engine) LimitIdling(ctx context.Context, tx sqlstore.Querier, idle time.Duration) error {
	return limitIdling(ctx, tx, idle)
}

// limitIdling also makes the transaction durable.
func limitIdling(ctx context.Context, tx sqlstore.Querier, idle time.Duration) error {
	const limit = "SELECT set_config('idle_in_transaction_session_timeout', '%d', true), %s"
	_, err := tx.ExecContext(ctx, fmt.Sprintf(limit, idle.Milliseconds(), durable))
	return err
}

// transact sets everything for the transaction alone, which is all that a pooler allows.
func transact(ctx context.Context, db *sql.DB, level sql.IsolationLevel, idle time.Duration, fn func(*sql.Tx) error) error {
	return committing(ctx, db, func(conn *sql.Conn) error {
		tx, err := conn.BeginTx(ctx, &sql.TxOptions{Isolation: level})
		if err != nil {
			return err
		}
		defer tx.Rollback()
		if err := limitIdling(ctx, tx, idle); err != nil {
			return err
		}
		if err := fn(tx); err != nil {
			return err
		}
		return tx.Commit()
	})
}
