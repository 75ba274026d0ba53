// Package postgres keeps a log in PostgreSQL 14 or later, directly or through
// PgBouncer in transaction mode.
package postgres

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/kfka-go/eventlog/store/contract"
	"github.com/kfka-go/eventlog/store/internal/sqlstore"
)

// Store is a kfka.MessageStore.
type Store struct {
	*sqlstore.Store
	channel string
	listen  *pgx.ConnConfig // nil on a borrowed pool
}

// Abilities implements [contract.Store].
func (s *Store) Abilities() contract.Abilities {
	abilities := s.Store.Abilities()
	if s.listen != nil {
		abilities.Notifier = s
	}
	return abilities
}

// Open connects, and creates or migrates the log's tables. The address is a URL,
// postgres://user:password@host:5432/database, or keywords, with pgx's parameters.
// Of several hosts, with commas between, the first writable one is used.
func Open(ctx context.Context, address string, opts ...Option) (*Store, error) {
	config, err := parseAddress(address)
	if err != nil {
		return nil, err
	}
	watchCommits(config)
	connector := stdlib.GetConnector(*config)
	store, err := open(ctx, &engine{Pools: sqlstore.OwnPools(connector, connector)}, opts)
	if err != nil {
		return nil, fmt.Errorf("postgres: open %s:%d/%s: %w", config.Host, config.Port, config.Database, err)
	}
	store.listen = config
	return store, nil
}

// OpenDB returns a pool for your own transactions, from an address as [Open] takes it.
func OpenDB(address string) (*sql.DB, error) {
	config, err := parseAddress(address)
	if err != nil {
		return nil, err
	}
	watchCommits(config)
	return stdlib.OpenDB(*config), nil
}

// New is [Open] on a pool of pgx's database/sql driver that the caller owns, with
// any settings. Its listeners go without notifications, and only poll.
func New(ctx context.Context, db *sql.DB, opts ...Option) (*Store, error) {
	if db == nil {
		return nil, errors.New("postgres: the *sql.DB is nil")
	}
	if _, ok := db.Driver().(*stdlib.Driver); !ok && strings.Contains(fmt.Sprintf("%T", db.Driver()), "pq.") {
		return nil, errors.New("postgres: the *sql.DB must be of pgx's driver, not of lib/pq")
	}
	store, err := open(ctx, &engine{Pools: sqlstore.BorrowedPools(db)}, opts)
	if err != nil {
		return nil, fmt.Errorf("postgres: open: %w", err)
	}
	return store, nil
}

// NewFromPool is [New] on a pool of pgx's own API, with any settings.
func NewFromPool(ctx context.Context, pool *pgxpool.Pool, opts ...Option) (*Store, error) {
	if pool == nil {
		return nil, errors.New("postgres: the *pgxpool.Pool is nil")
	}
	db := stdlib.OpenDBFromPool(pool)
	store, err := open(ctx, &engine{Pools: sqlstore.BorrowedPools(db), adapter: db}, opts)
	if err != nil {
		return nil, fmt.Errorf("postgres: open: %w", err)
	}
	return store, nil
}

func open(ctx context.Context, e *engine, opts []Option) (*Store, error) {
	e.relay = sync.OnceValue(func() *sql.DB { return sql.OpenDB(relay{}) })
	store, err := sqlstore.Open(ctx, e, opts)
	if err != nil {
		return nil, err
	}
	return &Store{Store: store, channel: e.channel}, nil
}
