package upgrade

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/kfka-go/eventlog/internal/app/dburl"
	"github.com/kfka-go/eventlog/internal/test/testdb"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/internal/test/testproc"
	"github.com/kfka-go/eventlog/kfka"
)

// atEachStep runs test for step 1, 2 and so on, each on a log of its own, until it reports that there was no such step.
func atEachStep(t *testing.T, kind testdb.Log, test func(t *testing.T, l testdb.Log, step int) (reached bool)) {
	for step := 1; ; step++ {
		reached := false
		t.Run(fmt.Sprint(step), func(t *testing.T) { reached = test(t, another(t, kind), step) })
		if !reached {
			return
		}
	}
}

// nth returns a test for the nth statement that matches.
func nth(n int, matches func(statement string) bool) func(statement string) bool {
	return func(statement string) bool {
		if !matches(statement) {
			return false
		}
		n--
		return n == 0
	}
}

func isChange(statement string) bool { return !isRead(statement) }

func beginsWith(prefix string) func(string) bool {
	return func(statement string) bool { return strings.HasPrefix(statement, prefix) }
}

// interrupt ends a migration before the statement that isDue picks, if there is one.
func interrupt(t *testing.T, l testdb.Log, isDue func(statement string) bool) (reached bool) {
	t.Helper()
	ctx, cancel := context.WithCancel(Context(t))
	defer cancel()
	err := migrateInSteps(ctx, t, l, func(statement string) {
		if isDue(statement) {
			t.Logf("interrupted before %.200s", statement)
			reached = true
			cancel()
		}
	})
	if !reached {
		Check(t, err)
	}
	return reached
}

func TestMigrationCanBeInterruptedAtEveryStatement(t *testing.T) {
	testdb.Each(t, func(t *testing.T, kind testdb.Log) {
		atEachStep(t, kind, func(t *testing.T, l testdb.Log, step int) bool {
			old := startOld(t, l)
			old.do("fill", 20, "orders")
			old.do("keep", 15)
			before := ask[snapshot](old, "snapshot")
			reached := interrupt(t, l, nth(step, isChange))
			if old.try("put", "meanwhile", "orders").Error == "" {
				old.do("keep", 10)
				before = ask[snapshot](old, "snapshot")
			}
			Check(t, migrate(Context(t), l))
			wantMigrated(t, l, before)
			return reached
		})
	})
}

func TestProcessThatPausesAtAnyStatementDoesNoHarmLater(t *testing.T) {
	testdb.Each(t, func(t *testing.T, kind testdb.Log) {
		atEachStep(t, kind, func(t *testing.T, l testdb.Log, step int) (reached bool) {
			old := startOld(t, l)
			old.do("fill", 20, "orders")
			want := ask[snapshot](old, "snapshot")
			isDue := nth(step, isChange)
			Check(t, migrateInSteps(Context(t), t, l, func(statement string) {
				if !isDue(statement) {
					return
				}
				t.Logf("overtaken before %.200s", statement)
				reached = true
				m := l.Manager(t)
				m.PutOn("new")
				m.PutOn("new")
				want = snapshot{Messages: m.History(everything), Stats: m.Figures()}
				Equal(t, "messages", len(want.Messages), 22)
			}))
			wantMigrated(t, l, want)
			return reached
		})
	})
}

var starter = testproc.NewRole("starter", func(ctx context.Context, l testdb.Log) error {
	return dburl.WithManager(ctx, l.Address, []dburl.Option{dburl.WithLog(l.Name)}, func(m *kfka.Manager) error {
		_, err := m.Publish(ctx, kfka.Message{Topic: "started"})
		return err
	})
})

func TestProcessesMigrateAtOnce(t *testing.T) {
	const processes = 6
	testdb.Each(t, func(t *testing.T, l testdb.Log) {
		old := startOld(t, l)
		old.do("fill", 21_000, "bulk") // three chunks on MySQL
		old.do("work", "publish")
		var started []*testproc.Process
		for range processes {
			started = append(started, starter.Start(t, l))
		}
		for _, p := range started {
			p.Wait()
		}
		seen := ask[report](old, "report")

		m := l.Manager(t)
		published := m.History(orders)
		for id, seq := range seen.Published {
			Equal(t, fmt.Sprint("ID at ", seq), published[seq-21_001].ID, id)
		}
		want := int64(21_000 + len(published) + processes)
		Equal(t, "count", m.Figures().Count, want)
		Equal(t, "rows", testdb.Number(t, l.DB(t), "SELECT COUNT(*) FROM "+l.Table("messages")), want)
		wantNoWorkTables(t, l)
	})
}
