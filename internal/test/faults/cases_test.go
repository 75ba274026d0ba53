//go:build linux

package faults

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/kfka-go/eventlog/consumer"
	"github.com/kfka-go/eventlog/internal/test/testdb"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/internal/test/testproc"
	"github.com/kfka-go/eventlog/internal/test/testserver"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/kfkatest"
	"github.com/kfka-go/eventlog/migrations"
	"github.com/kfka-go/eventlog/predicate"
	"github.com/kfka-go/eventlog/store/mysql"
	"github.com/kfka-go/eventlog/store/postgres"
	"github.com/kfka-go/eventlog/store/storetest"
)

func TestCases(t *testing.T) {
	testserver.Each(t, func(t *testing.T, s *testserver.Server) {
		for i, c := range []struct {
			name string
			run  func(*testing.T, *testserver.Server, testdb.Log)
		}{
			{"LostCommitReplyWritesOneRow", lostCommitReply},
			{"NoCallOutlivesItsContext", noCallOutlivesItsContext},
			{"FrozenWriterHoldsUpOthersBriefly", frozenWriter},
			{"ListenersGoOnWhenTheirConnectionsFallSilent", silentConnections},
			{"LargeMessagesAfterSmallOnesTravelOnce", largeAfterSmall},
			{"ListenersSurviveARestartButNotARestore", restartAndRestore},
			{"PublishingFollowsAFailover", failover},
		} {
			t.Run(c.name, func(t *testing.T) { c.run(t, s, s.Log(fmt.Sprint("case", i))) })
		}
	})
}

func at(l testdb.Log, address string) testdb.Log {
	l.Address = address
	return l
}

func lostCommitReply(t *testing.T, s *testserver.Server, l testdb.Log) {
	network, db := newNetwork(t, s), l.DB(t)
	m := at(l, s.At(network.Listen)).Manager(t)
	m.PutOn("prepares the statement")
	network.loseReplies()
	published := make(chan []kfka.Message, 1)
	go func() {
		msgs, err := m.PublishAll(m.Ctx, []kfka.Message{{Topic: "t"}})
		if err != nil {
			t.Error(err)
		}
		published <- msgs
	}()
	rows := func() int64 { return testdb.Number(t, db, "SELECT COUNT(*) FROM "+l.Table("messages")) }
	Eventually(t, "it is committed", func() bool { return rows() == 2 })
	network.heal()
	WantSeqs(t, <-published, 2)
	Equal(t, "rows", rows(), 2)
}

// With no answer ever coming, each of these would otherwise wait for half a minute or for ever.
func noCallOutlivesItsContext(t *testing.T, s *testserver.Server, l testdb.Log) {
	network, all := newNetwork(t, s), predicate.All()
	m := at(l, s.At(network.Listen)).Manager(t)
	in := m.Listen(all)
	m.PutOn("t")
	c, err := consumer.Open(m.Ctx, m.Manager, "c", all)
	Check(t, err)
	_, err = c.Fetch(m.Ctx, consumer.Limits{})
	Check(t, err)
	network.loseReplies()
	defer network.heal()
	for i, call := range []func(context.Context) error{
		func(ctx context.Context) error { _, err := m.Publish(ctx, kfka.Message{Topic: "t"}); return err },
		func(ctx context.Context) error { _, err := Collect(m.Read(ctx, all)); return err },
		func(ctx context.Context) error { _, err := m.Subscribe(ctx, all); return err },
		func(ctx context.Context) error { _, err := m.Get(ctx, "x"); return err },
		func(ctx context.Context) error { _, err := m.Evict(ctx); return err },
		func(ctx context.Context) error { return c.Ack(ctx, 1) },
		func(ctx context.Context) error { _, err := c.Fetch(ctx, consumer.Limits{}); return err },
		func(ctx context.Context) error { return c.Seek(ctx, all) },
		m.Clear, in.WaitCaughtUp, c.WaitCaughtUp, c.Close, m.Close,
	} {
		ctx, cancel := context.WithTimeout(m.Ctx, 20*time.Millisecond)
		returned := make(chan error, 1)
		go func() { returned <- call(ctx) }()
		select {
		case err := <-returned:
			if !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("call %d: got %v", i, err)
			}
		case <-time.After(8 * time.Second):
			t.Errorf("call %d hangs", i)
		}
		cancel()
	}
}

// sequencing keeps the head lock busy, in transactions, on a borrowed pool.
var sequencing = testproc.NewRole("sequencing", func(ctx context.Context, l testdb.Log) error {
	db, err := l.Connect()
	if err != nil {
		return err
	}
	var store kfka.MessageStore
	if l.Dialect == migrations.MySQL {
		store, err = mysql.New(ctx, db, mysql.WithLog(l.Name))
	} else {
		store, err = postgres.New(ctx, db, postgres.WithLog(l.Name))
	}
	if err != nil {
		return err
	}
	m, err := kfka.New(ctx, store, quiet)
	for err == nil {
		var tx *sql.Tx
		if tx, err = db.BeginTx(ctx, nil); err == nil {
			err = errors.Join(m.PublishTx(ctx, tx, slices.Repeat([]kfka.Message{{Topic: "t"}}, 500)...), tx.Commit())
		}
	}
	return err
})

