package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/go-sql-driver/mysql"
)

// env is what the workloads of one run share.
type env struct {
	flags
	dir       string
	databases []database
	cleanups  []func() error
	command   func(context.Context) (string, error) // the path of kfka
}

func newEnv(f flags) (*env, error) {
	dir, err := os.MkdirTemp("", "kfka-bench")
	if err != nil {
		return nil, err
	}
	e := &env{flags: f, dir: dir}
	e.command = lazy(func(ctx context.Context) (string, error) { return buildCommand(ctx, dir) })
	if f.MySQL != "" {
		e.databases = append(e.databases, database{Kind: "mysql", Address: f.MySQL, Dir: dir})
	}
	if f.Postgres != "" {
		e.databases = append(e.databases, database{Kind: "postgres", Address: f.Postgres, Dir: dir})
	}
	e.databases = append(e.databases, database{Kind: "sqlite", Dir: dir}, database{Kind: "memory"})
	return e, nil
}

func (e *env) close() {
	for _, cleanup := range slices.Backward(e.cleanups) {
		if err := cleanup(); err != nil {
			fmt.Fprintln(os.Stderr, "clean up:", err)
		}
	}
	_ = os.RemoveAll(e.dir)
}

// lazy makes a fixture when a workload first needs it.
func lazy[T any](build func(context.Context) (T, error)) func(context.Context) (T, error) {
	var once sync.Once
	var value T
	var err error
	return func(ctx context.Context) (T, error) {
		once.Do(func() { value, err = build(ctx) })
		return value, err
	}
}

// database is a server, or for SQLite a folder with one file for each name.
type database struct {
	Kind, Address, Dir string
	PoolSize           int // the most connections that a peer opens in one process; 256 if it is zero
}

func newName() string { return "b" + strings.ToLower(rand.Text()[:10]) }

func (db database) address(name string) string {
	if db.Kind == "sqlite" {
		return filepath.Join(db.Dir, name+".db")
	}
	return db.Address
}

// pool opens connections for a peer: as many as it can use, durable, and with
// the fewest round trips.
func (db database) pool(name string) (*sql.DB, error) { return db.poolWith(name, true) }

func (db database) poolWith(name string, interpolate bool) (*sql.DB, error) {
	dsn, size := db.address(name), cmp.Or(db.PoolSize, 256)
	switch db.Kind {
	case "sqlite":
		dsn, size = dsn+"?_pragma=busy_timeout(10000)&_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)", 1
	case "mysql":
		cfg, err := mysql.ParseDSN(dsn)
		if err != nil {
			return nil, err
		}
		cfg.InterpolateParams = interpolate
		dsn = cfg.FormatDSN()
	}
	pool, err := sql.Open(strings.Replace(db.Kind, "postgres", "pgx", 1), dsn)
	if err != nil {
		return nil, err
	}
	pool.SetMaxOpenConns(size)
	pool.SetMaxIdleConns(size)
	return pool, nil
}

// settle does at once what PostgreSQL does by itself a while after tables have been filled.
func (db database) settle(ctx context.Context) error {
	if db.Kind != "postgres" {
		return nil
	}
	pool, err := db.pool("")
	if err != nil {
		return err
	}
	_, err = pool.ExecContext(ctx, "VACUUM ANALYZE")
	return errors.Join(err, pool.Close())
}

// drop removes every table that any contender made under a name.
func (db database) drop(name string) error {
	if db.Kind == "memory" {
		return nil
	}
	if db.Kind == "sqlite" {
		files, err := filepath.Glob(db.address(name) + "*")
		for _, file := range files {
			err = errors.Join(err, os.Remove(file))
		}
		return err
	}
	pool, err := db.pool(name)
	if err != nil {
		return err
	}
	defer pool.Close()
	tables := "orders_X, copy_X, plain_X, watermill_X, watermill_offsets_X, kfka_X_messages, kfka_X_head, " +
		"kfka_X_staged, kfka_X_rejected, kfka_X_consumers, kfka_X_positions, kfka_X_lock, " +
		"kfka_X_versions, kfka_X_scheduled, kfka_X_members, kfka_X_acks, kfka_X_deliveries"
	_, err = pool.ExecContext(context.Background(), "DROP TABLE IF EXISTS "+strings.ReplaceAll(tables, "X", name))
	if err != nil || db.Kind != "postgres" {
		return err
	}
	_, err = pool.ExecContext(context.Background(), "DROP FUNCTION IF EXISTS kfka_"+name+"_reserve")
	return err
}

func number(ctx context.Context, pool *sql.DB, query string) (n int64, err error) {
	err = pool.QueryRowContext(ctx, query).Scan(&n)
	return n, err
}
