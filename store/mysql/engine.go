package mysql

import (
	"context"
	"database/sql"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/kfka-go/eventlog/store/internal/sqlstore"
)

type engine struct {
	syntax
	*sqlstore.Pools
	tables   sqlstore.Tables
	profiles profiles
	inserts  insertCache
	// patience is how long all the hosts together may take to answer at first.
	patience time.Duration
	// maxPacket is the server's max_allowed_packet when it was last asked.
	maxPacket atomic.Int64
	// exclusiveSince is when the server last said that appends must take the lock exclusively.
	exclusiveSince atomic.Pointer[time.Time]
}

func (e *engine) Inspect(ctx context.Context, cfg sqlstore.Config) (sqlstore.Tables, error) {
	e.tables = cfg.Tables
	// Each step may have to connect, and so has the whole patience.
	for _, step := range []func(context.Context) error{e.askProfiles, e.askPacketLimit} {
		ctx, cancel := context.WithTimeout(ctx, e.patience)
		err := step(ctx)
		cancel()
		if err != nil {
			return e.tables, sqlstore.ConnectError(e, err)
		}
	}
	return e.tables, nil
}

func (e *engine) askProfiles(ctx context.Context) error {
	return session(ctx, e.Own, e.unlessOwned(basics), func(conn *sql.Conn) (err error) {
		if e.Owned {
			defer sqlstore.Discard(conn) // it was made before the profiles were known
		}
		e.profiles, err = inspectProfiles(ctx, conn)
		return err
	})
}

// askPacketLimit takes the lower of this session's limit and the limit of new sessions.
func (e *engine) askPacketLimit(ctx context.Context) error {
	var limit int64
	err := e.Own.QueryRowContext(ctx, "SELECT LEAST(@@session.max_allowed_packet, @@global.max_allowed_packet) LIMIT 1").Scan(&limit)
	if err == nil {
		e.maxPacket.Store(limit)
	}
	return err
}

func (e *engine) Prepare(context.Context) error { return nil }

// Reconnect reads a table, which a Galera node that is cut off refuses. A borrowed
// connection on which that read leaves a transaction open goes as well.
func (e *engine) Reconnect(ctx context.Context) {
	e.Renew(ctx, "SELECT "+e.ReadOnly()+" OR NOT @@autocommit OR @@completion_type = 'CHAIN' FROM "+e.tables.Head+" LIMIT 1")
}

// unlessOwned returns what is left to set of a profile, which the store's own connections always have.
func (e *engine) unlessOwned(profile []setting) []setting {
	if e.Owned {
		return nil
	}
	return profile
}

// ownSession runs the store's own statements.
func (e *engine) ownSession(ctx context.Context, db *sql.DB, fn func(sqlstore.Querier) error, more ...setting) error {
	return session(ctx, db, slices.Concat(e.unlessOwned(e.profiles.own), more), func(conn *sql.Conn) error { return fn(conn) })
}

func (e *engine) Read(ctx context.Context, fn func(sqlstore.Querier) error) error {
	return e.ownSession(ctx, e.Own, fn)
}

func (e *engine) Write(ctx context.Context, fn func(sqlstore.Querier) error) error {
	return e.ownSession(ctx, e.Own, fn)
}

// alter waits a second for a lock, which is the least that MySQL can be told.
func (e *engine) alter(ctx context.Context, statement string) error {
	return e.ownSession(ctx, e.Own, func(q sqlstore.Querier) error {
		_, err := q.ExecContext(ctx, statement)
		return err
	}, setting{"lock_wait_timeout", "1"})
}

func (e *engine) AddIndex(ctx context.Context, ix sqlstore.Index) error {
	for _, statement := range e.CreateIndex(e.tables, ix) {
		if err := e.alter(ctx, statement); err != nil && e.Classify(err) != sqlstore.Exists {
			return err
		}
	}
	return nil
}

func (e *engine) Transact(ctx context.Context, fn func(sqlstore.Querier) error) error {
	return e.transact(ctx, e.Own, e.profiles.own, sqlstore.FrozenFor, func(tx *sql.Tx) error { return fn(tx) })
}

func (e *engine) Lend(ctx context.Context, idle time.Duration, fn func(*sql.Tx) error) error {
	return e.transact(ctx, e.Lent, e.profiles.lent, idle, fn)
}

// transact runs fn in a transaction that cannot hold its locks for long if this process freezes.
func (e *engine) transact(
	ctx context.Context, db *sql.DB, profile []setting, idle time.Duration, fn func(*sql.Tx) error, more ...setting,
) error {
	seconds := strconv.Itoa(int((idle + time.Second - 1) / time.Second))
	settings := slices.Concat(e.unlessOwned(profile), []setting{{"wait_timeout", seconds}, {"net_read_timeout", seconds}}, more)
	return session(ctx, db, settings, func(conn *sql.Conn) error {
		tx, err := conn.BeginTx(ctx, nil)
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
	})
}

func (e *engine) Close() error {
	e.inserts.close()
	return e.Pools.Close()
}
