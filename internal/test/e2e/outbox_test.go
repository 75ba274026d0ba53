package e2e

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jmoiron/sqlx"
	"golang.org/x/sync/errgroup"

	"github.com/kfka-go/eventlog/consumer"
	"github.com/kfka-go/eventlog/internal/test/testdb"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/internal/test/testproc"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/migrations"
	"github.com/kfka-go/eventlog/predicate"
)

var _ kfka.Tx = (*sqlx.Tx)(nil)

func withIDs(ids ...string) (msgs []kfka.Message) {
	for _, id := range ids {
		msgs = append(msgs, kfka.Message{ID: id, Topic: "t"})
	}
	return msgs
}

func wantIDs(t *testing.T, msgs []kfka.Message, want string) {
	t.Helper()
	var ids []string
	for _, msg := range msgs {
		ids = append(ids, msg.ID)
	}
	Equal(t, "IDs", strings.Join(ids, " "), want)
}

func stage(m Log, tx kfka.Tx, msgs ...kfka.Message) kfka.Tx {
	m.T.Helper()
	Check(m.T, m.PublishTx(m.Ctx, tx, msgs...))
	return tx
}

func TestOnlyCommittedTransactionsPublish(t *testing.T) {
	testdb.EachStore(t, func(t *testing.T, s testdb.Stores) {
		m := New(t, s.Open())
		Check(t, stage(m, s.Begin(), withIDs("never")...).Rollback())
		follow := m.Follow(m.Ctx, predicate.All())
		Check(t, stage(m, stage(m, s.Begin(), withIDs("c", "a")...), withIDs("b")...).Commit())
		for msg, err := range follow { // with no read to prompt it
			Check(t, err)
			Equal(t, "first", msg.ID, "c")
			break
		}
		wantIDs(t, m.History(predicate.All()), "c a b")
		WantError(t, m.PublishTx(m.Ctx, s.Begin(), kfka.Message{}), kfka.ErrInvalidMessage)
		if err := m.PublishTx(m.Ctx, (*sql.Tx)(nil), withIDs("x")...); err == nil {
			t.Fatal("a nil transaction was accepted")
		}
	})
}

func TestOpenTransactionDelaysNobody(t *testing.T) {
	testdb.EachServer(t, func(t *testing.T, l testdb.Log) {
		m, db := l.Manager(t), l.DB(t)
		live := m.Listen(predicate.All())
		c, err := consumer.Open(m.Ctx, m.Manager, "durable", predicate.All())
		Check(t, err)
		defer c.Close(m.Ctx)

		serializable, err := db.BeginTx(m.Ctx, &sql.TxOptions{Isolation: sql.LevelSerializable})
		Check(t, err)
		defer serializable.Rollback()
		open := stage(m, serializable, withIDs("A")...)
		Check(t, stage(m, testdb.Begin(t, db), withIDs("rolled back")...).Rollback())
		m.Put(withIDs("B")...)
		wantIDs(t, live.All(), "B")

		restarted := l.Manager(t)
		Check(t, stage(restarted, testdb.Begin(t, db), withIDs("C", "D")...).Commit())
		wantIDs(t, live.All(), "B C D")
		Check(t, open.Commit())
		wantIDs(t, live.All(), "B C D A")
		wantIDs(t, restarted.Listen(predicate.All().LastSeenID("D")).All(), "A")
		durable, err := c.Fetch(m.Ctx, consumer.Limits{MinCount: 4})
		Check(t, err)
		wantIDs(t, durable, "B C D A")
	})
}

