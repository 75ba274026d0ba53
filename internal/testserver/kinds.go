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
	elsewhere        string // a pattern for where it is if not on the PATH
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
	flags := []string{program, "--no-defaults", "--datadir=" + s.data()}
	if os.Geteuid() == 0 {
		flags = append(flags, "--user=root")
	}
	return append(flags, more...)
}

func mysqlRun(s *Server, more ...string) []string {
	setUp := filepath.Join(s.Dir, "init.sql")
	// If this fails, so does the start.
	_ = os.WriteFile(setUp, []byte("SET sql_log_bin = 0;\nCREATE DATABASE IF NOT EXISTS kfka;\n"), 0o600)
	return mysqlFlags(s, s.program, append(more, "--bind-address=127.0.0.1", fmt.Sprint("--port=", s.Port), "--socket="+filepath.Join(s.Dir, "socket"),
		"--init-file="+setUp, "--innodb-buffer-pool-size=256M")...)
}

// The kinds, each with full durability.
var (
	MySQL = Kind{
		Name: "MySQL", Dialect: migrations.MySQL, At: mysqlAt, binary: "mysqld", variable: "KFKA_TEST_MYSQLD",
		create: func(s *Server) []string { return mysqlFlags(s, s.program, "--initialize-insecure") },
		run:    func(s *Server) []string { return mysqlRun(s, "--mysqlx=OFF") },
	}
	MariaDB = Kind{
		Name: "MariaDB", Dialect: migrations.MySQL, At: mysqlAt, binary: "mariadbd", variable: "KFKA_TEST_MARIADBD", elsewhere: "/usr/sbin/mariadbd",
		create: func(s *Server) []string {
			return mysqlFlags(s, "mariadb-install-db", "--auth-root-authentication-method=normal", "--skip-test-db")
		},
		run: func(s *Server) []string { return mysqlRun(s) },
	}
)
