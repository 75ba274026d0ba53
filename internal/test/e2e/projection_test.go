package e2e

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/kfka-go/eventlog/consumer"
	"github.com/kfka-go/eventlog/internal/test/testdb"
	"github.com/kfka-go/eventlog/internal/test/testgen"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/internal/test/testproc"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/predicate"
)

const accounts = 50

type projectorArgs struct {
	Log   testdb.Log
	Table string
	// Pause makes the first handler say so and wait, before or after its write.
	Pause string
}

func newProjection(t *testing.T, l testdb.Log) projectorArgs {
	t.Helper()
	table := l.OwnTable(t, "totals", "account INT PRIMARY KEY, events INT NOT NULL, disorder INT NOT NULL")
	var rows []string
	for i := range accounts {
		rows = append(rows, fmt.Sprintf("(%d, 0, 0)", i))
	}
	testdb.Exec(t, l.DB(t), "INSERT INTO "+table+" VALUES "+strings.Join(rows, ","))
	return projectorArgs{Log: l, Table: table}
}

// events gives event n the type k if it is the kth event of its account.
func events(from, to int) (msgs []kfka.Message) {
	for n := from; n < to; n++ {
		properties := map[string]string{"account": fmt.Sprint(n % accounts)}
		msgs = append(msgs, kfka.Message{Topic: "t", Type: fmt.Sprint(n / accounts), Properties: properties})
	}
	return msgs
}

// projector counts each account's events, and the events that come out of order.
var projector = testproc.NewRole("projector", func(ctx context.Context, a projectorArgs) error {
	return withManager(ctx, a.Log, nil, []kfka.Option{kfka.WithLogger(slog.New(slog.DiscardHandler))}, func(m *kfka.Manager) error {
		byAccount := consumer.WithPartitioner(consumer.ByProperty("account"))
		c, err := consumer.Open(ctx, m, "totals", predicate.Topic("t"), byAccount, consumer.WithLease(time.Second))
		if err != nil {
			return err
		}
		pause := func(when string) {
			if a.Pause == when {
				a.Pause = ""
				fmt.Println("paused")
				time.Sleep(500 * time.Millisecond)
			}
		}
		workers := 2
		if a.Pause != "" {
			workers = 1
		}
		return c.Run(ctx, consumer.EachTx(func(ctx context.Context, tx *sql.Tx, msg kfka.Message) error {
			pause("before")
			const update = "UPDATE %s SET disorder = disorder + ABS(events - %s), events = events + 1 WHERE account = %s"
			_, err := tx.ExecContext(ctx, fmt.Sprintf(update, a.Table, msg.Type, msg.Properties["account"]))
			pause("after")
			return err
		}), consumer.Options{Workers: workers, BatchSize: 200})
	})
})

func waitForProjection(m Log, seq int64) {
	m.T.Helper()
	Eventually(m.T, "the consumer exists", func() bool {
		err := consumer.WaitFor(m.Ctx, m.Manager, "totals", 0)
		return !errors.Is(err, consumer.ErrNotFound)
	})
	Check(m.T, consumer.WaitFor(m.Ctx, m.Manager, "totals", seq))
}

func wantExact(t *testing.T, a projectorArgs, total int64) {
	t.Helper()
	db := a.Log.DB(t)
	Equal(t, "events", testdb.Number(t, db, "SELECT SUM(events) FROM "+a.Table), total)
	Equal(t, "disorder", testdb.Number(t, db, "SELECT SUM(disorder) FROM "+a.Table), 0)
}

func TestProjectionStaysExactWhileMembersAreKilled(t *testing.T) {
	total := 20_000
	if testing.Short() {
		total = 5000
	}
	testdb.Each(t, func(t *testing.T, l testdb.Log) {
		m := l.Manager(t)
		a := newProjection(t, l)
		random := testgen.New(1)
		db := l.DB(t)
		projected := func() int64 { return testdb.Number(t, db, "SELECT SUM(events) FROM "+a.Table) }
		members := []*testproc.Process{projector.Start(t, a), projector.Start(t, a), projector.Start(t, a)}
		const kills = 10
		for round := range kills {
			from, to := round*total/kills, (round+1)*total/kills
			m.Put(events(from, to)...)
			reach := int64(from*2/3 + random.IntN(total/kills/3))
			Eventually(t, "the projection is under way", func() bool { return projected() > reach })
			victim := random.IntN(len(members))
			members[victim].Kill()
			members[victim] = projector.Start(t, a)
		}
		waitForProjection(m, int64(total))
		for _, p := range members {
			p.Kill()
		}
		wantExact(t, a, int64(total))
	})
}