func TestTransactionsKeepTheIDRules(t *testing.T) {
	testdb.EachStore(t, func(t *testing.T, s testdb.Stores) {
		m := New(t, s.Open(), kfka.WithoutSequencing())
		m.Put(withIDs("held")...)
		tx := s.Begin()
		WantError(t, m.PublishTx(m.Ctx, tx, kfka.Message{ID: "held", Topic: "other"}), kfka.ErrIDConflict)
		WantError(t, m.PublishTx(m.Ctx, tx, kfka.Message{ID: "x", Topic: "a"}, kfka.Message{ID: "x", Topic: "b"}), kfka.ErrIDConflict)
		Check(t, stage(m, tx, withIDs("held", "same", "new", "new")...).Commit())
		Check(t, stage(m, s.Begin(), withIDs("late")...).Commit())
		New(t, s.Open(), kfka.WithoutSequencing()).Put(kfka.Message{ID: "late", Topic: "other"}, withIDs("same")[0])

		next := New(t, s.Open()) // the next start
		wantIDs(t, next.History(predicate.All()), "held late same new")
		rejected, err := next.Rejected(m.Ctx, 0)
		Check(t, err)
		if len(rejected) != 1 {
			t.Fatalf("rejected %+v, want one message", rejected)
		}
		if got := rejected[0]; got.ID != "late" || got.Topic != "t" || !strings.Contains(got.Reason, "another topic") {
			t.Fatalf("rejected %+v, want the message late on topic t, because its ID is on another topic", got)
		}
	})
}

var commitAndHang = testproc.NewRole("commit", func(ctx context.Context, l testdb.Log) error {
	return withManager(ctx, l, nil, []kfka.Option{kfka.WithoutSequencing()}, func(m *kfka.Manager) error {
		db, err := l.Connect()
		if err != nil {
			return err
		}
		tx, err := db.BeginTx(ctx, nil)
		if err != nil {
			return err
		}
		fmt.Println(m.PublishTx(ctx, tx, withIDs("orphan")...), tx.Commit())
		<-ctx.Done()
		return nil
	})
})

func TestIdleManagerSequencesForADeadProcess(t *testing.T) {
	testdb.Each(t, func(t *testing.T, l testdb.Log) {
		l.Manager(t)
		p, db := commitAndHang.Start(t, l), l.DB(t)
		Equal(t, "errors", p.Line(), "<nil> <nil>")
		p.Kill()
		countRows := "SELECT COUNT(*) FROM " + l.Table("messages")
		Eventually(t, "the message is in the log", func() bool { return testdb.Number(t, db, countRows) == 1 })
	})
}

func TestRacingManagersSequenceEachMessageOnceAndInOrder(t *testing.T) {
	testdb.EachStore(t, func(t *testing.T, s testdb.Stores) {
		const writers, transactions = 6, 20
		managers := []Log{New(t, s.Open()), New(t, s.Open()), New(t, s.Open())}
		var wg sync.WaitGroup
		for w := range writers {
			wg.Go(func() {
				n := 0
				for i := range transactions {
					size := 1 + i%3
					if i == transactions-1 {
						size += 1200 // more than is moved into the log at once
					}
					msgs := make([]kfka.Message, size)
					for j := range msgs {
						n++
						msgs[j] = kfka.Message{Topic: fmt.Sprint(w), Type: fmt.Sprint(n)}
					}
					Check(t, stage(managers[w%3], s.Begin(), msgs...).Commit())
				}
			})
		}
		wg.Wait()
		const each = 39 + 1200
		var counts [writers]int
		for _, msg := range managers[0].History(predicate.All()) {
			w := msg.Topic[0] - '0'
			counts[w]++
			Equal(t, "the writer's next message", msg.Type, fmt.Sprint(counts[w]))
		}
		Equal(t, "fewest", slices.Min(counts[:]), each)
	})
}

