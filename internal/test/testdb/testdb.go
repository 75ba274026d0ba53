// Package testdb gives tests real databases, with a log of their own in each.
package testdb

import (
	"context"
	"crypto/rand"
	"database/sql"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/kfka-go/eventlog/internal/app/dburl"
	"github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/migrations"
	"github.com/kfka-go/eventlog/store/memory"
	"github.com/kfka-go/eventlog/store/mysql"
	"github.com/kfka-go/eventlog/store/postgres"
	"github.com/kfka-go/eventlog/store/sqlite"
)

// Main runs a package's tests, stops the servers that they started, and fails
// if a goroutine is left that the options do not ignore.
func Main(m *testing.M, ignored ...goleak.Option) {
	code := m.Run()
	if !stopServers() && code == 0 {
		code = 1
	}
	// The HTTP client that talks to Docker keeps idle connections.
	docker := []goleak.Option{
		goleak.IgnoreAnyFunction("net/http.(*persistConn).readLoop"),
		goleak.IgnoreAnyFunction("net/http.(*persistConn).writeLoop"),
		goleak.IgnoreAnyFunction("github.com/testcontainers/testcontainers-go.(*Reaper).connect.func1"),
	}
	if err := goleak.Find(append(docker, ignored...)...); err != nil && code == 0 {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

// Log is the place of one log, which does not exist until it is opened.
type Log struct {
	Dialect migrations.Dialect
	Address string
	Name    string
}

// SQLite returns a log in a new file.
func SQLite(t testing.TB) Log {
	return Log{Dialect: migrations.SQLite, Address: filepath.Join(t.TempDir(), "log.db"), Name: "test"}
}

// MySQL returns a log on the MySQL or MariaDB server under test.
func MySQL(t testing.TB) Log { return onServer(t, migrations.MySQL, mysqlServer) }

// Postgres returns a log on the PostgreSQL server under test.
func Postgres(t testing.TB) Log { return onServer(t, migrations.Postgres, postgresServer) }

func onServer(t testing.TB, dialect migrations.Dialect, s *server) Log {
	t.Helper()
	l := Log{Dialect: dialect, Address: s.address(t), Name: "t" + strings.ToLower(rand.Text()[:12])}
	db := l.DB(t)
	t.Cleanup(func() { l.Drop(t, db) })
	return l
}

// Each runs test once for each SQL database.
func Each(t *testing.T, test func(t *testing.T, log Log)) {
	t.Helper()
	t.Run("sqlite", func(t *testing.T) { test(t, SQLite(t)) })
	EachServer(t, test)
}

// EachServer is [Each] without SQLite, which has only one writer at a time.
func EachServer(t *testing.T, test func(t *testing.T, log Log)) {
	t.Helper()
	t.Run("mysql", func(t *testing.T) { test(t, MySQL(t)) })
	t.Run("postgres", func(t *testing.T) { test(t, Postgres(t)) })
}

// Tables are the suffixes of the tables that a log has on every database.
var Tables = []string{
	"head", "messages", "versions", "staged", "scheduled", "rejected",
	"consumers", "positions", "members", "acks", "deliveries",
}

// Table returns the full name of one of the log's tables.
func (l Log) Table(suffix string) string { return "kfka_" + l.Name + "_" + suffix }

// Drop removes the log's tables.
func (l Log) Drop(t testing.TB, db *sql.DB) {
	t.Helper()
	for _, table := range append([]string{"leases"}, Tables...) { // only format 1 has leases
		drop(t, db, "TABLE IF EXISTS "+l.Table(table))
	}
	switch l.Dialect {
	case migrations.MySQL:
		drop(t, db, "TABLE IF EXISTS "+l.Table("lock"))
	case migrations.Postgres:
		drop(t, db, "FUNCTION IF EXISTS "+l.Table("reserve"))
	}
}

func drop(t testing.TB, db *sql.DB, what string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	if _, err := db.ExecContext(ctx, "DROP "+what); err != nil {
		t.Error(err)
	}
}

// Open returns a store that is closed with the test.
func (l Log) Open(t testing.TB, opts ...dburl.Option) dburl.Store {
	t.Helper()
	store, err := dburl.Open(testlog.Context(t), l.Address, append(opts, dburl.WithLog(l.Name))...)
	testlog.Check(t, err)
	t.Cleanup(func() { testlog.Check(t, store.Close()) })
	return store
}

// Borrow is [Log.Open] on a pool of the test's own.
func (l Log) Borrow(t testing.TB, db *sql.DB, opts ...dburl.Option) (store dburl.Store) {
	t.Helper()
	ctx := testlog.Context(t)
	opts = append(opts, dburl.WithLog(l.Name))
	var err error
	switch l.Dialect {
	case migrations.MySQL:
		store, err = mysql.New(ctx, db, opts...)
	case migrations.Postgres:
		store, err = postgres.New(ctx, db, opts...)
	default:
		store, err = sqlite.New(ctx, db, opts...)
	}
	testlog.Check(t, err)
	t.Cleanup(func() { testlog.Check(t, store.Close()) })
	return store
}

// Manager returns a Manager on a store of its own, as another process would have.
func (l Log) Manager(t testing.TB, opts ...kfka.Option) testlog.Log {
	t.Helper()
	return testlog.New(t, l.Open(t), opts...)
}

// With returns the log with driver parameters added to its address.
func (l Log) With(params string) Log {
	if strings.Contains(l.Address, "?") {
		l.Address += "&" + params
	} else {
		l.Address += "?" + params
	}
	return l
}

// Connect returns a plain pool on the log's database.
func (l Log) Connect() (*sql.DB, error) {
	if l.Dialect == migrations.SQLite && !strings.Contains(l.Address, "?") {
		l = l.With("_pragma=busy_timeout(60000)")
	}
	return sql.Open(strings.Replace(string(l.Dialect), "postgres", "pgx", 1), l.Address)
}

// DB returns a plain pool on the log's database, which is closed with the test.
func (l Log) DB(t testing.TB) *sql.DB {
	t.Helper()
	db, err := l.Connect()
	testlog.Check(t, err)
	t.Cleanup(func() { _ = db.Close() }) // the test may have killed the server
	return db
}

// Exec runs a statement.
func Exec(t testing.TB, db *sql.DB, statement string) {
	t.Helper()
	_, err := db.ExecContext(testlog.Context(t), statement)
	testlog.Check(t, err)
}

// Number returns the result of a query for one number.
func Number(t testing.TB, db *sql.DB, query string) (n int64) {
	t.Helper()
	testlog.Check(t, db.QueryRowContext(testlog.Context(t), query).Scan(&n))
	return n
}

// Stores opens one log again and again, and begins transactions on its database.
type Stores struct {
	Open  func() kfka.MessageStore
	Begin func() kfka.Tx
}

// EachStore is [Each] with the memory store too.
func EachStore(t *testing.T, test func(t *testing.T, stores Stores)) {
	t.Helper()
	t.Run("memory", func(t *testing.T) {
		store := memory.New()
		test(t, Stores{Open: func() kfka.MessageStore { return store }, Begin: func() kfka.Tx { return store.Begin() }})
	})
	Each(t, func(t *testing.T, l Log) {
		db := l.DB(t)
		test(t, Stores{Open: func() kfka.MessageStore { return l.Open(t) }, Begin: func() kfka.Tx { return Begin(t, db) }})
	})
}

// Begin starts a transaction that is rolled back with the test.
func Begin(t testing.TB, db *sql.DB) *sql.Tx {
	t.Helper()
	tx, err := db.BeginTx(t.Context(), nil)
	testlog.Check(t, err)
	return tx
}

// OwnTable creates a table that is dropped with the test, and returns its name.
func (l Log) OwnTable(t testing.TB, suffix, columns string) string {
	t.Helper()
	db, name := l.DB(t), l.Name+"_"+suffix
	Exec(t, db, "CREATE TABLE "+name+" ("+columns+")")
	t.Cleanup(func() { drop(t, db, "TABLE IF EXISTS "+name) })
	return name
}
