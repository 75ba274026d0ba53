package upgrade

import (
	"testing"

	"github.com/kfka-go/eventlog/internal/test/testdb"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/predicate"
)

// startUsed returns a process whose log has a floor, a higher floor for one topic, and compressed messages.
func startUsed(t *testing.T, l testdb.Log, indexed ...string) *oldProcess {
	old := startOld(t, l, indexed...)
	old.do("fill", 30, "orders")
	old.do("fill", 10, "short")
	old.do("keep", 25)
	old.do("compress")
	old.do("expire", "short")
	old.do("fill", 5, "short")
	old.do("fill", 20, "orders")
	return old
}

func TestLogKeepsItsMessagesTotalsAndHorizon(t *testing.T) {
	testdb.Each(t, func(t *testing.T, l testdb.Log) {
		old := startUsed(t, l)
		old.do("stage", "twice", "orders")
		old.do("stage", "twice", "other")
		old.do("sequence")
		before := ask[snapshot](old, "snapshot")
		Equal(t, "rejected messages", len(before.Rejected), 1)
		Equal(t, "messages that have not expired", before.Stats.Count, 43)
		old.kill()

		m := l.Manager(t)
		wantSnapshot(t, m, before)
		for _, lost := range []predicate.Predicate{predicate.Topic("orders").After(5), predicate.Topic("short").After(35)} {
			_, err := Collect(m.Read(m.Ctx, lost))
			WantError(t, err, kfka.ErrHistoryLost)
		}
		Equal(t, "orders after the floor", len(m.History(predicate.Topic("orders").After(15))), 38)
		first := before.Messages[0]
		WantSeqs(t, m.Put(first), first.Seq)
		wantExactTotals(t, l, m)
	})
}

func TestStagedRowsEnterTheLogInOrder(t *testing.T) {
	testdb.Each(t, func(t *testing.T, l testdb.Log) {
		old := startOld(t, l)
		old.do("put", "published", "orders")
		old.do("stage", "first", "orders")
		old.do("stage", "second", "orders")
		Check(t, migrate(Context(t), l))
		old.do("stage-without-id", "late") // touches no column that has gone

		m := l.Manager(t)
		wantSame(t, "orders", ids(m.History(orders)), []string{"published", "first", "second"})
		WantSeqs(t, m.History(predicate.Topic("late").FromStart()), 4)
		wantExactTotals(t, l, m)
	})
}

func TestSeqsGoOnAboveTheOld(t *testing.T) {
	histories := map[string][]string{
		"empty":            {},
		"full":             {"fill 9 orders"},
		"cleared":          {"fill 9 orders", "clear"},
		"cleared and used": {"fill 9 orders", "clear", "fill 2 orders"},
		"newest evicted":   {"fill 9 orders", "fill 5 short", "expire short"},
	}
	for name, commands := range histories {
		t.Run(name, func(t *testing.T) {
			testdb.Each(t, func(t *testing.T, l testdb.Log) {
				old := startOld(t, l)
				for _, command := range commands {
					old.do(command)
				}
				before := ask[snapshot](old, "snapshot")
				Check(t, migrate(Context(t), l))
				wantMigrated(t, l, before)
			})
		})
	}
}