func TestCaughtUpMeansEveryCommittedTransaction(t *testing.T) {
	count := int64(30_000) // more than is moved in a second
	if testing.Short() {
		count = 5000
	}
	testdb.EachStore(t, func(t *testing.T, s testdb.Stores) {
		m := New(t, s.Open())
		var heard atomic.Int64
		listener := m.Add(predicate.All(), func(context.Context, kfka.Message) error {
			heard.Add(1)
			return nil
		})
		c, err := consumer.Open(m.Ctx, m.Manager, "c", predicate.All())
		Check(t, err)
		var consumed atomic.Int64
		var wg sync.WaitGroup
		defer wg.Wait()
		defer c.Close(m.Ctx)
		wg.Go(func() {
			_ = c.Run(m.Ctx, consumer.Batches(func(_ context.Context, msgs []kfka.Message) error {
				consumed.Add(int64(len(msgs)))
				return nil
			}), consumer.Options{})
		})
		tx := stage(m, s.Begin(), slices.Repeat([]kfka.Message{{Topic: "t"}}, int(count-1))...)
		Check(t, stage(m, tx, withIDs("last")...).Commit())

		want := func(what string, got int64, err error) {
			if err != nil || got != count {
				t.Errorf("%s: got %d and %v, want %d", what, got, err, count)
			}
		}
		var waits sync.WaitGroup
		waits.Go(func() {
			err := listener.WaitCaughtUp(m.Ctx)
			want("listener", heard.Load(), err)
		})
		waits.Go(func() {
			err := c.WaitCaughtUp(m.Ctx)
			want("consumer", consumed.Load(), err)
		})
		waits.Go(func() {
			msgs, err := Collect(m.Read(m.Ctx, predicate.All()))
			want("read", int64(len(msgs)), err)
		})
		waits.Go(func() {
			msg, err := m.Get(m.Ctx, "last")
			want("get", msg.Seq, err)
		})
		waits.Go(func() {
			msgs, err := Collect(m.Read(m.Ctx, predicate.All().LastSeenID("last")))
			want("resume", count+int64(len(msgs)), err)
		})
		waits.Wait()
	})
}

func TestTransactionNeverWaitsForASecondConnection(t *testing.T) {
	testdb.Each(t, func(t *testing.T, l testdb.Log) {
		const callers, each = 16, 20
		if l.Dialect == migrations.SQLite {
			l = l.With("_txlock=immediate&_pragma=busy_timeout(60000)&_pragma=journal_mode(WAL)")
		}
		counter, db := l.OwnTable(t, "counter", "id INT PRIMARY KEY, n INT"), l.DB(t)
		testdb.Exec(t, db, "INSERT INTO "+counter+" VALUES (1, 0)")
		db.SetMaxOpenConns(10)
		m := New(t, l.Borrow(t, db))
		order := func(id string) error {
			tx, err := db.BeginTx(m.Ctx, nil)
			if err != nil {
				return err
			}
			defer tx.Rollback()
			if _, err := tx.ExecContext(m.Ctx, "UPDATE "+counter+" SET n = n + 1 WHERE id = 1"); err != nil {
				return err
			}
			// The other callers hold every connection until PublishTx returns, so a wait would outlast any limit.
			ctx, cancel := context.WithTimeout(m.Ctx, 20*time.Second)
			defer cancel()
			if err := m.PublishTx(ctx, tx, withIDs(id)...); err != nil {
				return err
			}
			return tx.Commit()
		}
		var g errgroup.Group
		for caller := range callers {
			g.Go(func() (err error) {
				for n := 0; n < each && err == nil; n++ {
					err = order(fmt.Sprint(caller, "/", n))
				}
				return err
			})
		}
		Check(t, g.Wait())
		Equal(t, "messages", m.Figures().Count, callers*each)
	})
}

func TestWrappedTransactionIsWhole(t *testing.T) {
	testdb.Each(t, func(t *testing.T, l testdb.Log) {
		m, plain := l.Manager(t, kfka.WithoutSequencing()), testdb.Begin(t, l.DB(t))
		type traced struct{ *sqlx.Tx }
		stage(m, traced{&sqlx.Tx{Tx: plain}}, withIDs("x")...)
		stage(m, struct{ *sql.Tx }{plain}, withIDs("y")...)
		type opaque interface{ kfka.Tx }
		if err := m.PublishTx(m.Ctx, struct{ opaque }{plain}, withIDs("z")...); err == nil {
			t.Fatal("a transaction that cannot be told from others was accepted")
		}
		Check(t, plain.Commit())
		l.Manager(t, kfka.WithoutSequencing()).Put(kfka.Message{ID: "x", Topic: "other"})
		wantIDs(t, l.Manager(t).History(predicate.All()), "x")
		id, err := m.IDAt(m.Ctx, 1000)
		Check(t, err)
		Equal(t, "the ID past the end", id, "")
	})
}
