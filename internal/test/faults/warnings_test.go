//go:build linux

package faults

import (
	"slices"
	"strings"
	"testing"

	"github.com/kfka-go/eventlog/internal/test/testdb"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/internal/test/testserver"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/store/contract"
)

const countWarnings = "SELECT SUM(sum_warnings) " +
	"FROM performance_schema.events_statements_summary_by_user_by_event_name WHERE user = 'watched'"

// noWarnings counts by the server's own statistics, for a user that nothing else has.
func noWarnings(t *testing.T, s *testserver.Server, l testdb.Log) {
	if s.Name != testserver.MySQL.Name {
		t.Skip("the syntax in question is deprecated by MySQL")
	}
	l.Open(t) // creates the tables
	Check(t, s.Exec("CREATE USER watched@localhost", "GRANT SELECT, INSERT, UPDATE, DELETE ON kfka.* TO watched@localhost"))
	admin := l.DB(t)
	warnings := func() int64 {
		return testdb.Number(t, admin, countWarnings)
	}
	l.Address = strings.Replace(l.Address, "root@", "watched@", 1)
	db := l.DB(t)
	for _, store := range []contract.Store{l.Open(t), l.Borrow(t, db)} {
		m := New(t, store)
		for range 5 { // shared, and after a while prepared
			m.PutOn("t", "t")
		}
		m.Put(slices.Repeat([]kfka.Message{{Topic: "t"}}, 4001)...) // exclusive, in two statements
		Check(t, commitTransaction(m.Ctx, m.Manager, db, []kfka.Message{{Topic: "t"}}))
		Check(t, m.Clear(m.Ctx))
		m.PutOn("t") // exclusive, since the last row is gone
	}
	Equal(t, "warnings", warnings(), 0)
	testdb.Exec(t, db, "SELECT @deprecated := 1")
	Eventually(t, "a deprecated statement is counted", func() bool { return warnings() > 0 })
}
