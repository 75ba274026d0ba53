package postgres_test

import (
	"context"
	"log"
	"net/url"
	"strings"
	"testing"

	"github.com/kfka-go/eventlog/internal/base/wake"
	"github.com/kfka-go/eventlog/internal/test/testdb"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/store/postgres"
	"github.com/kfka-go/eventlog/store/storetest"
)

func TestMain(m *testing.M) { testdb.Main(m) }

var indexes = postgres.WithIndexedProperties(storetest.IndexedProperties()...)

func TestConformance(t *testing.T) {
	storetest.Run(t, func(t *testing.T) func() kfka.MessageStore {
		l := testdb.Postgres(t)
		db := l.DB(t)
		return func() kfka.MessageStore {
			return storetest.WithTransactions(l.Open(t, indexes), func() kfka.Tx { return testdb.Begin(t, db) })
		}
	})
}

func TestBorrowedPoolWorksWithAnySettings(t *testing.T) {
	const unusual = "default_query_exec_mode=exec&default_transaction_isolation=serializable&synchronous_commit=off"
	for _, params := range []string{"application_name=test", unusual} {
		t.Run(params, func(t *testing.T) {
			storetest.RunQuick(t, func(t *testing.T) func() kfka.MessageStore {
				l := testdb.Postgres(t).With(params)
				return func() kfka.MessageStore {
					db := l.DB(t)
					db.SetMaxOpenConns(1)
					store, err := postgres.New(Context(t), db, postgres.WithLog(l.Name), indexes)
					Check(t, err)
					return store
				}
			})
		})
	}
}

func TestLogBelongsToTheCurrentSchema(t *testing.T) {
	public := testdb.Postgres(t)
	public.Manager(t).PutOn("public's")
	db, schema := public.DB(t), `"Tenant's `+public.Name+`"`
	testdb.Exec(t, db, "CREATE SCHEMA "+schema)
	t.Cleanup(func() {
		_, err := db.ExecContext(context.Background(), "DROP SCHEMA "+schema+" CASCADE")
		Check(t, err)
	})
	tenant := New(t, public.With("search_path="+url.PathEscape(schema+",public")).Open(t, indexes))
	WantSeqs(t, tenant.PutOn("the tenant's"), 1)

	tx := testdb.Begin(t, db) // whose own search path leads to public
	Check(t, tenant.PublishTx(tenant.Ctx, tx, kfka.Message{Topic: "the tenant's"}))
	Check(t, tx.Commit())
	Equal(t, "the tenant's messages", tenant.Figures().Count, 2)
	Equal(t, "public's messages", public.Manager(t).Figures().Count, 1)
}

func TestBorrowedPoolThatRecodesTextIsRefused(t *testing.T) {
	l := testdb.Postgres(t)
	_, err := postgres.New(Context(t), l.With("client_encoding=LATIN1").DB(t), postgres.WithLog(l.Name))
	if err == nil || !strings.Contains(err.Error(), "client_encoding") {
		t.Fatalf("got %v, want an error that names client_encoding", err)
	}
}

func TestAppendAfterAPauseGivesAHint(t *testing.T) {
	l := testdb.Postgres(t)
	ctx, stop := context.WithCancel(Context(t))
	notifier := l.Open(t).Abilities().Notifier
	hints, done := wake.New(), make(chan struct{})
	go func() {
		defer close(done)
		notifier.Watch(ctx, hints.Raise)
	}()
	Eventually(t, "a hint comes", func() bool {
		l.Manager(t).PutOn("t") // each is the first of its store
		return len(hints) > 0
	})
	stop()
	<-done
}

func ExampleOpen() {
	ctx := context.Background()
	store, err := postgres.Open(ctx, "postgres://kfka:kfka@127.0.0.1:5432/kfka")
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
