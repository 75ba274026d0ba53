//go:build linux

package faults

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/kfka-go/eventlog/consumer"
	"github.com/kfka-go/eventlog/internal/test/testdb"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/internal/test/testport"
	"github.com/kfka-go/eventlog/internal/test/testserver"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/migrations"
	"github.com/kfka-go/eventlog/predicate"
	"github.com/kfka-go/eventlog/store/storetest"
	"github.com/kfka-go/eventlog/transfer"
)

// serverCase is a test on a log of its own.
type serverCase struct {
	name string
	run  func(*testing.T, *testserver.Server, testdb.Log)
}

// TestCases uses one primary and one replica of each kind, since starting servers takes longer than the cases.
func TestCases(t *testing.T) {
	testserver.EachAtOnce(t, func(t *testing.T, kind testserver.Kind) {
		s, replica := testserver.StartPair(t, kind)
		var logs atomic.Int64
		inTurn := func(cases ...serverCase) {
			for _, c := range cases {
				t.Run(c.name, func(t *testing.T) { c.run(t, s, s.Log(fmt.Sprint("case", logs.Add(1)))) })
			}
		}
		// These cases leave the server as it is, so the cases that mostly wait run beside the rest.
		var lanes sync.WaitGroup
		defer lanes.Wait() // a case that panics must not end the test under the others
		lanes.Go(func() { inTurn(serverCase{"FrozenWriterStallsReadersBriefly", frozenWriter}) })
		lanes.Go(func() { inTurn(serverCase{"ListenersGoOnWhenTheirConnectionsFallSilent", silentConnections}) })
		lanes.Go(func() {
			inTurn(
				serverCase{"AppendsOfTwoProcessesOverlap", processesOverlap},
				serverCase{"AppendsOfOneManagerOverlap", oneManagerOverlaps},
				serverCase{"CheckerCatchesAReaderThatSkipsAGap", checkerCatchesSkippedGap},
				serverCase{"ReplicaNeverSkipsARowInFlight", pair{replica}.waitsForRowInFlight},
				serverCase{"ReplicaPassesAHoleOnceItIsSettled", pair{replica}.passesSettledHole},
				serverCase{"MessagesAgeNormallyAfterOneFromTheFuture", futureMessage},
				serverCase{"ClockThatJumpsAheadDoesNotEmptyTheLog", clockJump},
			)
		})
		inTurn(
			serverCase{"LostCommitReplyWritesOneRow", lostCommitReply},
			serverCase{"NoCallOutlivesItsContext", noCallOutlivesItsContext},
			serverCase{"SeqsRiseAfterClearAndACounterReset", counterReset},
			serverCase{"SeqsRiseAfterADumpAndRestore", dumpAndRestore},
			serverCase{"NoAppendRaisesAWarning", noWarnings},
		)
		lanes.Wait()
		// These cases need the server to themselves. The replica follows the server until the failover.
		inTurn(
			serverCase{"LargeMessagesAfterSmallOnesTravelOnce", largeAfterSmall},
			serverCase{"ManyLogsShareADefaultPostgreSQL", manyLogs},
			serverCase{"BatchesAreConsecutiveWhenTheCounterStepsByThree", counterSteps},
			serverCase{"PublishingFollowsAFailover", pair{replica}.failover},
			serverCase{"SeqsRiseAfterACrashInEveryAutoincLockMode", crashes},
			serverCase{"ListenersSurviveARestartButNotARestore", restartAndRestore},
		)
	})
}

func at(l testdb.Log, address string) testdb.Log {
	l.Address = address
	return l
}

func lostCommitReply(t *testing.T, s *testserver.Server, l testdb.Log) {
	network, db := newNetwork(t, s), l.DB(t)
	const id = "generated"
	m := at(l, s.At(network.Listen)).Manager(t, kfka.WithIDGenerator(func() string { return id }))
	m.Put(kfka.Message{ID: "first", Topic: "t"})
	gate := closeGate(t, l, id) // so that the replies are lost only once the append has reached the server
	published := make(chan []kfka.Message, 1)
	go func() {
		msgs, err := m.PublishAll(m.Ctx, []kfka.Message{{Topic: "t"}})
		if err != nil {
			t.Error(err)
		}
		published <- msgs
	}()
	gate.awaitAppend()
	network.loseReplies()
	gate.open()
	rows := func() int64 { return testdb.Number(t, db, "SELECT COUNT(*) FROM "+l.Table("messages")) }
	Eventually(t, "the append is committed", func() bool { return rows() == 2 })
	network.heal()
	WantSeqs(t, <-published, 2)
	Equal(t, "rows", rows(), 2)
}

