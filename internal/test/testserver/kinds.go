//go:build unix

package testserver

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/kfka-go/eventlog/migrations"
)

// Kind is a make of server.
type Kind struct {
	Name    string
	Dialect migrations.Dialect
	// At returns the address of the database behind one or more hosts.
	At func(hosts string) string

	binary, variable string
	elsewhere        string // a pattern for where the binary is if not on the PATH
	refusesRoot      bool
	create, run      func(*Server) []string
}

func (k Kind) find() string {
	installed, _ := filepath.Glob(k.elsewhere)
	for _, name := range append([]string{os.Getenv(k.variable), k.binary}, installed...) {
		path, err := exec.LookPath(name)
		// MariaDB installs a link under MySQL's name.
		if target, _ := filepath.EvalSymlinks(path); err == nil && strings.HasPrefix(filepath.Base(target), k.binary) {
			return target
		}
	}
	return ""
}

func mysqlAt(hosts string) string { return "root@tcp(" + hosts + ")/kfka" }

func mysqlFlags(s *Server, program string, more ...string) []string {
	// A MariaDB that starts deletes the temporary tables in its tmpdir, so no two servers may share one.
	flags := []string{program, "--no-defaults", "--datadir=" + s.data(), "--tmpdir=" + s.Dir}
	if os.Geteuid() == 0 && s.as == nil {
		flags = append(flags, "--user=root")
	}
	return append(flags, more...)
}

// mysqlSetUp gives the user only the privileges that the manual asks for.
const mysqlSetUp = `SET sql_log_bin = 0;
CREATE DATABASE IF NOT EXISTS kfka;
CREATE USER IF NOT EXISTS app@localhost;
GRANT SELECT, INSERT, UPDATE, DELETE ON kfka.* TO app@localhost;
`

func mysqlRun(s *Server, more ...string) []string {
	if !s.NoSetUp {
		setUp := filepath.Join(s.Dir, "init.sql")
		_ = os.WriteFile(setUp, []byte(mysqlSetUp), 0o644) // if this write fails, so does the start
		more = append(more, "--init-file="+setUp)
	}
	more = append(more,
		"--bind-address=127.0.0.1",
		fmt.Sprint("--port=", s.Port),
		"--socket="+filepath.Join(s.Dir, "socket"),
		"--innodb-buffer-pool-size=256M",
	)
	return mysqlFlags(s, s.program, more...)
}

var kinds = []Kind{MySQL, MariaDB, Postgres}

// The kinds, each with full durability.
var (
	MySQL = Kind{
		Name: "MySQL", Dialect: migrations.MySQL, At: mysqlAt, binary: "mysqld", variable: "KFKA_TEST_MYSQLD",
		create: func(s *Server) []string { return mysqlFlags(s, s.program, "--initialize-insecure") },
		run:    func(s *Server) []string { return mysqlRun(s, "--mysqlx=OFF", "--innodb-log-writer-threads=OFF") },
	}
	MariaDB = Kind{
		Name: "MariaDB", Dialect: migrations.MySQL, At: mysqlAt, binary: "mariadbd", variable: "KFKA_TEST_MARIADBD",
		elsewhere:   "/usr/sbin/mariadbd",
		refusesRoot: true, // in Galera's copying of data between nodes
		create: func(s *Server) []string {
			return mysqlFlags(s, "mariadb-install-db", "--auth-root-authentication-method=normal", "--skip-test-db")
		},
		run: func(s *Server) []string { return mysqlRun(s) },
	}
	Postgres = Kind{
		Name: "PostgreSQL", Dialect: migrations.Postgres, binary: "postgres", variable: "KFKA_TEST_POSTGRES_SERVER",
		elsewhere: "/usr/lib/postgresql/*/bin/postgres", refusesRoot: true,
		At: func(hosts string) string { return "postgres://kfka@" + hosts + "/postgres?sslmode=disable" },
		create: func(s *Server) []string {
			initdb := filepath.Join(filepath.Dir(s.program), "initdb")
			return []string{initdb, "-D", s.data(), "-U", "kfka", "-E", "UTF8", "--no-locale", "--no-sync"}
		},
		run: func(s *Server) []string {
			return []string{s.program, "-D", s.data(), "-h", "127.0.0.1", "-p", fmt.Sprint(s.Port), "-k", s.Dir}
		},
	}
)
