//go:build unix

// Package testserver runs database servers of a test's own, on loopback, so that
// the test can kill them.
package testserver

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/kfka-go/eventlog/internal/app/dburl"
	"github.com/kfka-go/eventlog/internal/test/testdb"
	"github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/internal/test/testport"
	"github.com/kfka-go/eventlog/migrations"
)

// Server is one server with its data.
type Server struct {
	Kind
	Port int
	Dir  string
	// Flags are added at each start.
	Flags []string
	// NoSetUp leaves out the statements at each start, which a cluster's node refuses.
	NoSetUp bool

	t       testing.TB
	program string
	as      *syscall.Credential
	cmd     *exec.Cmd
	exited  chan struct{}
}

// Start returns a running server, which is killed with the test.
func Start(t testing.TB, kind Kind) *Server {
	t.Helper()
	s := New(t, kind)
	s.Restart()
	return s
}

// Each runs test once for each kind, on a running server.
func Each(t *testing.T, test func(*testing.T, *Server)) {
	t.Helper()
	for _, kind := range kinds {
		t.Run(kind.Name, func(t *testing.T) { test(t, Start(t, kind)) })
	}
}

// New returns a server that has its data, but is not running.
func New(t testing.TB, kind Kind) *Server {
	t.Helper()
	s := empty(t, kind)
	if out, err := s.Command(kind.create(s)...).CombinedOutput(); err != nil {
		t.Fatalf("create the data: %v\n%s", err, out)
	}
	return s
}

// Clone returns a server with a copy of the data of s, which must not be running.
func (s *Server) Clone() *Server {
	s.t.Helper()
	clone := empty(s.t, s.Kind)
	if out, err := s.Command("cp", "-a", s.data(), clone.data()).CombinedOutput(); err != nil {
		s.t.Fatalf("copy the data: %v\n%s", err, out)
	}
	return clone
}

func empty(t testing.TB, kind Kind) *Server {
	t.Helper()
	s := &Server{Kind: kind, t: t, Port: testport.Reserve(t), program: kind.find()}
	if s.program == "" {
		testdb.Missing(t, "this test kills a server of its own: install %s, or set %s to its %s", kind.Name, kind.variable, kind.binary)
	}
	var err error
	s.Dir, err = os.MkdirTemp("", "kfka") // t.TempDir is closed to other users, and too long for a socket
	testlog.Check(t, err)
	t.Cleanup(func() {
		s.Kill()
		testlog.Check(t, os.RemoveAll(s.Dir))
	})
	if kind.refusesRoot && os.Geteuid() == 0 {
		nobody, err := user.Lookup("nobody")
		testlog.Check(t, err)
		id, err := strconv.Atoi(nobody.Uid)
		testlog.Check(t, err)
		testlog.Check(t, os.Chown(s.Dir, id, id))
		s.as = &syscall.Credential{Uid: uint32(id), Gid: uint32(id)}
	}
	return s
}

// Command returns a command that runs as the server's user.
func (s *Server) Command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(context.Background(), args[0], args[1:]...)
	cmd.Dir = s.Dir
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: s.as, Setpgid: true}
	return cmd
}

func (s *Server) data() string { return filepath.Join(s.Dir, "data") }

// Address returns the address of the database, as its administrator.
func (s *Server) Address() string { return s.At(fmt.Sprint("127.0.0.1:", s.Port)) }

// Log returns the place of a log on the server.
func (s *Server) Log(name string) testdb.Log {
	return testdb.Log{Dialect: s.Dialect, Address: s.Address(), Name: name}
}

// Restart starts a server that is not running, and waits until it answers.
func (s *Server) Restart() {
	s.t.Helper()
	testlog.Eventually(s.t, s.Name+" answers", func() bool {
		select {
		case <-s.exited: // as when the port or the data of the previous server were not free yet
			out, _ := os.ReadFile(filepath.Join(s.Dir, "log"))
			s.t.Logf("%s has exited: %s", s.Name, out[max(0, len(out)-600):])
			s.Kill()
			time.Sleep(time.Second)
		default:
		}
		if s.cmd == nil {
			s.launch()
		}
		time.Sleep(20 * time.Millisecond)
		return s.Exec("SELECT 1") == nil
	})
}

func (s *Server) launch() {
	log, err := os.Create(filepath.Join(s.Dir, "log"))
	testlog.Check(s.t, err)
	defer log.Close()
	cmd := s.Command(append(s.run(s), s.Flags...)...)
	exited := make(chan struct{})
	cmd.Stdout, cmd.Stderr = log, log
	testlog.Check(s.t, cmd.Start())
	s.cmd, s.exited = cmd, exited
	go func() {
		defer close(exited)
		_ = cmd.Wait() // the server ends by being killed
	}()
}

// Kill ends the server with SIGKILL, if it is running.
func (s *Server) Kill() {
	if s.cmd == nil {
		return
	}
	// PostgreSQL's workers each have a process group of their own.
	children, _ := os.ReadFile(fmt.Sprintf("/proc/%[1]d/task/%[1]d/children", s.cmd.Process.Pid))
	_ = syscall.Kill(-s.cmd.Process.Pid, syscall.SIGKILL) // the server may have ended
	<-s.exited
	s.cmd, s.exited = nil, nil
	for child := range strings.FieldsSeq(string(children)) {
		if pid, err := strconv.Atoi(child); err == nil {
			_ = syscall.Kill(pid, syscall.SIGKILL) // the worker may have ended
		}
	}
}

// Stop ends a MySQL or MariaDB server in good order, so that its data needs no recovery.
func (s *Server) Stop() {
	s.t.Helper()
	testlog.Check(s.t, s.cmd.Process.Signal(syscall.SIGTERM))
	<-s.exited
	s.Kill()
}

// Exec runs statements on a connection of their own.
func (s *Server) Exec(statements ...string) error {
	db, _, err := dburl.OpenDB(s.Address())
	if err != nil {
		return err
	}
	defer db.Close()
	db.SetMaxOpenConns(1)
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	for _, statement := range statements {
		if _, err := db.ExecContext(ctx, statement); err != nil {
			return fmt.Errorf("%s: %w", statement, err)
		}
	}
	return nil
}

// AsUser is At for a user without the administrator's exemptions from limits.
func (s *Server) AsUser(hosts string) string { return strings.Replace(s.At(hosts), "root@", "app@", 1) }

// SetReadOnly makes the server refuse writes, or take them again.
func (s *Server) SetReadOnly(on bool) {
	s.t.Helper()
	statements := []string{fmt.Sprint("SET GLOBAL read_only = ", on)}
	if s.Dialect == migrations.Postgres {
		statements = []string{fmt.Sprint("ALTER SYSTEM SET default_transaction_read_only = ", on), "SELECT pg_reload_conf(), pg_sleep(0.1)"}
	}
	testlog.Eventually(s.t, "read-only is switched", func() bool { return s.Exec(statements...) == nil })
}
