//go:build linux

package settings

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/kfka-go/eventlog/evict"
	"github.com/kfka-go/eventlog/internal/test/testdb"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/internal/test/testserver"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/migrations"
	"github.com/kfka-go/eventlog/predicate"
	"github.com/kfka-go/eventlog/store/contract"
)

// The tests in this file use settings under which a server cannot do all of its work.

func (s *server) host() string { return fmt.Sprint("127.0.0.1:", s.Port) }

// unprivileged returns the log as a user whom read-only and offline modes affect.
func (s *server) unprivileged(l testdb.Log) testdb.Log {
	l.Address = s.AsUser(s.host())
	return l
}

func commitOneRecord(t *testing.T, store contract.Store) error {
	_, err := store.Commit(t.Context(), contract.Commit{Records: []contract.Record{{ID: "x", Topic: "t", Properties: "{}"}}})
	return err
}

func expiredIsHiddenOnAReadOnlyServer(t *testing.T, s *server) {
	l := s.newLog()
	l.Manager(t).Fill(100, kfka.Message{Topic: "t"})
	s.SetReadOnly(true)
	defer s.SetReadOnly(false)
	m := s.unprivileged(l).Manager(t, kfka.WithRetention(evict.Policy{MaxCount: 10, Interval: time.Hour}))
	WantSeqs(t, m.History(predicate.All()), Range(91, 100)...)
	Equal(t, "count", m.Figures().Count, 10)
	_, err := Collect(m.Read(m.Ctx, predicate.All().After(5)))
	WantError(t, err, kfka.ErrHistoryLost)
}

func publishingResumesAfterReadOnlyTransactions(t *testing.T, s *server) {
	variables := map[string]string{
		testserver.MySQL.Name:    "transaction_read_only",
		testserver.MariaDB.Name:  "tx_read_only",
		testserver.Postgres.Name: "default_transaction_read_only",
	}
	readOnly := []setting{{variables[s.Name], "ON"}}
	for _, borrowed := range []bool{false, true} {
		l, before := s.newLog(), s.lastConnection(t)
		store, _ := openStore(t, l, borrowed)
		s.apply(t, readOnly)
		s.reconnectSince(t, before)
		WantError(t, commitOneRecord(t, store), kfka.ErrUnavailable)
		st, err := store.State(t.Context())
		Check(t, err)
		Equal(t, "the server is seen to be read-only", st.Replica, true)
		if s.Dialect == migrations.Postgres {
			testdb.Exec(t, s.admin, "SET default_transaction_read_only = off")
		}
		s.reset(t, readOnly)
		WantSeqs(t, New(t, store).PutOn("t"), 1)
	}
}

func lowerPacketLimitIsFollowed(t *testing.T, s *server) {
	lower := []setting{{"max_allowed_packet", "1048576"}}
	for _, borrowed := range []bool{false, true} {
		before := s.lastConnection(t)
		store, _ := openStore(t, s.newLog(), borrowed)
		s.apply(t, lower)
		s.reconnectSince(t, before)
		batch := slices.Repeat([]kfka.Message{{Topic: "t", Payload: make([]byte, 2000)}}, 1000)
		WantSeqs(t, New(t, store).Put(batch...), Range(1, 1000)...)
		s.reset(t, lower)
	}
}

func writableHostIsFound(t *testing.T, s *server) {
	l := s.newLog()
	l.Manager(t).PutOn("t")
	s.Stop()
	reader := s.Clone()
	s.Restart()
	reader.Flags = []string{"--innodb-read-only"}
	reader.NoSetUp = true
	reader.Restart()
	defer reader.Kill()
	l.Address = s.At(fmt.Sprint("127.0.0.1:", reader.Port, ",", s.host()))
	WantSeqs(t, l.Manager(t).PutOn("t"), 2)

	WantError(t, commitOneRecord(t, reader.Log(l.Name).Open(t)), kfka.ErrUnavailable)
}

func offlineModeIsAnOutage(t *testing.T, s *server) {
	l, offline := s.newLog(), []setting{{"offline_mode", "ON"}}
	publisher := l.Manager(t)
	m := s.unprivileged(l).Manager(t)
	live := m.Listen(predicate.All())
	s.apply(t, offline)
	for range 20 { // more than a pool has connections that were made before
		_, err := m.Store().State(m.Ctx)
		WantError(t, err, kfka.ErrUnavailable)
	}
	publisher.PutOn("t")
	s.reset(t, offline)
	WantSeqs(t, live.All(), 1)
}

