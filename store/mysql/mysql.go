// Package mysql keeps a log in MySQL 8.0 or later, or MariaDB 10.11 or later.
package mysql

import (
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
	"errors"
	"fmt"
	"time"

	driver "github.com/go-sql-driver/mysql"

	"github.com/kfka-go/eventlog/store/internal/sqlstore"
)

const (
	readConnections  = 12
	writeConnections = 4
	lentConnections  = 32 // to consumers' handlers
	// Shorter than the idle timeouts of common proxies and load balancers.
	connectionIdleTime = 2 * time.Minute
)

// Store is a kfka.MessageStore.
type Store struct{ *sqlstore.Store }

// Open connects, and creates or migrates the log's tables. The address is a URL,
// mysql://user:password@host:3306/database, or a DSN of go-sql-driver/mysql,
// user:password@tcp(host:3306)/database. Both take that driver's parameters.
func Open(ctx context.Context, dsnOrURL string, opts ...Option) (*Store, error) {
	cfg, connector, err := connect(dsnOrURL)
	if err != nil {
		return nil, err
	}
	pool := func(size int) *sql.DB {
		db := sql.OpenDB(connector)
		db.SetMaxOpenConns(size)
		db.SetMaxIdleConns(size)
		db.SetConnMaxIdleTime(connectionIdleTime)
		return db
	}
	// With a pool of their own, publishers never wait behind readers.
	store, err := open(ctx, &engine{reader: pool(readConnections), writer: pool(writeConnections), lent: pool(lentConnections), owned: true}, cfg.Timeout, opts)
	if err != nil {
		return nil, fmt.Errorf("mysql: open %s/%s: %w", cfg.Addr, cfg.DBName, err)
	}
	return store, nil
}

// OpenDB returns a pool for your own transactions, from an address as [Open] takes it.
func OpenDB(dsnOrURL string) (*sql.DB, error) {
	_, connector, err := connect(dsnOrURL)
	if err != nil {
		return nil, err
	}
	return sql.OpenDB(connector), nil
}

func connect(address string) (*driver.Config, sqldriver.Connector, error) {
	cfg, err := parseAddress(address)
	if err != nil {
		return nil, nil, fmt.Errorf("mysql: %w", err)
	}
	connector, err := driver.NewConnector(cfg)
	return cfg, connector, err
}

// New is [Open] on a pool that the caller owns, with any driver settings and of any size.
func New(ctx context.Context, db *sql.DB, opts ...Option) (*Store, error) {
	if db == nil {
		return nil, errors.New("mysql: the *sql.DB is nil")
	}
	store, err := open(ctx, &engine{reader: db, writer: db, lent: db}, 2*connectTimeout, opts)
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
