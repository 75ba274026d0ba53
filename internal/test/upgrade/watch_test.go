package upgrade

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"strings"
	"testing"

	"github.com/kfka-go/eventlog/internal/app/dburl"
	"github.com/kfka-go/eventlog/internal/test/testdb"
	"github.com/kfka-go/eventlog/migrations"
	"github.com/kfka-go/eventlog/store/mysql"
	"github.com/kfka-go/eventlog/store/postgres"
	"github.com/kfka-go/eventlog/store/sqlite"
)

// watcher is called before each statement outside a transaction, and before each transaction.
type watcher func(statement string, args []driver.NamedValue)

// watchedPool returns a pool on the log's database, which is closed with the test.
func watchedPool(t *testing.T, l testdb.Log, watch watcher) *sql.DB {
	db := sql.OpenDB(watchedConnector{driver: l.DB(t).Driver(), address: l.Address, watch: watch})
	t.Cleanup(func() { _ = db.Close() }) // an interrupted connection may be broken
	return db
}

// migrateInSteps calls before wherever the migration holds no lock.
func migrateInSteps(ctx context.Context, t *testing.T, l testdb.Log, before func(statement string)) error {
	db := watchedPool(t, l, func(statement string, _ []driver.NamedValue) { before(statement) })
	defer db.Close()
	var store dburl.Store
	var err error
	switch l.Dialect {
	case migrations.MySQL:
		store, err = mysql.New(ctx, db, mysql.WithLog(l.Name))
	case migrations.Postgres:
		store, err = postgres.New(ctx, db, postgres.WithLog(l.Name))
	default:
		store, err = sqlite.New(ctx, db, sqlite.WithLog(l.Name))
	}
	if err != nil {
		return err
	}
	return store.Close()
}

func isRead(statement string) bool { return strings.HasPrefix(statement, "SELECT") }

type watchedConnector struct {
	driver  driver.Driver
	address string
	watch   watcher
}

func (c watchedConnector) Driver() driver.Driver { return c.driver }

func (c watchedConnector) Connect(context.Context) (driver.Conn, error) {
	conn, err := c.driver.Open(c.address)
	if err != nil {
		return nil, err
	}
	return &watchedConn{fullConn: conn.(fullConn), watch: c.watch}, nil
}

type fullConn interface {
	driver.Conn
	driver.ConnBeginTx
	driver.ExecerContext
	driver.QueryerContext
	driver.SessionResetter
}

type watchedConn struct {
	fullConn
	watch watcher
	inTx  bool // until the connection goes back to its pool
}

func (c *watchedConn) announce(statement string, args []driver.NamedValue) {
	verb, _, _ := strings.Cut(statement, " ")
	isSetUp := verb == "SET" || verb == "SHOW" || verb == "PRAGMA"
	if !c.inTx && !isSetUp {
		c.watch(statement, args)
	}
}

func (c *watchedConn) ResetSession(ctx context.Context) error {
	c.inTx = false
	return c.fullConn.ResetSession(ctx)
}

func (c *watchedConn) CheckNamedValue(value *driver.NamedValue) error {
	if checker, ok := c.fullConn.(driver.NamedValueChecker); ok {
		return checker.CheckNamedValue(value)
	}
	return driver.ErrSkip
}

func (c *watchedConn) BeginTx(ctx context.Context, opts driver.TxOptions) (driver.Tx, error) {
	c.announce("BEGIN", nil)
	c.inTx = true
	return c.fullConn.BeginTx(ctx, opts)
}

func (c *watchedConn) ExecContext(ctx context.Context, statement string, args []driver.NamedValue) (driver.Result, error) {
	c.announce(statement, args)
	return c.fullConn.ExecContext(ctx, statement, args)
}

func (c *watchedConn) QueryContext(ctx context.Context, statement string, args []driver.NamedValue) (driver.Rows, error) {
	c.announce(statement, args)
	return c.fullConn.QueryContext(ctx, statement, args)
}
