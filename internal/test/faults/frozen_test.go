//go:build linux

package faults

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/kfka-go/eventlog/internal/test/testdb"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/internal/test/testproc"
	"github.com/kfka-go/eventlog/internal/test/testserver"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/migrations"
	"github.com/kfka-go/eventlog/predicate"
	"github.com/kfka-go/eventlog/store/mysql"
	"github.com/kfka-go/eventlog/store/postgres"
)

// sequencing moves what is staged, on a borrowed pool, whose sessions have none of the store's settings.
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
	if _, err := kfka.New(ctx, store, quiet); err != nil {
		return err
	}
	<-ctx.Done()
	return nil
})

// freeze returns once every thread of the process has stopped, which on a busy host takes a while.
func freeze(t *testing.T, p *testproc.Process) {
	t.Helper()
	Check(t, p.Signal(syscall.SIGSTOP))
	Eventually(t, "the process has stopped", func() bool {
		threads, err := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/status", p.Pid))
		Check(t, err)
		return !slices.ContainsFunc(threads, isRunning)
	})
}

func isRunning(statusFile string) bool {
	status, err := os.ReadFile(statusFile)
	return err == nil && !bytes.Contains(status, []byte("(stopped)"))
}

// hangLimit is far above the 5 seconds after which a server ends a frozen writer's transaction.
const hangLimit = 30 * time.Second

func frozenWriter(t *testing.T, _ *testserver.Server, l testdb.Log) {
	stager := l.Manager(t, kfka.WithoutSequencing())
	stager.Put(kfka.Message{ID: fence, Topic: "t"})
	g := closeGate(t, l, held)
	Check(t, commitTransaction(stager.Ctx, stager.Manager, l.DB(t), []kfka.Message{{ID: held, Topic: "staged"}}))
	writer := sequencing.Start(t, l)
	g.awaitAppend()
	freeze(t, writer)
	g.open()

	frozen := time.Now()
	Equal(t, "the Seq after the frozen writer's", commit(t, stager.Store(), "later"), 3)
	reader := l.Manager(t)
	publishers := []Log{l.Manager(t), l.Manager(t)} // each asks for barriers of its own
	read := inBackground(func() error {
		return insist(reader.Ctx, func() error {
			_, err := Collect(reader.Read(reader.Ctx, predicate.All()))
			return err
		})
	})
	var waits []time.Duration
	for n := 0; n == 0 || len(read) == 0; n++ {
		if time.Since(frozen) > hangLimit {
			t.Fatalf("the reader still waits after %v", hangLimit)
		}
		began := time.Now()
		publishers[n%len(publishers)].PutOn("t")
		waits = append(waits, time.Since(began).Round(time.Millisecond))
		time.Sleep(20 * time.Millisecond)
	}
	Check(t, <-read)
	slices.Sort(waits)
	t.Logf("the reader stalled for %v; %d publishes went through meanwhile, in a median of %v and at most %v",
		time.Since(frozen).Round(100*time.Millisecond), len(waits), waits[len(waits)/2], slices.Max(waits))

	Check(t, writer.Signal(syscall.SIGCONT))
	staged := reader.History(predicate.Topic("staged"))
	Equal(t, "copies of the frozen writer's message", len(staged), 1)
	if staged[0].Seq <= 3 {
		t.Errorf("the frozen writer's message has Seq %d, and its transaction should have been ended", staged[0].Seq)
	}
	Equal(t, "the count", reader.Figures().Count, int64(len(waits)+3))
	writer.Kill()
}
