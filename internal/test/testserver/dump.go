//go:build unix

package testserver

import (
	"bytes"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/kfka-go/eventlog/internal/test/testdb"
	"github.com/kfka-go/eventlog/migrations"
)

// DumpAndRestore replaces tables with what the server's own dump program makes of them.
// Without keepCounters it restores only the rows, into the emptied tables, as logical
// replication and many tools for moving data do.
func (s *Server) DumpAndRestore(keepCounters bool, tables ...string) {
	s.t.Helper()
	dump, restore := s.mysqlPrograms(keepCounters, tables)
	if s.Dialect == migrations.Postgres {
		dump, restore = s.postgresPrograms(keepCounters, tables)
	}
	script := s.runClient(dump, nil)
	if !keepCounters {
		script = slices.Concat(s.emptying(tables), withoutSetval(script))
	}
	s.runClient(restore, script)
}

func (s *Server) mysqlPrograms(withTables bool, tables []string) (dump, restore []string) {
	login := []string{"--no-defaults", "--host=127.0.0.1", fmt.Sprint("--port=", s.Port), "--user=root"}
	dump, restore = []string{"mysqldump"}, []string{"mysql"}
	if s.Name == MariaDB.Name {
		dump, restore = []string{"mariadb-dump"}, []string{"mariadb"}
	}
	dumpFlags := []string{"--single-transaction", "--hex-blob", fmt.Sprint("--no-create-info=", !withTables)}
	dump = slices.Concat(dump, login, dumpFlags, []string{"kfka"}, tables)
	return dump, slices.Concat(restore, login, []string{"kfka"})
}

func (s *Server) postgresPrograms(withTables bool, tables []string) (dump, restore []string) {
	dump = []string{"pg_dump", s.Address(), "--data-only"}
	if withTables {
		dump = []string{"pg_dump", s.Address(), "--clean"}
	}
	for _, table := range tables {
		dump = append(dump, "--table="+table)
	}
	return dump, []string{"psql", "--no-psqlrc", "--set=ON_ERROR_STOP=1", s.Address()}
}

// emptying returns a script that also resets the tables' counters.
func (s *Server) emptying(tables []string) (script []byte) {
	truncate := "TRUNCATE %s;\n"
	if s.Dialect == migrations.Postgres {
		truncate = "TRUNCATE %s RESTART IDENTITY;\n"
	}
	for _, table := range tables {
		script = fmt.Appendf(script, truncate, table)
	}
	return script
}

func withoutSetval(script []byte) []byte {
	return bytes.ReplaceAll(script, []byte("SELECT pg_catalog.setval"), []byte("-- setval"))
}

// runClient prefers the program that was installed beside the server.
func (s *Server) runClient(args []string, input []byte) []byte {
	s.t.Helper()
	program, err := exec.LookPath(filepath.Join(filepath.Dir(s.program), args[0]))
	if err != nil {
		program, err = exec.LookPath(args[0])
	}
	if err != nil {
		testdb.Missing(s.t, "install %s, the client of %s", args[0], s.Name)
	}
	var complaints bytes.Buffer
	cmd := s.Command(append([]string{program}, args[1:]...)...)
	cmd.Stdin = bytes.NewReader(input)
	cmd.Stderr = &complaints
	out, err := cmd.Output()
	if err != nil {
		s.t.Fatalf("%s: %v\n%s", args[0], err, &complaints)
	}
	return out
}