// A trigger stands in for ProxySQL, which sends error 9001 when it finds no server.
func proxyWithoutAServerIsAnOutage(t *testing.T, s *server) {
	l := s.newLog()
	store := l.Open(t)
	testdb.Exec(t, s.admin, "CREATE TRIGGER proxy BEFORE INSERT ON "+l.Table("messages")+
		" FOR EACH ROW SIGNAL SQLSTATE 'HY000' SET MYSQL_ERRNO = 9001")
	WantError(t, commitOneRecord(t, store), kfka.ErrUnavailable)
}

func openTransactionOnABorrowedConnectionIsNotJoined(t *testing.T, s *server) {
	l := s.newLog()
	db := l.DB(t)
	db.SetMaxOpenConns(1)
	m := New(t, l.Borrow(t, db))
	testdb.Exec(t, db, "START TRANSACTION")
	m.PutOn("t")
	Equal(t, "rows committed", committed(t, l, "COUNT(*)", "messages"), 1)
}

func noSuccessBeforeTheStandbyHasIt(t *testing.T, s *server) {
	l, absent := s.newLog(), []setting{{"synchronous_standby_names", "'absent'"}, {"client_min_messages", "'error'"}}
	first, second := l.Manager(t), l.Manager(t)
	s.apply(t, absent)
	defer s.reset(t, absent)
	Eventually(t, "commits wait for the standby", func() bool { // the checkpointer takes the setting up in its own time
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := l.DB(t).ExecContext(ctx, "CREATE TEMP TABLE probe (n int); UPDATE "+l.Table("head")+" SET id = id")
		return err != nil
	})
	const waiting = " FROM pg_stat_activity WHERE wait_event = 'SyncRep' AND query NOT LIKE '%probe%'"
	msg := kfka.Message{ID: "x", Topic: "t"}

	// The first Manager's wait is cancelled, which leaves the row visible. Then both Managers find the row.
	for _, m := range []Log{first, second} {
		ctx, giveUp := context.WithCancel(m.Ctx)
		defer giveUp()
		answer := make(chan error, 1)
		go func() {
			_, err := m.Publish(ctx, msg)
			answer <- err
		}()
		for range 2 {
			Eventually(t, "a commit waits for the standby", func() bool {
				return len(answer) > 0 || testdb.Number(t, s.admin, "SELECT count(*)"+waiting) > 0
			})
			if len(answer) > 0 {
				t.Fatalf("the publish has returned %v without a standby", <-answer)
			}
			testdb.Exec(t, s.admin, "SELECT pg_cancel_backend(pid)"+waiting)
		}
		giveUp()
		WantError(t, <-answer, kfka.ErrOutcomeUnknown)
		if err := m.Close(ctx); err != nil && !errors.Is(err, context.Canceled) {
			t.Fatal(err)
		}
		const cancelWaiting = "SELECT count(pg_cancel_backend(pid))" + waiting
		Eventually(t, "nothing waits", func() bool { return testdb.Number(t, s.admin, cancelWaiting) == 0 })
	}
	s.reset(t, absent)
	WantSeqs(t, l.Manager(t).Put(msg), 1)
}

func TestServerThatCannotDoEverything(t *testing.T) {
	type troubleTest struct {
		name string
		run  func(*testing.T, *server)
	}
	everywhere := []troubleTest{
		{"ExpiredIsHiddenOnAReadOnlyServer", expiredIsHiddenOnAReadOnlyServer},
		{"PublishingResumesAfterReadOnlyTransactions", publishingResumesAfterReadOnlyTransactions},
	}
	mysqlFamily := []troubleTest{
		{"OpenTransactionOnABorrowedConnectionIsNotJoined", openTransactionOnABorrowedConnectionIsNotJoined},
		{"LowerPacketLimitIsFollowed", lowerPacketLimitIsFollowed},
		{"ProxyWithoutAServerIsAnOutage", proxyWithoutAServerIsAnOutage},
		{"WritableHostIsFound", writableHostIsFound},
	}
	mysqlOnly := []troubleTest{{"OfflineModeIsAnOutage", offlineModeIsAnOutage}}
	postgresOnly := []troubleTest{{"NoSuccessBeforeTheStandbyHasIt", noSuccessBeforeTheStandbyHasIt}}
	tests := map[string][]troubleTest{
		testserver.MySQL.Name:    slices.Concat(everywhere, mysqlOnly, mysqlFamily),
		testserver.MariaDB.Name:  slices.Concat(everywhere, mysqlFamily),
		testserver.Postgres.Name: slices.Concat(everywhere, postgresOnly),
	}
	eachServer(t, func(t *testing.T, s *server) {
		for _, test := range tests[s.Name] {
			t.Run(test.name, func(t *testing.T) { test.run(t, s) })
		}
	})
}
