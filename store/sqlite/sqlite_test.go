package sqlite_test

import (
	"context"
	"database/sql"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/kfka-go/eventlog/evict"
	"github.com/kfka-go/eventlog/internal/test/testdb"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/predicate"
	"github.com/kfka-go/eventlog/store/sqlite"
	"github.com/kfka-go/eventlog/store/storetest"
)

func TestMain(m *testing.M) { testdb.Main(m) }

var indexes = sqlite.WithIndexedProperties(storetest.IndexedProperties()...)

func TestConformance(t *testing.T) {
	storetest.Run(t, func(t *testing.T) func() kfka.MessageStore {
		l := testdb.SQLite(t)
		db := l.DB(t)
		return func() kfka.MessageStore {
			return storetest.WithTransactions(l.Open(t, indexes), func() kfka.Tx { return testdb.Begin(t, db) })
		}
	})
}

func TestBorrowedPoolWorksWithAnySettings(t *testing.T) {
	const unusual = "_pragma=journal_mode(WAL)&_pragma=synchronous(OFF)&_texttotime=1&_pragma=reverse_unordered_selects(1)"
	for _, params := range []string{"_txlock=deferred", unusual} {
		t.Run(params, func(t *testing.T) {
			storetest.RunQuick(t, func(t *testing.T) func() kfka.MessageStore {
				l := testdb.SQLite(t).With(params)
				return func() kfka.MessageStore { return borrow(t, l.DB(t)) }
			})
		})
	}
}

func borrow(t *testing.T, db *sql.DB) *sqlite.Store {
	t.Helper()
	store, err := sqlite.New(Context(t), db, indexes)
	Check(t, err)
	t.Cleanup(func() { Check(t, store.Close()) })
	return store
}

func TestCommitsAreSyncedAndBorrowedConnectionsGoBackAsTheyCame(t *testing.T) {
	const tables = "pragma_synchronous, pragma_fullfsync, pragma_journal_mode"
	const pragmas = "SELECT concat_ws(' ', synchronous, fullfsync, journal_mode) FROM " + tables
	for before, during := range map[string]string{"0 0 off": "3 1 delete", "2 0 delete": "3 1 delete", "1 0 wal": "3 1 wal"} {
		values := strings.Fields(before)
		db := testdb.SQLite(t).With(fmt.Sprintf("_pragma=synchronous(%s)&_pragma=journal_mode(%s)", values[0], values[2])).DB(t)
		db.SetMaxOpenConns(1)
		store := borrow(t, db)
		testdb.Exec(t, db, "CREATE TABLE seen (pragmas TEXT)")
		testdb.Exec(t, db, "CREATE TEMP TRIGGER spy AFTER INSERT ON kfka_messages BEGIN INSERT INTO seen "+pragmas+"; END")
		New(t, store).PutOn("t")
		Check(t, store.Close())
		for query, want := range map[string]string{"SELECT pragmas FROM seen": during, pragmas: before} {
			var got string
			Check(t, db.QueryRowContext(t.Context(), query).Scan(&got))
			Equal(t, query, got, want)
		}
	}
}

func TestFileLevelsOffWhileAReplayIsPaused(t *testing.T) {
	l := testdb.SQLite(t)
	m := l.Manager(t, kfka.WithRetention(evict.Policy{MaxCount: 500, Interval: time.Millisecond}))
	msg := kfka.Message{Topic: "t", Payload: make([]byte, 16<<10)}
	m.Fill(500, msg)

	ctx, stop := context.WithCancel(m.Ctx)
	var readers sync.WaitGroup
	defer readers.Wait()
	defer stop()
	paused := make(chan struct{})
	other := l.Manager(t)
	readers.Go(func() {
		for _, err := range other.Read(ctx, predicate.All()) {
			if err != nil {
				t.Error(err)
			}
			close(paused)
			<-ctx.Done()
			break
		}
	})
	<-paused
	for range 2 { // short reads that overlap
		readers.Go(func() {
			for ctx.Err() == nil {
				_, _ = other.ReadBefore(ctx, predicate.All(), 0, 50)
			}
		})
	}

	size := func(suffix string) int64 {
		info, err := os.Stat(l.Address + suffix)
		Check(t, err)
		return info.Size() >> 20
	}
	for range 100 { // 400 MiB in all
		m.Fill(250, msg)
		m.Sweep()
		if file, wal := size(""), size("-wal"); file > 32 || wal > 100 {
			t.Fatalf("the file has %d MiB and the WAL %d, for 8 MiB of messages", file, wal)
		}
	}
}

func TestFullDiskFailsAPublishAndWritesNothing(t *testing.T) {
	l := testdb.SQLite(t)
	m := l.With("_pragma=max_page_count(100)").Manager(t)
	m.PutOn("t")
	_, err := m.PublishAll(m.Ctx, []kfka.Message{{Topic: "t"}, {Topic: "t", Payload: make([]byte, 1<<20)}})
	WantError(t, err, kfka.ErrUnavailable)
	m.PutOn("t")
	WantSeqs(t, m.History(predicate.All()), 1, 2)
}

func Example() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)

	store, err := sqlite.Open(ctx, filepath.Join(dir, "events.db"), sqlite.WithIndexedProperties("userId"))
	if err != nil {
		log.Fatal(err)
	}
	defer store.Close()
	m, err := kfka.New(ctx, store)
	if err != nil {
		log.Fatal(err)
	}
	defer m.Close(ctx)

	msg, err := m.Publish(ctx, kfka.Message{Topic: "chat"})
	fmt.Println(msg.Seq, err)
	// Output: 1 <nil>
}