func frozenWriter(t *testing.T, _ *testserver.Server, l testdb.Log) {
	m, db := l.Manager(t, kfka.WithoutSequencing()), l.DB(t)
	writer := sequencing.Start(t, l)
	locked := func() bool {
		if l.Dialect == migrations.Postgres {
			return testdb.Number(t, db, "SELECT COUNT(*) FROM pg_locks WHERE locktype = 'advisory' AND mode = 'ShareLock'") > 0
		}
		_, err := db.ExecContext(m.Ctx, "SELECT id FROM "+l.Table("lock")+" FOR UPDATE NOWAIT")
		return err != nil
	}
	Eventually(t, "it is frozen with the lock", func() bool {
		if !locked() {
			return false
		}
		Check(t, writer.Signal(syscall.SIGSTOP))
		time.Sleep(300 * time.Millisecond) // for a statement under way to end
		return locked() || writer.Signal(syscall.SIGCONT) != nil
	})
	ctx, cancel := context.WithTimeout(m.Ctx, 10*time.Second)
	defer cancel()
	start := time.Now()
	_, err := m.Publish(ctx, kfka.Message{Topic: "t"})
	Check(t, err)
	t.Log("held up for", time.Since(start).Round(100*time.Millisecond))
	writer.Kill()
}

func restartAndRestore(t *testing.T, s *testserver.Server, l testdb.Log) {
	m := l.Manager(t)
	in := m.Listen(predicate.All())
	m.PutOn("t")
	s.Kill()
	backup := s.Clone()
	s.Restart()
	l.Manager(t).PutOn("t", "t")
	Eventually(t, "it has caught up", func() bool { return in.WaitCaughtUp(m.Ctx) == nil })
	WantSeqs(t, in.All(), 1, 2, 3)

	s.Kill()
	defer s.Restart()
	backup.Port = s.Port
	defer backup.Kill()

	// As long as it takes no writes, a server that is behind may only be lagging.
	backup.Flags = map[migrations.Dialect][]string{migrations.MySQL: {"--read-only"}, migrations.Postgres: {"--default_transaction_read_only=on"}}[l.Dialect]
	backup.Restart()
	for _, p := range []predicate.Predicate{predicate.All().After(3), predicate.All().LastSeenID("later")} {
		_, err := Collect(l.Manager(t).Read(m.Ctx, p))
		WantError(t, err, kfka.ErrUnavailable)
	}
	Check(t, in.Err())
	backup.Kill()
	backup.Flags = nil
	backup.Restart()
	<-in.Done()
	WantError(t, in.Err(), kfka.ErrBeyondHead)
}

func failover(t *testing.T, s *testserver.Server, l testdb.Log) {
	l.Manager(t).PutOn("t")
	s.Kill()
	successor := s.Clone()
	s.Restart()
	successor.Restart()
	defer successor.Kill()

	name := newLink(t, hostOf(s))
	behindOneName, withBothHosts := at(l, s.AsUser(name.host)), at(l, s.AsUser(hostOf(s)+","+hostOf(successor)))
	managers := []Log{behindOneName.Manager(t), withBothHosts.Manager(t)}
	inboxes := []*kfkatest.Collector{behindOneName.Manager(t).Listen(predicate.All()), withBothHosts.Manager(t).Listen(predicate.All())}
	for _, m := range managers {
		m.Put(m.History(predicate.All())...) // opens a connection for writing, and writes nothing
	}
	name.leadTo(hostOf(successor))
	s.SetReadOnly(true)
	defer s.SetReadOnly(false)
	WantSeqs(t, slices.Concat(managers[0].PutOn("t"), managers[1].PutOn("t")), 2, 3)
	for _, in := range inboxes {
		Eventually(t, "a listener has followed", func() bool { return in.WaitCaughtUp(t.Context()) == nil && len(in.All()) == 2 })
	}
}

func TestPgBouncerInTransactionMode(t *testing.T) {
	program, err := exec.LookPath("pgbouncer")
	if err != nil {
		testdb.Missing(t, "install pgbouncer for this test")
	}
	s, port := testserver.Start(t, testserver.Postgres), testserver.FreePort(t)
	config := filepath.Join(s.Dir, "pgbouncer.ini")
	Check(t, os.WriteFile(config, fmt.Appendf(nil, "[databases]\npostgres = host=127.0.0.1 port=%d user=kfka\n[pgbouncer]\nlisten_addr = 127.0.0.1\n"+
		"listen_port = %d\nunix_socket_dir =\nauth_type = any\npool_mode = transaction\ndefault_pool_size = 3\n", s.Port, port), 0o644))
	bouncer := s.Command(program, config)
	Check(t, bouncer.Start())
	t.Cleanup(func() { _, _ = bouncer.Process.Kill(), bouncer.Wait() })
	l := at(s.Log("pooled"), s.At(fmt.Sprint("127.0.0.1:", port)))
	Eventually(t, "it listens", func() bool { return l.DB(t).PingContext(t.Context()) == nil })

	logs := 0
	storetest.RunQuick(t, func(t *testing.T) func() kfka.MessageStore {
		logs++
		own := testdb.Log{Dialect: l.Dialect, Address: l.Address, Name: fmt.Sprint("pooled", logs)}
		return func() kfka.MessageStore { return own.Open(t) }
	})
	c := newCrew(t, s.Log("pooled"), l.Address)
	c.awaitProgress(clock())
	c.finish()
}
