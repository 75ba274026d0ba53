//go:build unix

package testserver

import (
	"fmt"
	"path/filepath"
	"sync"
	"testing"

	"github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/migrations"
)

// StartPair returns a running primary, and a read-only replica that follows it
// by the server's own asynchronous replication.
func StartPair(t testing.TB, kind Kind) (primary, replica *Server) {
	t.Helper()
	primary = New(t, kind)
	replica = primary.Clone()
	if kind.Dialect == migrations.Postgres {
		testlog.Check(t, replica.Command("touch", filepath.Join(replica.data(), "standby.signal")).Run())
		replica.Flags = []string{fmt.Sprint("--primary_conninfo=host=127.0.0.1 user=kfka port=", primary.Port)}
		primary.Restart()
		replica.Restart()
		return primary, replica
	}
	testlog.Check(t, replica.Command("rm", "-f", filepath.Join(replica.data(), "auto.cnf")).Run()) // the file has the primary's UUID
	primary.Flags = []string{"--server-id=1", "--log-bin=binlog"}
	replica.Flags = []string{"--server-id=2", "--read-only"}
	replica.launch()
	primary.Restart()
	replica.Restart()
	follow := "CHANGE REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1', SOURCE_PORT = %d, SOURCE_USER = 'root', GET_SOURCE_PUBLIC_KEY = 1"
	if kind.Name == MariaDB.Name {
		follow = "CHANGE MASTER TO MASTER_HOST = '127.0.0.1', MASTER_PORT = %d, MASTER_USER = 'root'"
	}
	testlog.Check(t, replica.Exec(fmt.Sprintf(follow, primary.Port), "START REPLICA"))
	return primary, replica
}

// Promote makes a replica take writes, and stop following.
func (s *Server) Promote() {
	s.t.Helper()
	if s.Dialect == migrations.Postgres {
		testlog.Check(s.t, s.Exec("SELECT pg_promote()"))
		return
	}
	testlog.Check(s.t, s.Exec("STOP REPLICA", "SET GLOBAL read_only = OFF"))
}

// EachAtOnce runs test for every kind at the same time, for tests that mostly wait.
// With t.Parallel, no more would run than there are cores.
func EachAtOnce(t *testing.T, test func(*testing.T, Kind)) {
	t.Helper()
	var tests sync.WaitGroup
	for _, kind := range kinds {
		tests.Go(func() {
			t.Run(kind.Name, func(t *testing.T) { test(t, kind) })
		})
	}
	tests.Wait()
}
