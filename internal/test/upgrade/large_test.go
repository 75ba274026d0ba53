package upgrade

import (
	"flag"
	"testing"
	"time"

	"github.com/kfka-go/eventlog/internal/test/testdb"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
)

var largeRows = flag.Int("rows", 0, "time the migration of a log with this many 100-byte messages")

func TestLargeLogMigratesBesideAPublisher(t *testing.T) {
	if *largeRows == 0 {
		t.Skip("set -rows to run this")
	}
	ways := []struct {
		name    string
		migrate func(*testing.T, testdb.Log) error
	}{
		{"store", func(t *testing.T, l testdb.Log) error { return migrate(t.Context(), l) }},
		{"script", func(t *testing.T, l testdb.Log) error { return runScript(t, l, true) }},
	}
	for _, way := range ways {
		t.Run(way.name, func(t *testing.T) {
			testdb.Each(t, func(t *testing.T, l testdb.Log) {
				old := startOld(t, l)
				old.do("fill", *largeRows, "bulk")
				old.do("work", "publish")
				Eventually(t, "the old process publishes", func() bool { return len(ask[report](old, "report").Published) > 10 })

				start := time.Now()
				Check(t, way.migrate(t, l))
				took := time.Since(start)
				m := l.Manager(t)
				m.PutOn("new")
				resumed := time.Now()
				seen := ask[report](old, "report")
				pause := seen.LongestPause.Round(time.Millisecond)
				handover := resumed.Sub(seen.LastAck).Round(time.Millisecond)
				t.Logf("%d rows took %v", *largeRows, took.Round(time.Millisecond))
				t.Logf("the old publisher's longest pause was %v; from its last message to the first new one was %v", pause, handover)

				want := int64(*largeRows + len(seen.Published) + 1)
				Equal(t, "count", m.Figures().Count, want)
				Equal(t, "rows", rowsIn(t, l, "messages"), want)
			})
		})
	}
}
