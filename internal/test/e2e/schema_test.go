package e2e

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/kfka-go/eventlog/internal/app/dburl"
	"github.com/kfka-go/eventlog/internal/test/testdb"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/migrations"
	"github.com/kfka-go/eventlog/predicate"
)

func openError(t *testing.T, l testdb.Log, opts ...dburl.Option) error {
	t.Helper()
	_, err := dburl.Open(Context(t), l.Address, append(opts, dburl.WithLog(l.Name))...)
	return err
}

func wantErrorWith(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got error %v, want one with %q", err, text)
	}
}

func TestPrintedSchemaServesWithMigrationsOff(t *testing.T) {
	testdb.Each(t, func(t *testing.T, l testdb.Log) {
		off, indexed := dburl.WithoutMigrations(), dburl.WithIndexedProperties("userId")
		WantError(t, openError(t, l, off), migrations.ErrSchemaMissing)

		script, err := dburl.Schema(l.Dialect, dburl.WithLog(l.Name), indexed)
		Check(t, err)
		db := l.DB(t)
		for statement := range strings.SplitSeq(strings.TrimSuffix(script, ";\n"), ";\n\n") {
			testdb.Exec(t, db, statement)
		}
		WantSeqs(t, New(t, l.Open(t, off, indexed)).PutOn("t"), 1)
		WantError(t, openError(t, l, off, dburl.WithIndexedProperties("other")), migrations.ErrSchemaMissing)
	})
}

func TestNewerSchemaIsRefused(t *testing.T) {
	testdb.Each(t, func(t *testing.T, l testdb.Log) {
		l.Open(t)
		testdb.Exec(t, l.DB(t), "UPDATE "+l.Table("head")+" SET schema_version = 99")
		err := openError(t, l)
		WantError(t, err, migrations.ErrSchemaTooNew)
		wantErrorWith(t, err, l.Table("head")+" has version 99")
	})
}

func TestIndexCanBeAddedToALogWithData(t *testing.T) {
	testdb.Each(t, func(t *testing.T, l testdb.Log) {
		user := func(id string) kfka.Message {
			return kfka.Message{Topic: "t", Properties: map[string]string{"userId": id, "userid": "x"}}
		}
		old := l.Manager(t)
		old.Put(user("1"))
		old.Put(user("2"))
		m := New(t, l.Open(t, dburl.WithIndexedProperties("userId", "userid")))
		old.Put(user("1")) // from a process that knows nothing of the index
		WantSeqs(t, m.History(predicate.All().Property("userId", "1")), 1, 3)
		WantSeqs(t, m.History(predicate.All().Property("userid", "x")), 1, 2, 3)
	})
}

func TestNamedLogsShareNothing(t *testing.T) {
	testdb.Each(t, func(t *testing.T, l testdb.Log) {
		second := l
		second.Name += "_head"
		db := l.DB(t)
		t.Cleanup(func() { second.Drop(t, db) })
		a, b := l.Manager(t), second.Manager(t)
		a.Put(kfka.Message{ID: "same", Topic: "a"})
		WantSeqs(t, b.Put(kfka.Message{ID: "same", Topic: "b"}), 1)
		Check(t, a.Clear(a.Ctx))
		WantSeqs(t, b.History(predicate.All()), 1)

		l.Name = "x; DROP TABLE y"
		wantErrorWith(t, openError(t, l), "log name")
	})
}

func TestTableIsReadable(t *testing.T) {
	testdb.Each(t, func(t *testing.T, l testdb.Log) {
		properties := map[string]string{"user": "Zoë"}
		l.Manager(t).Put(kfka.Message{ID: "1", Topic: "chat", Type: "said", Properties: properties, Payload: []byte("hi")})
		var row [5]string
		err := l.DB(t).QueryRowContext(t.Context(), "SELECT id, topic, type, properties, payload FROM "+l.Table("messages")).
			Scan(&row[0], &row[1], &row[2], &row[3], &row[4])
		Check(t, err)
		Equal(t, "row", row, [5]string{"1", "chat", "said", `{"user":"Zoë"}`, "hi"})
	})
}

func TestRecreatedLogEndsItsListeners(t *testing.T) {
	testdb.Each(t, func(t *testing.T, l testdb.Log) {
		m := l.Manager(t)
		in := m.Listen(predicate.All())
		m.PutOn("t")
		WantSeqs(t, in.All(), 1)
		l.Drop(t, l.DB(t))
		l.Manager(t).PutOn("t", "t", "t")
		<-in.Done()
		WantError(t, in.Err(), kfka.ErrBeyondHead)
	})
}

