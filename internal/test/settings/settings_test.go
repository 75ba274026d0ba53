//go:build linux

package settings

import (
	"context"
	"database/sql"
	"errors"
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"

	driver "github.com/go-sql-driver/mysql"

	"github.com/kfka-go/eventlog/consumer"
	"github.com/kfka-go/eventlog/internal/app/dburl"
	"github.com/kfka-go/eventlog/internal/test/testdb"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/internal/test/testserver"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/migrations"
	"github.com/kfka-go/eventlog/predicate"
	"github.com/kfka-go/eventlog/store/storetest"
	"github.com/kfka-go/eventlog/transfer"
)

func TestMain(m *testing.M) {
	_ = driver.SetLogger(&driver.NopLogger{}) // the driver would report each connection that a test ends
	testdb.Main(m)
}

var suiteForEach = flag.Bool("each", false, "run the conformance suite under each setting alone, too, and on every kind of pool")

// setting is a server's variable with a value as SQL. Where a list has several for
// one variable, the last holds when all are applied together.
type setting struct{ name, value string }

var ofMySQLFamily = []setting{
	{"autocommit", "0"},
	{"completion_type", "'RELEASE'"},
	{"completion_type", "'CHAIN'"},
	{"sql_select_limit", "1"},
	{"sql_safe_updates", "1"},
	{"max_prepared_stmt_count", "0"},
	{"max_join_size", "200"},
	{"unique_checks", "0"},
	{"auto_increment_increment", "7"},
	{"auto_increment_increment", "1"}, // so that appends overlap when all are applied together
	{"time_zone", "'+13:00'"},
	{"sql_mode", "''"},
	{"sql_mode", "'ANSI,NO_BACKSLASH_ESCAPES,TRADITIONAL'"},
}

var unusual = map[string][]setting{
	testserver.MySQL.Name: slices.Concat(ofMySQLFamily, []setting{
		{"transaction_isolation", "'SERIALIZABLE'"}, {"transaction_isolation", "'READ-UNCOMMITTED'"},
	}),
	testserver.MariaDB.Name: slices.Concat([]setting{{"sql_mode", "'ORACLE'"}}, ofMySQLFamily, []setting{
		{"tx_isolation", "'SERIALIZABLE'"}, {"tx_isolation", "'READ-UNCOMMITTED'"},
	}),
	testserver.Postgres.Name: {
		{"synchronous_commit", "'off'"},
		{"default_transaction_isolation", "'repeatable read'"},
		{"default_transaction_isolation", "'serializable'"},
		{"standard_conforming_strings", "'off'"},
		{"bytea_output", "'escape'"},
		{"array_nulls", "'off'"},
		{"timezone", "'Pacific/Auckland'"},
		{"enable_indexscan", "'off'"},
		{"plan_cache_mode", "'force_generic_plan'"},
	},
}

func TestUnusualSettingsChangeNothing(t *testing.T) {
	eachServer(t, func(t *testing.T, s *server) {
		all := unusual[s.Name]
		t.Run("together", func(t *testing.T) { s.eachWay(t, allWays, all, roundTrip) })
		suiteWays := []string{"owned, before", "borrowed, after"}
		if *suiteForEach {
			suiteWays = allWays
		}
		t.Run("conformance", func(t *testing.T) { s.eachWay(t, suiteWays, all, conformance) })
		t.Run("transfer", func(t *testing.T) { transferIsWhole(t, s, all) })
		for i, one := range all {
			ways, tests := []string{allWays[i%len(allWays)]}, []test{roundTrip}
			if *suiteForEach {
				ways, tests = allWays, append(tests, conformance)
			}
			t.Run(one.name+"="+one.value, func(t *testing.T) { s.eachWay(t, ways, []setting{one}, tests...) })
		}
	})
}

// test gets a function that makes a new log.
type test func(t *testing.T, newLog func() openLog)

// openLog opens another store on a log, with a pool for the user's own transactions.
type openLog struct {
	testdb.Log
	open func(*testing.T) (kfka.MessageStore, *sql.DB)
}

// allWays are owned and borrowed pools, with the settings made before and after each Open.
var allWays = []string{"owned, before", "owned, after", "borrowed, before", "borrowed, after"}

func (s *server) eachWay(t *testing.T, ways []string, settings []setting, tests ...test) {
	for _, way := range ways {
		pool, when, _ := strings.Cut(way, ", ")
		newLog := func() openLog {
			l := s.newLog()
			return openLog{l, func(t *testing.T) (kfka.MessageStore, *sql.DB) {
				if when == "after" {
					s.reset(t, settings)
					defer s.reconnectSince(t, s.lastConnection(t))
					defer s.apply(t, settings)
				}
				return openStore(t, l, pool == "borrowed")
			}}
		}
		t.Run(way, func(t *testing.T) {
			s.apply(t, settings)
			defer s.reset(t, settings)
			for _, run := range tests {
				run(t, newLog)
			}
		})
	}
}

func openStore(t *testing.T, l testdb.Log, borrowed bool) (kfka.MessageStore, *sql.DB) {
	indexes := dburl.WithIndexedProperties(storetest.IndexedProperties()[0])
	if borrowed {
		db := l.DB(t)
		return l.Borrow(t, db, indexes), db
	}
	db, _, err := dburl.OpenDB(l.Address)
	Check(t, err)
	t.Cleanup(func() { _ = db.Close() })
	return l.Open(t, indexes), db
}

