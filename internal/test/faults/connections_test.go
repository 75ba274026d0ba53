//go:build linux

package faults

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/kfka-go/eventlog/internal/test/testdb"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/internal/test/testserver"
	"github.com/kfka-go/eventlog/migrations"
	"github.com/kfka-go/eventlog/predicate"
)

func manyLogs(t *testing.T, s *testserver.Server, l testdb.Log) {
	if l.Dialect != migrations.Postgres {
		t.Skip("it is PostgreSQL that allows few connections")
	}
	const logs, idlePerLog = 34, 2 // one connection polls, and one waits for notifications
	db := oneSession(t, l)
	Equal(t, "max_connections", testdb.Number(t, db, "SELECT current_setting('max_connections')::int"), 100)
	connections := func() int64 {
		return testdb.Number(t, db, "SELECT COUNT(*) FROM pg_stat_activity WHERE application_name = 'many'")
	}
	var managers []Log
	for n := range logs {
		m := s.Log(fmt.Sprint(l.Name, "n", n)).With("application_name=many").Manager(t)
		in := m.Listen(predicate.All())
		m.PutOn("t")
		WantSeqs(t, in.Wait(1), 1)
		managers = append(managers, m)
	}
	t.Log("connections once all are open:", connections())

	var readers sync.WaitGroup // the readers fill one pool
	for range 12 {
		readers.Go(func() {
			for range 20 {
				_, _ = managers[0].Store().State(t.Context()) // the server may refuse one more connection
			}
		})
	}
	readers.Wait()
	busy := time.Now()
	Eventually(t, "idle connections are given back", func() bool { return connections() <= logs*idlePerLog })
	t.Log("given back after", time.Since(busy).Round(100*time.Millisecond))
}
