package mysql_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kfka-go/eventlog/consumer"
	"github.com/kfka-go/eventlog/evict"
	"github.com/kfka-go/eventlog/internal/test/testdb"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/predicate"
	"github.com/kfka-go/eventlog/store/mysql"
	"github.com/kfka-go/eventlog/store/storetest"
)

func TestMain(m *testing.M) { testdb.Main(m) }

var indexes = mysql.WithIndexedProperties(storetest.IndexedProperties()...)

func TestConformance(t *testing.T) {
	storetest.Run(t, func(t *testing.T) func() kfka.MessageStore {
		l := testdb.MySQL(t)
		db := l.DB(t)
		return func() kfka.MessageStore {
			return storetest.WithTransactions(l.Open(t, indexes), func() kfka.Tx { return testdb.Begin(t, db) })
		}
	})
}

func borrow(t *testing.T, l testdb.Log, db *sql.DB) *mysql.Store {
	t.Helper()
	store, err := mysql.New(Context(t), db, mysql.WithLog(l.Name), indexes)
	Check(t, err)
	t.Cleanup(func() { Check(t, store.Close()) })
	return store
}

var settings = map[string]string{
	"defaults":      "parseTime=false",
	"latin1":        "charset=latin1&parseTime=true&clientFoundRows=true&time_zone=%27%2B09:00%27&sql_mode=%27%27",
	"ansi":          "charset=utf8&interpolateParams=true&sql_mode=%27ANSI,NO_BACKSLASH_ESCAPES,TRADITIONAL%27&sql_safe_updates=1",
	"no autocommit": "autocommit=0&columnsWithAlias=true&multiStatements=true",
}

func TestBorrowedPoolWorksWithAnySettings(t *testing.T) {
	for name, params := range settings {
		t.Run(name, func(t *testing.T) {
			storetest.RunQuick(t, func(t *testing.T) func() kfka.MessageStore {
				l := testdb.MySQL(t).With(params)
				return func() kfka.MessageStore {
					db := l.DB(t)
					db.SetMaxOpenConns(1)
					return borrow(t, l, db)
				}
			})
		})
	}
}

func TestOutboxAndConsumersWorkWithAnySettings(t *testing.T) {
	for name, params := range settings {
		t.Run(name, func(t *testing.T) {
			l := testdb.MySQL(t).With(params)
			db := l.DB(t)
			db.SetMaxOpenConns(1)
			m := New(t, borrow(t, l, db))
			tx := testdb.Begin(t, db)
			Check(t, errors.Join(m.PublishTx(m.Ctx, tx, kfka.Message{ID: "é😀", Topic: "é😀"}), tx.Commit()))
			c, err := consumer.Open(m.Ctx, m.Manager, "é😀", predicate.Topic("é😀"))
			Check(t, err)
			msgs, err := c.Fetch(m.Ctx, consumer.Limits{})
			Check(t, err)
			Equal(t, "ID", msgs[0].ID, "é😀")
			Check(t, errors.Join(c.Ack(m.Ctx, 1), c.Close(m.Ctx), c.WaitFor(m.Ctx, 1), consumer.Delete(m.Ctx, m.Manager, "é😀")))
		})
	}
}

func TestBorrowedConnectionsGoBackAsTheyCame(t *testing.T) {
	l := testdb.MySQL(t).With("wait_timeout=1234")
	db := l.DB(t)
	db.SetMaxOpenConns(1)
	id := testdb.Number(t, db, "SELECT CONNECTION_ID()")
	store := borrow(t, l, db)
	New(t, store).Put(slices.Repeat([]kfka.Message{{Topic: "needs a transaction"}}, 5000)...)
	Check(t, store.Close())
	Equal(t, "connection", testdb.Number(t, db, "SELECT CONNECTION_ID()"), id)
	Equal(t, "wait_timeout", testdb.Number(t, db, "SELECT @@session.wait_timeout"), 1234)
}

// A session's timestamp variable sets the server's clock apart from this host's.
func TestRetentionIgnoresTheHostsClock(t *testing.T) {
	for _, skew := range []time.Duration{-5 * time.Minute, 5 * time.Minute} {
		l, server := testdb.MySQL(t), time.Now().Add(skew)
		at := func(t0 time.Time) Log {
			return l.With(fmt.Sprint("timestamp=", t0.Unix())).Manager(t, kfka.WithRetention(evict.Policy{MaxAge: time.Minute}))
		}
		m, other := at(server), at(server.Add(59*time.Second))
		in := other.Listen(predicate.All())
		m.Put(kfka.Message{Topic: "t"}, kfka.Message{Topic: "t", Time: time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)})
		at(server.Add(-time.Hour)).PutOn("t") // the server's clock is put back
		WantSeqs(t, in.All(), 1, 2, 3)
		Equal(t, "evicted early", m.Sweep()+other.Sweep(), 0)
		Equal(t, "evicted on time", at(server.Add(61*time.Second)).Sweep(), 3)
	}
}

func ExampleOpen() {
	ctx := context.Background()
	store, err := mysql.Open(ctx, "mysql://kfka:kfka@127.0.0.1:3306/kfka", mysql.WithIndexedProperties("userId"))
	if err != nil {
		log.Fatal(err)
	}
	defer store.Close()

	m, err := kfka.New(ctx, store)
	if err != nil {
		log.Fatal(err)
	}
	defer m.Close(ctx)
}

func ExampleSchema() {
	script, err := mysql.Schema(mysql.WithLog("orders"))
	if err != nil {
		log.Fatal(err)
	}
	for line := range strings.Lines(script) {
		if strings.HasPrefix(line, "CREATE") {
			fmt.Print(line)
			break
		}
	}
	// Output: CREATE TABLE IF NOT EXISTS kfka_orders_messages (
}