// With no answer ever coming, each of these calls would otherwise wait for half a minute or for ever.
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

// restartAndRestore leaves the server stopped.
func restartAndRestore(t *testing.T, s *testserver.Server, l testdb.Log) {
	m := l.Manager(t)
	in := m.Listen(predicate.All())
	m.PutOn("t")
	s.Kill()
	backup := s.Clone()
	s.Restart()
	later := l.Manager(t).PutOn("t", "t")
	Eventually(t, "the listener has caught up", func() bool { return in.WaitCaughtUp(m.Ctx) == nil })
	WantSeqs(t, in.All(), 1, later[0].Seq, later[1].Seq)

	s.Kill()
	backup.Port = s.Port
	defer backup.Kill()

	// As long as it takes no writes, a server that is behind may only be lagging.
	readOnly := map[migrations.Dialect]string{migrations.MySQL: "--read-only", migrations.Postgres: "--default_transaction_read_only=on"}
	backup.Flags = append(slices.Clone(s.Flags), readOnly[l.Dialect])
	backup.Restart()
	for _, p := range []predicate.Predicate{predicate.All().After(later[1].Seq), predicate.All().LastSeenID("later")} {
		_, err := Collect(l.Manager(t).Read(m.Ctx, p))
		WantError(t, err, kfka.ErrUnavailable)
	}
	Check(t, in.Err())
	backup.Kill()
	backup.Flags = s.Flags
	backup.Restart()
	<-in.Done()
	WantError(t, in.Err(), kfka.ErrBeyondHead)
}

// transferThroughPooler uses each mode, and wants the server's connections to keep their settings.
func transferThroughPooler(t *testing.T, l testdb.Log) {
	db := l.DB(t)
	source := &transfer.TableSource{DB: l.Address, Query: "SELECT n FROM generate_series(1, 4100) n", Key: []string{"n"}, Readers: 2}
	for _, mode := range []transfer.Mode{transfer.Fastest, transfer.Values, transfer.Prepared} {
		sink := &transfer.TableSink{DB: l.Address, Table: "by_" + string(mode), Create: true, Mode: mode}
		task := transfer.Task{Source: source, Sinks: []transfer.Sink{sink}}
		_, runErr := task.Run(Context(t))
		_, verifyErr := task.Verify(Context(t))
		Check(t, errors.Join(runErr, verifyErr))
		Equal(t, "extra_float_digits", testdb.Number(t, db, "SELECT current_setting('extra_float_digits')"), 1)
	}
}

// pgBouncerConfig takes the server's port, and then PgBouncer's own port.
const pgBouncerConfig = `[databases]
postgres = host=127.0.0.1 port=%d user=kfka
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %d
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = 5
`

func TestPgBouncerInTransactionMode(t *testing.T) {
	program, err := exec.LookPath("pgbouncer")
	if err != nil {
		testdb.Missing(t, "install pgbouncer for this test")
	}
	s, port := testserver.Start(t, testserver.Postgres), testport.Reserve(t)
	config := filepath.Join(s.Dir, "pgbouncer.ini")
	Check(t, os.WriteFile(config, fmt.Appendf(nil, pgBouncerConfig, s.Port, port), 0o644))
	bouncer := s.Command(program, config)
	Check(t, bouncer.Start())
	t.Cleanup(func() {
		_ = bouncer.Process.Kill()
		_ = bouncer.Wait()
	})
	l := at(s.Log("pooled"), s.At(fmt.Sprint("127.0.0.1:", port)))
	Eventually(t, "PgBouncer listens", func() bool { return l.DB(t).PingContext(t.Context()) == nil })

	logs := 0
	storetest.RunQuick(t, func(t *testing.T) func() kfka.MessageStore {
		logs++
		own := testdb.Log{Dialect: l.Dialect, Address: l.Address, Name: fmt.Sprint("pooled", logs)}
		return func() kfka.MessageStore { return own.Open(t) }
	})
	transferThroughPooler(t, l)
	c := newCrew(t, s.Log("pooled"), l.Address)
	c.awaitProgress(clock())
	c.finish()
}