func conformance(t *testing.T, newLog func() openLog) {
	storetest.RunQuick(t, func(t *testing.T) func() kfka.MessageStore {
		l := newLog()
		return func() kfka.MessageStore {
			store, _ := l.open(t)
			return store
		}
	})
}

// roundTrip takes messages through all that the suite leaves out, and asks the server itself what was committed.
func roundTrip(t *testing.T, newLog func() openLog) {
	const count = 320
	l := newLog()
	store, db := l.open(t)
	if l.Dialect == migrations.Postgres {
		refuseAsynchronousCommits(t, l.Log, "head", "messages", "consumers", "positions")
	}
	m := New(t, store)
	both := predicate.Topic("a", "b")
	c, err := consumer.Open(m.Ctx, m.Manager, "c", both, consumer.WithPartitioner(consumer.RoundRobin()))
	Check(t, err)
	m.PutOn("a")
	m.Fill(count-3, kfka.Message{Topic: "b", Payload: []byte(`'\`)})
	Equal(t, "rows committed", committed(t, l.Log, "COUNT(*)", "messages"), count-2)

	tx := testdb.Begin(t, db)
	Check(t, m.PublishTx(m.Ctx, tx, kfka.Message{ID: "x", Topic: "a"}, kfka.Message{ID: "y", Topic: "a"}))
	Check(t, tx.Commit())
	WantSeqs(t, m.History(both), Range(1, count)...)
	found, err := m.GetAll(m.Ctx, []string{"x", "y"})
	Check(t, err)
	Equal(t, "messages found by ID", len(found), 2)

	running, stop := context.WithCancel(m.Ctx)
	ended := make(chan error, 1)
	go func() {
		defer stop()
		ended <- c.Run(running, consumer.BatchesTx(func(context.Context, *sql.Tx, []kfka.Message) error { return nil }), consumer.Options{
			OnError: func(f consumer.Failure) {
				if !errors.Is(f.Err, kfka.ErrUnavailable) { // a serialization failure is tried again
					t.Error(f.Err)
					stop()
				}
			},
		})
	}()
	caughtUp := c.WaitCaughtUp(running)
	stop()
	Check(t, errors.Join(caughtUp, <-ended))
	Equal(t, "the position committed", committed(t, l.Log, "MIN(seq)", "positions"), count)

	Check(t, m.Clear(m.Ctx))
	Equal(t, "rows left", committed(t, l.Log, "COUNT(*)", "messages"), 0)
	Check(t, errors.Join(consumer.Delete(m.Ctx, m.Manager, "c"), m.Close(m.Ctx)))
}

// transferIsWhole copies a table while a row that is never committed lies in it.
func transferIsWhole(t *testing.T, s *server, settings []setting) {
	from, to := s.newLog(), s.newLog()
	db := from.DB(t)
	for _, l := range []testdb.Log{from, to} {
		testdb.Exec(t, db, "CREATE TABLE "+l.Table("rows")+" (id INT PRIMARY KEY)")
	}
	testdb.Exec(t, db, "INSERT INTO "+from.Table("rows")+" VALUES (1), (2), (3)")
	if s.Dialect == migrations.Postgres {
		refuseAsynchronousCommits(t, to, "rows")
	}
	open := testdb.Begin(t, db)
	defer open.Rollback()
	_, err := open.ExecContext(t.Context(), "INSERT INTO "+from.Table("rows")+" VALUES (4)")
	Check(t, err)

	s.apply(t, settings)
	defer s.reset(t, settings)
	_, err = transfer.Task{
		Source: &transfer.TableSource{DB: from.Address, Query: "SELECT id FROM " + from.Table("rows")},
		Sinks:  []transfer.Sink{&transfer.TableSink{DB: to.Address, Table: to.Table("rows")}},
	}.Run(Context(t))
	Check(t, err)
	Equal(t, "rows committed", committed(t, to, "COUNT(*)", "rows"), 3)
}

// committed returns a figure of a table as a new connection sees it, which reads nothing uncommitted.
func committed(t *testing.T, l testdb.Log, figure, table string) (n int64) {
	t.Helper()
	if l.Dialect == migrations.MySQL {
		l = l.With("sql_big_selects=1")
	}
	db := l.DB(t)
	defer db.Close()
	tx, err := db.BeginTx(t.Context(), &sql.TxOptions{Isolation: sql.LevelRepeatableRead})
	Check(t, err)
	defer tx.Rollback()
	Check(t, tx.QueryRowContext(t.Context(), "SELECT "+figure+" FROM "+l.Table(table)).Scan(&n))
	return n
}

// refuseAsynchronousCommits looks at the setting as each transaction on these tables commits.
func refuseAsynchronousCommits(t *testing.T, l testdb.Log, tables ...string) {
	db := l.DB(t)
	defer db.Close()
	testdb.Exec(t, db, `CREATE OR REPLACE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
		IF current_setting('synchronous_commit') = 'off' THEN RAISE 'a commit on % would not be durable', TG_TABLE_NAME; END IF;
		RETURN NULL; END $$`)
	for _, table := range tables {
		testdb.Exec(t, db, fmt.Sprintf("CREATE CONSTRAINT TRIGGER durable AFTER INSERT OR UPDATE OR DELETE ON %s "+
			"INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION refuse()", l.Table(table)))
	}
}
