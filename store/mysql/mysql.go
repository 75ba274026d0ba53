// Package mysql keeps a log in MySQL 8.0 or later, or MariaDB 10.11 or later.
package mysql

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/kfka-go/eventlog/store/internal/sqlstore"
)

// Store is a kfka.MessageStore.
type Store struct{ *sqlstore.Store }

// Open connects, and creates or migrates the log's tables. The address is a URL,
// mysql://user:password@host:3306/database, or a DSN of go-sql-driver/mysql,
// user:password@tcp(host:3306)/database. Both take that driver's parameters, and
// several hosts with commas between, of which the first writable one is used.
func Open(ctx context.Context, dsnOrURL string, opts ...Option) (*Store, error) {
	servers, err := parseAddress(dsnOrURL)
	if err != nil {
		return nil, fmt.Errorf("mysql: %w", err)
	}
	store, err := open(ctx, &engine{Pools: sqlstore.OwnPools(servers)}, servers.timeout*time.Duration(len(servers.hosts)), opts)
	if err != nil {
		return nil, fmt.Errorf("mysql: open %s: %w", servers.name, err)
	}
	return store, nil
}

// OpenDB returns a pool for your own transactions, from an address as [Open] takes it.
func OpenDB(dsnOrURL string) (*sql.DB, error) {
	servers, err := parseAddress(dsnOrURL)
	if err != nil {
		return nil, fmt.Errorf("mysql: %w", err)
	}
	return sql.OpenDB(servers), nil
}

// New is [Open] on a pool that the caller owns, with any driver settings and of any size.
func New(ctx context.Context, db *sql.DB, opts ...Option) (*Store, error) {
	if db == nil {
		return nil, errors.New("mysql: the *sql.DB is nil")
	}
	store, err := open(ctx, &engine{Pools: sqlstore.BorrowedPools(db)}, 2*sqlstore.ConnectTimeout, opts)
	if err != nil {
		return nil, fmt.Errorf("mysql: open: %w", err)
	}
	return store, nil
}

func open(ctx context.Context, e *engine, timeout time.Duration, opts []Option) (*Store, error) {
	cfg, err := sqlstore.NewConfig(opts)
	if err == nil {
		e.tables = cfg.Tables
		err = e.inspect(ctx, timeout)
	}
	if err != nil {
		return nil, errors.Join(err, e.Close())
	}
	store, err := sqlstore.Open(ctx, e, cfg)
	if err != nil {
		return nil, err
	}
	return &Store{store}, nil
}
