//go:build linux

package faults

import (
	"context"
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

// hangLimit is far above the 5 seconds after which a server ends a frozen writer's transaction.
const hangLimit = 30 * time.Second

func frozenWriter(t *testing.T, _ *testserver.Server, l testdb.Log) {
	stager := l.Manager(t, kfka.WithoutSequencing())
	stager.Put(kfka.Message{ID: fence, Topic: "t"})
	g := closeGate(t, l, held)
	Check(t, commitTransaction(stager.Ctx, stager.Manager, l.DB(t), []kfka.Message{{ID: held, Topic: "staged"}}))
	writer := sequencing.Start(t, l)
	g.awaitAppend()
	Check(t, writer.Signal(syscall.SIGSTOP))
	g.open()

	frozen := time.Now()
	reader := l.Manager(t)
	publishers := []Log{l.Manager(t), l.Manager(t)} // each asks for barriers of its own
	WantSeqs(t, publishers[0].PutOn("t"), 3)
	read := inBackground(func() error {
		return insist(reader.Ctx, func() error {
			_, err := Collect(reader.Read(reader.Ctx, predicate.All()))
			return err
		})
	})
	var waits []time.Duration
	for n := 0; len(read) == 0; n++ {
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
