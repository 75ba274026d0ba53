//go:build linux

package faults

import (
	"fmt"
	"slices"
	"testing"

	"github.com/kfka-go/eventlog/internal/test/testdb"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/internal/test/testserver"
	"github.com/kfka-go/eventlog/migrations"
	"github.com/kfka-go/eventlog/predicate"
	"github.com/kfka-go/eventlog/store/contract"
)

// logEnd is a log that ends in a way that a counter could get wrong.
type logEnd struct {
	testdb.Log
	live []int64
	last int64
}

type logEnds []logEnd

// prepareEnds returns logs that have a hole and end with a failed append. One log is
// settled, one is not, and one has been cleared.
func prepareEnds(t *testing.T, l testdb.Log) (ends logEnds) {
	t.Helper()
	for _, state := range []string{"settled", "unsettled", "cleared"} {
		end := logEnd{Log: l}
		end.Name += state
		store := end.Open(t)
		first := commit(t, store, "a")
		WantError(t, failAppend(t.Context(), store, "twice"), contract.ErrDuplicateID)
		end.last = commit(t, store, "b")
		WantError(t, failAppend(t.Context(), store, "twice"), contract.ErrDuplicateID)
		end.live = []int64{first, end.last}
		switch state {
		case "settled":
			Check(t, store.Abilities().Settler.Settle(t.Context(), end.last))
		case "cleared":
			m := New(t, store)
			Check(t, m.Clear(m.Ctx))
			Check(t, m.Close(m.Ctx))
			end.live = nil
		}
		Check(t, store.Close())
		ends = append(ends, end)
	}
	return ends
}

// wantToGoOn stops the test unless each log, opened on s, gives out only new Seqs.
func (ends logEnds) wantToGoOn(t *testing.T, s *testserver.Server) {
	t.Helper()
	for _, end := range ends {
		store := s.Log(end.Name).Open(t)
		m := New(t, store)
		want := slices.Clone(end.live)
		last := end.last
		for range 3 { // the first append may mend the counter, and later appends rely on the counter
			seqs := Seqs(m.PutOn("t", "t"))
			if seqs[0] <= last {
				t.Fatalf("%s: a batch got the Seqs %v, after %d had been given", end.Name, seqs, last)
			}
			want = append(want, seqs...)
			last = seqs[1]
		}
		WantSeqs(t, m.History(predicate.All().FromStart()), want...)
		Equal(t, end.Name+": the count", m.Figures().Count, int64(len(want)))
		Check(t, m.Close(m.Ctx))
		Check(t, store.Close())
	}
}

func counterReset(t *testing.T, s *testserver.Server, l testdb.Log) {
	ends := prepareEnds(t, l)
	for _, end := range ends {
		reset := "ALTER TABLE " + end.Table("messages") + " AUTO_INCREMENT = 1"
		if l.Dialect == migrations.Postgres {
			reset = "SELECT setval('" + end.Table("messages_seq") + "', 1)"
		}
		Check(t, s.Exec(reset))
	}
	ends.wantToGoOn(t, s)
}

func dumpAndRestore(t *testing.T, s *testserver.Server, l testdb.Log) {
	for _, keepCounters := range []bool{true, false} {
		l.Name += "x"
		ends := prepareEnds(t, l)
		var tables []string
		for _, end := range ends {
			tables = append(tables, end.Table("head"), end.Table("messages"))
			if l.Dialect == migrations.MySQL {
				tables = append(tables, end.Table("lock"))
			}
		}
		s.DumpAndRestore(keepCounters, tables...)
		ends.wantToGoOn(t, s)
	}
}

// crashes restarts MySQL in each lock mode but its default, in which all other tests run.
func crashes(t *testing.T, s *testserver.Server, l testdb.Log) {
	modes := map[string][]int{testserver.MySQL.Name: {0, 1}, testserver.MariaDB.Name: {0, 2}}[s.Name]
	ends := prepareEnds(t, l)
	s.Kill()
	if modes == nil {
		s.Restart()
	}
	for i, mode := range modes {
		if i > 0 {
			s.Kill()
		}
		s.Flags = append(s.Flags, fmt.Sprint("--innodb-autoinc-lock-mode=", mode))
		s.Restart()
		wantConsecutiveBatches(t, s.Log(fmt.Sprint(l.Name, "mode", mode)), func() {})
	}
	ends.wantToGoOn(t, s)
}
