package consumer_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/go-sql-driver/mysql"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/kfka-go/eventlog/consumer"
	"github.com/kfka-go/eventlog/internal/test/testdb"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/predicate"
	"github.com/kfka-go/eventlog/store/memory"
	"github.com/kfka-go/eventlog/store/sqlite"
)

// lookalikes are errors that mean something when a store returns them.
var lookalikes = []error{
	errors.New("database is locked"), errors.New("UNIQUE constraint failed"),
	sql.ErrTxDone, sql.ErrConnDone, driver.ErrBadConn, context.Canceled, context.DeadlineExceeded,
	kfka.ErrUnavailable, kfka.ErrOutcomeUnknown, kfka.ErrHistoryLost, kfka.ErrClosed, kfka.ErrIDConflict, kfka.ErrInvalidMessage,
	consumer.ErrFenced, consumer.ErrNotFound,
	&mysql.MySQLError{Number: 1213}, &mysql.MySQLError{Number: 1290}, &pgconn.PgError{Code: "40001"}, &pgconn.PgError{Code: "25006"},
}

// wantOwnErrors fails one message with each lookalike, and wants one report and one dead letter for each.
func wantOwnErrors(m Log, handler func(fail func(kfka.Message) error) consumer.Handler) {
	m.T.Helper()
	m.Fill(len(lookalikes), kfka.Message{Topic: "t"})
	ctx, stop := context.WithCancel(m.Ctx)
	defer stop()
	var calls int
	var failures []consumer.Failure
	fail := func(msg kfka.Message) error {
		calls++
		if calls > len(lookalikes) {
			stop()
			return nil
		}
		return fmt.Errorf("another system: %w", lookalikes[msg.Seq-1])
	}
	m.PutOn("t") // its call ends the run
	Check(m.T, open(m, onT).Run(ctx, handler(fail), consumer.Options{
		BatchSize: 1, MaxTries: 1, DeadLetterTopic: "dead",
		OnError: func(f consumer.Failure) { failures = append(failures, f) },
	}))
	Equal(m.T, "failures reported", len(failures), len(lookalikes))
	for i, f := range failures {
		Equal(m.T, "reported", f.Err.Error(), "another system: "+lookalikes[i].Error())
	}
	Eventually(m.T, "each has its dead letter", func() bool { return len(m.History(predicate.Topic("dead"))) == len(lookalikes) })
}

func TestHandlersErrorIsNeverTakenForTheStores(t *testing.T) {
	t.Run("EachTx", func(t *testing.T) {
		testdb.Each(t, func(t *testing.T, l testdb.Log) {
			wantOwnErrors(l.Manager(t), func(fail func(kfka.Message) error) consumer.Handler {
				return consumer.EachTx(func(_ context.Context, _ *sql.Tx, msg kfka.Message) error { return fail(msg) })
			})
		})
	})
	t.Run("Each", func(t *testing.T) {
		wantOwnErrors(New(t, memory.New()), func(fail func(kfka.Message) error) consumer.Handler {
			return consumer.Each(func(_ context.Context, msg kfka.Message) error { return fail(msg) })
		})
	})
	t.Run("listener", func(t *testing.T) {
		m := testdb.SQLite(t).Manager(t)
		m.PutOn("t")
		for _, lookalike := range lookalikes {
			calls := 0
			listener := m.Add(onT.FromStart(), func(context.Context, kfka.Message) error {
				calls++
				return lookalike
			})
			<-listener.Done()
			WantError(t, listener.Err(), lookalike)
			Equal(t, "calls that returned "+lookalike.Error(), calls, 1)
		}
	})
}

func TestHandlerThatEndsItsTransactionEndsTheRun(t *testing.T) {
	for _, result := range []error{nil, errors.New("after the commit")} {
		testdb.Each(t, func(t *testing.T, l testdb.Log) {
			m := l.Manager(t)
			m.PutOn("t")
			err := open(m, onT).Run(m.Ctx, consumer.EachTx(func(_ context.Context, tx *sql.Tx, _ kfka.Message) error {
				return errors.Join(tx.Commit(), result)
			}), consumer.Options{MaxTries: 1, DeadLetterTopic: "dead"})
			if err == nil || !strings.Contains(err.Error(), "committed or rolled back") {
				t.Fatalf("a handler committed and returned %v, and Run returned %v", result, err)
			}
		})
	}
}

// A deferred transaction that has read cannot write once another connection has written.
func TestBusySQLiteIsNotTheHandlersFailure(t *testing.T) {
	l := testdb.SQLite(t).With("_pragma=journal_mode(WAL)&_pragma=busy_timeout(0)")
	db, table := l.DB(t), l.OwnTable(t, "seen", "seq INT")
	store, err := sqlite.New(Context(t), db)
	Check(t, err)
	m := New(t, store)
	m.PutOn("t")
	c := open(m, onT)
	var failure atomic.Value
	run(m, c, consumer.EachTx(func(ctx context.Context, tx *sql.Tx, _ kfka.Message) error {
		var rows int
		if err := tx.QueryRowContext(ctx, "SELECT COUNT(*) FROM "+table).Scan(&rows); err != nil {
			return err
		}
		_, _ = db.ExecContext(ctx, "INSERT INTO "+table+" VALUES (0)") // a rival, which may find the lock taken
		_, err := tx.ExecContext(ctx, "INSERT INTO "+table+" VALUES (1)")
		if err != nil {
			failure.Store(err.Error())
		}
		return err
	}), consumer.Options{})
	Eventually(t, "the message is handled", func() bool {
		return failure.Load() != nil || testdb.Number(t, db, "SELECT COUNT(*) FROM "+table+" WHERE seq = 1") == 1
	})
	Equal(t, "the handler's write failed with", failure.Load(), nil)
}

func TestPositionThatCannotBeStoredEndsTheRun(t *testing.T) {
	l := testdb.SQLite(t)
	m := l.Manager(t)
	m.PutOn("t")
	c, err := consumer.Open(m.Ctx, m.Manager, "c", onT)
	Check(t, err)
	testdb.Exec(t, l.DB(t), "CREATE TRIGGER veto BEFORE UPDATE OF seq ON "+l.Table("members")+" BEGIN SELECT RAISE(ABORT, 'vetoed'); END")
	err = c.Run(m.Ctx, consumer.Batches(new(seen).add), consumer.Options{})
	Check(t, m.Ctx.Err())
	if err == nil || !strings.Contains(err.Error(), "vetoed") {
		t.Fatalf("got %v, want the database's refusal", err)
	}
}

func TestRollbackStatementAcknowledgesNothing(t *testing.T) {
	testdb.Each(t, func(t *testing.T, l testdb.Log) {
		m := l.Manager(t)
		m.PutOn("t")
		err := open(m, onT).Run(m.Ctx, consumer.EachTx(func(ctx context.Context, tx *sql.Tx, _ kfka.Message) error {
			_, err := tx.ExecContext(ctx, "ROLLBACK")
			return err
		}), consumer.Options{})
		if err == nil || !strings.Contains(err.Error(), "committed or rolled back") {
			t.Fatalf("a handler rolled back by a statement, and Run returned %v", err)
		}
		status, err := consumer.Describe(m.Ctx, m.Manager, "c")
		Check(t, err)
		Equal(t, "the messages that wait", status.Lag, 1)
	})
}
