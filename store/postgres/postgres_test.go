package postgres_test

import (
	"context"
	"log"
	"testing"

	"github.com/kfka-go/eventlog/internal/testdb"
	. "github.com/kfka-go/eventlog/internal/testlog"
	"github.com/kfka-go/eventlog/internal/wake"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/store/postgres"
	"github.com/kfka-go/eventlog/store/storetest"
)

func TestMain(m *testing.M) { testdb.Main(m) }

var indexes = postgres.WithIndexedProperties(storetest.IndexedProperties()...)

func TestConformance(t *testing.T) {
	storetest.Run(t, func(t *testing.T) func() kfka.MessageStore {
		l := testdb.Postgres(t)
		return func() kfka.MessageStore { return l.Open(t, indexes) }
	})
}

func TestBorrowedPoolWorksWithAnySettings(t *testing.T) {
	for _, params := range []string{"application_name=test", "default_query_exec_mode=exec&default_transaction_isolation=serializable&synchronous_commit=off"} {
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

func TestAppendAfterAPauseGivesAHint(t *testing.T) {
	l := testdb.Postgres(t)
	ctx, stop := context.WithCancel(Context(t))
	hints, done, store := wake.New(), make(chan struct{}), l.Open(t).(kfka.Notifier)
	go func() {
		defer close(done)
		store.Watch(ctx, hints.Raise)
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
