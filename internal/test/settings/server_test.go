//go:build linux

package settings

import (
	"database/sql"
	"fmt"
	"testing"

	"github.com/kfka-go/eventlog/internal/test/testdb"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/internal/test/testserver"
	"github.com/kfka-go/eventlog/migrations"
)

// server is a database server whose settings a test may change.
type server struct {
	*testserver.Server
	admin *sql.DB // one connection, made before any change
	logs  int
}

func eachServer(t *testing.T, test func(*testing.T, *server)) {
	testserver.Each(t, func(t *testing.T, running *testserver.Server) {
		s := &server{Server: running, admin: running.Log("").DB(t)}
		s.admin.SetMaxOpenConns(1)
		Check(t, s.admin.PingContext(t.Context()))
		if s.Dialect == migrations.MySQL { // these tests create hundreds of logs, and crash no server
			testdb.Exec(t, s.admin, "SET GLOBAL innodb_file_per_table = 0, innodb_flush_log_at_trx_commit = 0, sync_binlog = 0")
		}
		test(t, s)
	})
}

func (s *server) newLog() testdb.Log {
	s.logs++
	return s.Log(fmt.Sprint("log", s.logs))
}

func (s *server) apply(t *testing.T, settings []setting) {
	t.Helper()
	command := "SET GLOBAL "
	if s.Dialect == migrations.Postgres {
		command = "ALTER SYSTEM SET "
	}
	for _, one := range settings {
		testdb.Exec(t, s.admin, command+one.name+" = "+one.value)
	}
	if s.Dialect == migrations.Postgres {
		s.reload(t)
	}
}

func (s *server) reset(t *testing.T, settings []setting) {
	t.Helper()
	var defaults []setting
	for _, one := range settings {
		defaults = append(defaults, setting{one.name, "DEFAULT"})
	}
	s.apply(t, defaults)
}

// reload returns once PostgreSQL has told its sessions, which takes effect with their next statement.
func (s *server) reload(t *testing.T) {
	t.Helper()
	const loaded = "SELECT (EXTRACT(EPOCH FROM pg_conf_load_time()) * 1000000)::bigint"
	before := testdb.Number(t, s.admin, loaded)
	testdb.Exec(t, s.admin, "SELECT pg_reload_conf()")
	Eventually(t, "the settings are reloaded", func() bool { return testdb.Number(t, s.admin, loaded) > before })
}

const mysqlSessions = "FROM information_schema.processlist WHERE user = 'root' AND id > "

func (s *server) lastConnection(t *testing.T) int64 {
	t.Helper()
	if s.Dialect == migrations.Postgres {
		return 0
	}
	return testdb.Number(t, s.admin, "SELECT MAX(id) "+mysqlSessions+"0")
}

// reconnectSince ends MySQL's newer sessions, because only a new session takes up a changed setting.
func (s *server) reconnectSince(t *testing.T, connection int64) {
	t.Helper()
	if s.Dialect == migrations.Postgres {
		return
	}
	last := s.lastConnection(t)
	Eventually(t, "the connections are gone", func() bool {
		id := testdb.Number(t, s.admin, fmt.Sprint("SELECT COALESCE(MIN(id), 0) ", mysqlSessions, connection, " AND id <= ", last))
		if id > 0 {
			_, _ = s.admin.ExecContext(t.Context(), fmt.Sprint("KILL ", id)) // the session may have ended
		}
		return id == 0
	})
}