func TestRestoredLogThatHasGrownAgainEndsItsListeners(t *testing.T) {
	for name, change := range map[string]string{"another message": "id = 'published after the restore'", "a hole": "seq = 2"} {
		t.Run(name, func(t *testing.T) {
			testdb.Each(t, func(t *testing.T, l testdb.Log) {
				m := l.Manager(t)
				in := m.Listen(predicate.All())
				m.PutOn("t")
				WantSeqs(t, in.All(), 1)
				testdb.Exec(t, l.DB(t), "UPDATE "+l.Table("messages")+" SET "+change)
				l.Manager(t).PutOn("t")
				<-in.Done()
				WantError(t, in.Err(), kfka.ErrBeyondHead)
			})
		})
	}
}

func TestIndexWaitsForADumpWithoutHoldingUpOthers(t *testing.T) {
	testdb.EachServer(t, func(t *testing.T, l testdb.Log) {
		m, db := l.Manager(t), l.DB(t)
		user := kfka.Message{Topic: "t", Properties: map[string]string{"userId": "1"}}
		m.Fill(10_000, user)
		// A dump holds a snapshot and the table's definition. An open write holds up even more.
		dump, err := db.BeginTx(m.Ctx, &sql.TxOptions{Isolation: sql.LevelRepeatableRead})
		Check(t, err)
		defer dump.Rollback()
		_, err = dump.ExecContext(m.Ctx, "UPDATE "+l.Table("messages")+" SET size = size WHERE seq = 1")
		Check(t, err)

		ctx, giveUp := context.WithCancel(m.Ctx)
		defer giveUp()
		opened := make(chan error, 1)
		go func() {
			_, err := dburl.Open(ctx, l.Address, dburl.WithLog(l.Name), dburl.WithIndexedProperties("userId"))
			opened <- err
		}()
		waiting := "SELECT COUNT(*) FROM information_schema.processlist WHERE info LIKE 'ALTER TABLE %s %%'"
		if l.Dialect == migrations.Postgres {
			waiting = "SELECT count(*) FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND query LIKE 'CREATE INDEX %%%s%%'"
		}
		isWaiting := func() bool { return testdb.Number(t, db, fmt.Sprintf(waiting, l.Table("messages"))) > 0 }
		Eventually(t, "the index waits", isWaiting)
		WantSeqs(t, m.Put(user), 10_001)
		WantSeqs(t, m.History(predicate.All().Rewind(1)), 10_001)
		giveUp()
		WantError(t, <-opened, context.Canceled)
		Eventually(t, "the server has given up too", func() bool { return !isWaiting() })

		// What the interrupted build has left is neither used nor in the way.
		Check(t, dump.Rollback())
		WantError(t, openError(t, l, dburl.WithoutMigrations(), dburl.WithIndexedProperties("userId")), migrations.ErrSchemaMissing)
		var racing errgroup.Group
		for _, property := range []string{"userId", "userId", "other"} {
			racing.Go(func() error {
				store, err := dburl.Open(m.Ctx, l.Address, dburl.WithLog(l.Name), dburl.WithIndexedProperties(property))
				if err != nil {
					return err
				}
				return store.Close()
			})
		}
		Check(t, racing.Wait())
		indexed := New(t, l.Open(t, dburl.WithoutMigrations(), dburl.WithIndexedProperties("userId", "other")))
		WantSeqs(t, indexed.History(predicate.All().Property("userId", "1").Rewind(2)), 10_000, 10_001)
	})
}

func TestDamagedLogIsNoOutage(t *testing.T) {
	testdb.Each(t, func(t *testing.T, l testdb.Log) {
		m, db := l.Manager(t, kfka.WithoutSequencing()), l.DB(t)
		m.PutOn("t")
		wantCause := func(cause string) {
			t.Helper()
			_, err := Collect(m.Read(m.Ctx, predicate.All()))
			if err == nil || errors.Is(err, kfka.ErrUnavailable) || !strings.Contains(err.Error(), cause) {
				t.Errorf("got %v, want a lasting error with %q", err, cause)
			}
		}
		testdb.Exec(t, db, "UPDATE "+l.Table("head")+" SET topic_floors = 'no JSON'")
		wantCause("topic_floors")
		testdb.Exec(t, db, "DELETE FROM "+l.Table("head"))
		wantCause("head table has lost its row")
	})
}
