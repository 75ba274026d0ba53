// Package dburl opens the store that a --db value names. It links every driver,
// so only commands and tests may import it.
package dburl

import (
	"context"
	"database/sql"
	"fmt"
	"io"
	"regexp"
	"strings"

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

// Dialect says which database an address is for. What is neither a URL nor a
// MySQL DSN is a path.
func Dialect(address string) (migrations.Dialect, error) {
	scheme, _, isURL := strings.Cut(strings.ToLower(strings.TrimSpace(address)), "://")
	switch {
	case isURL && (scheme == "mysql" || scheme == "mariadb"), strings.Contains(address, "@tcp("), strings.Contains(address, "@unix("):
		return migrations.MySQL, nil
	case isURL && (scheme == "postgres" || scheme == "postgresql"), !isURL && keywords.MatchString(address):
		return migrations.Postgres, nil
	case isURL && scheme != "sqlite" && scheme != "file", looksLikeCredentials(scheme):
		// The address may hold a password, so it is not repeated.
		return "", fmt.Errorf("the database address is not one of %s", Forms)
	}
	return migrations.SQLite, nil
}

var keywords = regexp.MustCompile(`(^|\s)(host|dbname|user|password)\s*=`)

// Forms lists the addresses that Open takes.
const Forms = "mysql://user:password@host:port/database, postgres://…, sqlite:PATH or a file's path"

// looksLikeCredentials spots a URL whose scheme was left out or mistyped, which
// must not become a file named after the password.
func looksLikeCredentials(address string) bool {
	user, _, hasHost := strings.Cut(address, "@")
	scheme, _, hasColon := strings.Cut(user, ":")
	return hasHost && hasColon && len(scheme) > 1 && scheme != "sqlite" && scheme != "file"
}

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

var secrets = regexp.MustCompile(`(user|password)\s*=\s*('[^']*'|\S*)`)

// Place returns where an address leads, without credentials or parameters.
func Place(address string) string {
	if dialect, _ := Dialect(address); dialect == migrations.SQLite {
		path, _ := sqlite.Path(address) // opening reports a bad one
		return path
	}
	before, _, _ := strings.Cut(address[strings.LastIndex(address, "@")+1:], "?")
	return secrets.ReplaceAllString(before, "")
}
