// Package testproc runs parts of a test in real, separate processes, by starting
// the test binary again in a role.
package testproc

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"testing"

	"github.com/kfka-go/eventlog/internal/test/testlog"
)

const roleVariable, argsVariable = "KFKA_TEST_ROLE", "KFKA_TEST_ROLE_ARGS"

var roles = map[string]func(context.Context, []byte) error{}

// Role is a function that runs in a process of its own.
type Role[A any] struct{ name string }

// NewRole declares a role, in a package-level variable. Its context ends when
// the test stops it, or dies.
func NewRole[A any](name string, run func(ctx context.Context, args A) error) Role[A] {
	roles[name] = func(ctx context.Context, encoded []byte) error {
		var args A
		if err := json.Unmarshal(encoded, &args); err != nil {
			return err
		}
		return run(ctx, args)
	}
	return Role[A]{name}
}

// Serve plays this process's role and exits, if it has one. TestMain calls it first.
func Serve() {
	name := os.Getenv(roleVariable)
	if name == "" {
		return
	}
	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		cancel()
	}()
	if err := roles[name](ctx, []byte(os.Getenv(argsVariable))); err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", name, err)
		os.Exit(1)
	}
	os.Exit(0)
}

// Process is a running role.
type Process struct {
	*os.Process
	t     testing.TB
	cmd   *exec.Cmd
	stdin io.Closer
	// Out is the role's standard output.
	Out *bufio.Scanner
}

// Start runs the role. The process is killed with the test.
func (r Role[A]) Start(t testing.TB, args A) *Process {
	t.Helper()
	encoded, err := json.Marshal(args)
	testlog.Check(t, err)
	self, err := os.Executable()
	testlog.Check(t, err)
	cmd := exec.CommandContext(t.Context(), self)
	cmd.Env = append(os.Environ(), roleVariable+"="+r.name, argsVariable+"="+string(encoded), "GORACE=atexit_sleep_ms=0 halt_on_error=1")
	cmd.Stderr = os.Stderr
	stdin, err := cmd.StdinPipe()
	testlog.Check(t, err)
	stdout, err := cmd.StdoutPipe()
	testlog.Check(t, err)
	testlog.Check(t, cmd.Start())
	p := &Process{Process: cmd.Process, t: t, cmd: cmd, stdin: stdin, Out: bufio.NewScanner(stdout)}
	t.Cleanup(func() { _ = cmd.Wait() }) // the context has killed the process, unless the test has waited for it
	return p
}

// Line waits for the next line of output.
func (p *Process) Line() string {
	p.t.Helper()
	if !p.Out.Scan() {
		p.t.Fatalf("the process ended early: %v", p.cmd.Wait())
	}
	return p.Out.Text()
}

// Wait fails the test unless the role ends without an error.
func (p *Process) Wait() {
	p.t.Helper()
	testlog.Check(p.t, p.cmd.Wait())
}

// Stop ends the role's context, and waits.
func (p *Process) Stop() {
	p.t.Helper()
	testlog.Check(p.t, p.stdin.Close())
	p.Wait()
}

// Kill ends the process with SIGKILL, and fails the test if it had failed before.
func (p *Process) Kill() {
	p.t.Helper()
	_ = p.Process.Kill()
	if err := p.cmd.Wait(); p.cmd.ProcessState.ExitCode() > 0 {
		p.t.Fatal(err)
	}
}
