package e2e

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/kfka-go/eventlog/consumer"
	"github.com/kfka-go/eventlog/evict"
	"github.com/kfka-go/eventlog/internal/test/testdb"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/predicate"
)

func TestReadWithManyAgesTakesFewQueriesAndWritesNothing(t *testing.T) {
	testdb.Each(t, func(t *testing.T, l testdb.Log) {
		policy := evict.Policy{TopicMaxAge: map[string]time.Duration{}, WaitForConsumers: true, Interval: time.Hour}
		var topics []string
		for n := range 1000 {
			topics = append(topics, fmt.Sprint("t", n))
			maxAge := time.Hour
			if n%2 == 0 {
				maxAge = time.Nanosecond
			}
			policy.TopicMaxAge[topics[n]] = maxAge
		}
		plain := l.Manager(t)
		plain.PutOn(topics...)
		c, err := consumer.Open(plain.Ctx, plain.Manager, "c", predicate.All().After(600))
		Check(t, err)
		Check(t, c.Close(plain.Ctx))

		version := "SELECT horizon_version FROM " + l.Table("head")
		before := testdb.Number(t, l.DB(t), version)
		m := New(t, l.Borrow(t, countingPool(t, l)), kfka.WithRetention(policy), kfka.WithoutSequencing())
		for read, most := range []int64{20, 10} {
			var queries atomic.Int64
			shown, err := Collect(m.Read(context.WithValue(m.Ctx, countKey{}, &queries), predicate.All()))
			Check(t, err)
			Equal(t, "messages shown", len(shown), 700)
			if got := queries.Load(); got < 1 || got > most {
				t.Errorf("read %d took %d queries, want 1 to %d", read+1, got, most)
			}
		}
		Equal(t, "the horizon's version", testdb.Number(t, l.DB(t), version), before)

		// What was hidden is still there for a consumer that goes back before a sweep.
		Check(t, consumer.Seek(plain.Ctx, plain.Manager, "c", predicate.All().After(100)))
		Equal(t, "messages shown", m.Figures().Count, 950)
		Equal(t, "deleted", m.Sweep(), 50)
	})
}

// countKey gives a context its count of statements, which leaves out a Manager's work in the background.
type countKey struct{}

// countingPool counts the statements that name one of the log's tables.
func countingPool(t *testing.T, l testdb.Log) *sql.DB {
	c := &counter{driver: l.DB(t).Driver(), log: l}
	db := sql.OpenDB(c)
	t.Cleanup(func() { Check(t, db.Close()) })
	return db
}

type counter struct {
	driver driver.Driver
	log    testdb.Log
}

func (c *counter) Driver() driver.Driver { return c.driver }

func (c *counter) Connect(context.Context) (driver.Conn, error) {
	conn, err := c.driver.Open(c.log.Address)
	if err != nil {
		return nil, err
	}
	return countingConn{conn.(preparer), c}, nil
}

// countingConn cannot run a statement unprepared, so each goes through PrepareContext.
type countingConn struct {
	preparer
	*counter
}

type preparer interface {
	driver.Conn
	driver.ConnBeginTx
	driver.ConnPrepareContext
}

func (c countingConn) PrepareContext(ctx context.Context, statement string) (driver.Stmt, error) {
	count, isCounted := ctx.Value(countKey{}).(*atomic.Int64)
	if isCounted && strings.Contains(statement, c.log.Table("")) {
		count.Add(1)
	}
	return c.preparer.PrepareContext(ctx, statement)
}
