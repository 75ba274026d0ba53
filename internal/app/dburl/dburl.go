// Package dburl opens the store that a --db value names. It links every driver,
// so only commands and tests may import it.
package dburl

import (
	"context"
	"database/sql"
	"io"

	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/migrations"
	"github.com/kfka-go/eventlog/store/mysql"
	"github.com/kfka-go/eventlog/store/postgres"
	"github.com/kfka-go/eventlog/store/sqlite"
)

// Store is what every SQL store offers.
type Store interface {
	kfka.MessageStore
	io.Closer
}

// Option is the option type that the SQL stores share.
type Option = sqlite.Option

// The stores' options.
var (
	WithLog               = sqlite.WithLog
	WithIndexedProperties = sqlite.WithIndexedProperties
	WithoutMigrations     = sqlite.WithoutMigrations
)

// Open opens the store at address.
func Open(ctx context.Context, address string, opts ...Option) (Store, error) {
	dialect, err := Dialect(address)
	if err != nil {
		return nil, err
	}
	switch dialect {
	case migrations.MySQL:
		return orNil(mysql.Open(ctx, address, opts...))
	case migrations.Postgres:
		return orNil(postgres.Open(ctx, address, opts...))
	default:
		return orNil(sqlite.Open(ctx, address, opts...))
	}
}

func orNil[S Store](store S, err error) (Store, error) {
	if err != nil {
		return nil, err
	}
	return store, nil
}

// Schema returns the script that creates a log.
func Schema(dialect migrations.Dialect, opts ...Option) (string, error) {
	return map[migrations.Dialect]func(...Option) (string, error){
		migrations.MySQL: mysql.Schema, migrations.Postgres: postgres.Schema, migrations.SQLite: sqlite.Schema,
	}[dialect](opts...)
}

// OpenDB returns a plain pool on the database at address.
func OpenDB(address string) (*sql.DB, migrations.Dialect, error) {
	dialect, err := Dialect(address)
	if err != nil {
		return nil, "", err
	}
	db, err := map[migrations.Dialect]func(string) (*sql.DB, error){
		migrations.MySQL: mysql.OpenDB, migrations.Postgres: postgres.OpenDB, migrations.SQLite: sqlite.OpenDB,
	}[dialect](address)
	return db, dialect, err
}
