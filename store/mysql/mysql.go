// Package mysql keeps a log in MySQL 8.0.19 or later, or MariaDB 10.11 or later.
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
// user:password@tcp(host:3306)/database. Both take that driver's parameters, those
// that other clients write for TLS, and several hosts with commas between, of which the first writable one is used.
func Open(ctx context.Context, dsnOrURL string, opts ...Option) (*Store, error) {
	servers, err := parseAddress(dsnOrURL)
	if err != nil {
		return nil, fmt.Errorf("mysql: %w", err)
	}
	e := &engine{profiles: profiles{own: basics, lent: basics}, patience: servers.timeout * time.Duration(len(servers.hosts))}
	e.Pools = sqlstore.OwnPools(connector{servers, &e.profiles.own}, connector{servers, &e.profiles.lent})
	store, err := sqlstore.Open(ctx, e, opts)
	if err != nil {
		return nil, fmt.Errorf("mysql: open %s: %w", servers.name, err)
	}
	return &Store{store}, nil
}

// OpenDB returns a pool for your own transactions, from an address as [Open] takes it.
// Whatever the server's defaults, a lone statement commits and a query returns all its rows.
func OpenDB(dsnOrURL string) (*sql.DB, error) {
	servers, err := parseAddress(dsnOrURL)
	if err != nil {
		return nil, fmt.Errorf("mysql: %w", err)
	}
	return sql.OpenDB(connector{servers, &basics}), nil
}

// New is [Open] on a pool that the caller owns, with any driver settings and of any size.
func New(ctx context.Context, db *sql.DB, opts ...Option) (*Store, error) {
	if db == nil {
		return nil, errors.New("mysql: the *sql.DB is nil")
	}
	store, err := sqlstore.Open(ctx, &engine{Pools: sqlstore.BorrowedPools(db), patience: 2 * sqlstore.ConnectTimeout}, opts)
	if err != nil {
		return nil, fmt.Errorf("mysql: open: %w", err)
	}
	return &Store{store}, nil
}
