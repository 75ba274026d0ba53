//go:build linux

package faults

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/kfka-go/eventlog/internal/test/testdb"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/internal/test/testserver"
	"github.com/kfka-go/eventlog/migrations"
)

// counterSteps changes auto_increment_increment under running publishers, and then gives one session a step of its own.
func counterSteps(t *testing.T, s *testserver.Server, l testdb.Log) {
	if l.Dialect != migrations.MySQL {
		t.Skip("only MySQL and MariaDB have auto_increment_increment")
	}
	wantConsecutiveBatches(t, l, func() { Check(t, s.Exec("SET GLOBAL auto_increment_increment = 3")) })
	l.Name += "x"
	wantConsecutiveBatches(t, l, func() { Check(t, s.Exec("SET GLOBAL auto_increment_increment = 1")) })
	l.Name += "x"
	wantConsecutiveBatches(t, l, func() {}, l.With("auto_increment_increment=3"))
}

// wantConsecutiveBatches checks the history of Managers that publish at once, some of
// whose appends fail. Each address in others gets a further Manager on the same log.
func wantConsecutiveBatches(t *testing.T, l testdb.Log, halfway func(), others ...testdb.Log) {
	t.Helper()
	journal, err := openJournal(filepath.Join(t.TempDir(), "journal"))
	Check(t, err)
	defer journal.Close()
	reader := l.Manager(t)
	in := reader.Listen(kept)
	var workers errgroup.Group
	var reachedHalf sync.WaitGroup
	for w, way := range append([]testdb.Log{l, l, l}, others...) {
		m := New(t, recorded{way.Open(t), journal})
		reachedHalf.Add(1)
		workers.Go(func() error {
			err := publishSome(m, journal, fmt.Sprint(w, "a"))
			reachedHalf.Done()
			return cmp.Or(err, publishSome(m, journal, fmt.Sprint(w, "b")))
		})
	}
	reachedHalf.Wait()
	halfway()
	Check(t, workers.Wait())
	calls, err := os.ReadFile(journal.Name())
	Check(t, err)
	h := &history{listeners: [][]row{rowsOf(in.All())}}
	h.addCalls(calls)
	h.readLog(reader)
	Check(t, h.check())
}

func publishSome(m Log, journal io.Writer, name string) error {
	for n := range 15 {
		if err := publishBatch(m.Ctx, m.Manager, journal, fmt.Sprint(name, n), 1+rand.IntN(40)); err != nil {
			return err
		}
		if n%5 == 0 && failAppend(m.Ctx, m.Store(), name) == nil {
			return errors.New("an append with the same ID twice has succeeded")
		}
	}
	return nil
}
