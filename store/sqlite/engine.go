package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/kfka-go/eventlog/internal/base/retry"
	"github.com/kfka-go/eventlog/migrations"
	"github.com/kfka-go/eventlog/store/internal/sqlstore"
)

const (
	busyFor = 30 * time.Second
	// The WAL is cut back to walBytes, and a restart is forced once it has walLimitBytes.
	walBytes         = 16 << 20
	walLimitBytes    = 4 * walBytes
	walCheckInterval = 250 * time.Millisecond
	walResetFor      = 250 * time.Millisecond
)

// SQLite's own busy handler sleeps for up to 100 ms and ignores contexts, so a
// process that waits in it starves beside a busy process.
var busyBackoff = retry.Backoff{Min: 200 * time.Microsecond, Max: 4 * time.Millisecond}

type engine struct {
	syntax
	reader, writer *sql.DB
	path           string // of the file; empty on a borrowed pool
	foreign        bool   // someone else chose the connections' settings
	tables         sqlstore.Tables
	readLast       *sql.Stmt
	insertRow      map[*sqlstore.Layout]*sql.Stmt

	// turn queues this process's writers fairly, and guards walChecked.
	turn       *semaphore.Weighted
	walChecked time.Time
}

func newEngine() *engine {
	return &engine{turn: semaphore.NewWeighted(1), insertRow: map[*sqlstore.Layout]*sql.Stmt{}}
}

func (e *engine) owned() bool { return e.path != "" }

func (e *engine) Inspect(ctx context.Context, cfg sqlstore.Config) (sqlstore.Tables, error) {
	e.tables = cfg.Tables
	return e.tables, e.checkFile(ctx, cfg)
}

func (e *engine) checkFile(ctx context.Context, cfg sqlstore.Config) error {
	if !e.owned() {
		return e.refuseMemory(ctx)
	}
	if cfg.NoMigrations { // connecting would create the file
		if _, err := os.Stat(e.path); err != nil {
			return fmt.Errorf("%w: %w", migrations.ErrSchemaMissing, err)
		}
		return nil
	}
	if _, err := os.Stat(filepath.Dir(e.path)); err != nil {
		return err
	}
	return e.useWAL(ctx)
}

func (e *engine) refuseMemory(ctx context.Context) error {
	var file string
	err := whileBusy(ctx, func() error {
		return e.reader.QueryRowContext(ctx, "SELECT file FROM pragma_database_list WHERE name = 'main'").Scan(&file)
	})
	if err == nil && file == "" && e.reader.Stats().MaxOpenConnections != 1 {
		return errors.New("each connection to an in-memory database has its own; call SetMaxOpenConns(1), or use store/memory")
	}
	return err
}

func (e *engine) useWAL(ctx context.Context) error {
	var mode string
	err := whileBusy(ctx, func() error { return e.writer.QueryRowContext(ctx, "PRAGMA journal_mode = WAL").Scan(&mode) })
	if err == nil && mode != "wal" {
		return fmt.Errorf("the journal mode stays %q instead of WAL; the file must be on a local disk", mode)
	}
	return err
}

func (e *engine) Read(ctx context.Context, fn func(sqlstore.Querier) error) error {
	return whileBusy(ctx, func() error {
		return e.session(ctx, e.reader, forReading, func(conn *sql.Conn) error { return fn(conn) })
	})
}

func (e *engine) Write(ctx context.Context, fn func(sqlstore.Querier) error) error {
	return e.transact(ctx, func(tx *sql.Tx) error { return fn(tx) })
}

func (e *engine) Transact(ctx context.Context, fn func(sqlstore.Querier) error) error {
	return e.Write(ctx, fn)
}

// Lend cannot limit idling: nothing takes SQLite's lock from a process that lives.
func (e *engine) Lend(ctx context.Context, _ time.Duration, fn func(*sql.Tx) error) error {
	return e.transact(ctx, func(tx *sql.Tx) error {
		// A borrowed pool may defer the write lock until the first write. This DELETE changes
		// nothing and takes the lock, so that a busy database is met here and not inside fn.
		if !e.owned() {
			if _, err := tx.ExecContext(ctx, "DELETE FROM "+e.tables.Positions+" WHERE 0"); err != nil {
				return err
			}
		}
		return fn(tx)
	})
}

func (e *engine) Reconnect(context.Context) {}

func (e *engine) Spare() sqlstore.Spare {
	if e.owned() {
		return sqlstore.SpareCertain
	}
	return sqlstore.SpareIn(e.reader)
}

// Alter keeps nobody waiting while it waits itself, because SQLite has no queue for its lock.
func (e *engine) Alter(ctx context.Context, statement string) error {
	return e.Write(ctx, func(q sqlstore.Querier) error {
		_, err := q.ExecContext(ctx, statement)
		return err
	})
}

func (e *engine) AddIndex(ctx context.Context, ix sqlstore.Index) error {
	return e.Alter(ctx, e.CreateIndex(e.tables, ix)[0])
}

func (e *engine) transact(ctx context.Context, fn func(*sql.Tx) error) error {
	if err := e.turn.Acquire(ctx, 1); err != nil {
		return err
	}
	defer e.turn.Release(1)
	err := whileBusy(ctx, func() error {
		return e.session(ctx, e.writer, forWriting, func(conn *sql.Conn) error {
			tx, err := conn.BeginTx(ctx, nil)
			if err != nil {
				return err
			}
			defer tx.Rollback()
			if err := fn(tx); err != nil {
				return err
			}
			return tx.Commit()
		})
	})
	if err == nil && e.owned() && time.Since(e.walChecked) > walCheckInterval {
		e.limitWAL(ctx)
		e.walChecked = time.Now()
	}
	return err
}

// limitWAL holds back this process's writes for a moment if the WAL has grown.
// The WAL restarts only at an instant when no reader uses it, and while writes go on,
// short reads that overlap can put that off for ever.
func (e *engine) limitWAL(ctx context.Context) {
	var busy, frames, copied, pageSize int
	checkpoint := func(mode string) error {
		return e.writer.QueryRowContext(ctx, "PRAGMA wal_checkpoint("+mode+")").Scan(&busy, &frames, &copied)
	}
	// The commit is durable whatever happens here, and the next write tries again.
	if checkpoint("NOOP") != nil || e.writer.QueryRowContext(ctx, "PRAGMA page_size").Scan(&pageSize) != nil {
		return
	}
	if frames*pageSize < walLimitBytes {
		return
	}
	start := time.Now()
	for range busyBackoff.Tries(ctx) {
		if checkpoint("RESTART") != nil || busy == 0 || time.Since(start) > walResetFor {
			return
		}
	}
}

// whileBusy repeats fn while another connection holds a lock that it needs.
func whileBusy(ctx context.Context, fn func() error) (err error) {
	start := time.Now()
	for range busyBackoff.Tries(ctx) {
		err = fn()
		if err == nil || !isBusy(err) || time.Since(start) > busyFor {
			return err
		}
	}
	return fmt.Errorf("%w: %w", ctx.Err(), err)
}

func (e *engine) Close() error {
	for _, stmt := range append(slices.Collect(maps.Values(e.insertRow)), e.readLast) {
		if stmt != nil {
			_ = stmt.Close() // fails only if it was closed before
		}
	}
	if !e.owned() {
		return nil
	}
	return errors.Join(e.reader.Close(), e.writer.Close())
}
