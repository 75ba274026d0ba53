// Package upgrade tests the migration from format 1, against the last commit that wrote that format.
package upgrade

import (
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/kfka-go/eventlog/internal/test/testdb"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/internal/test/testproc"
)

const format1Commit = "6026cf8"

func TestMain(m *testing.M) {
	testproc.Serve()
	testdb.Main(m)
}

var built struct {
	once    sync.Once
	program string
}

// format1Program returns the path of testdata/format1, built with the code of format 1.
func format1Program(t *testing.T) string {
	t.Helper()
	if out, err := exec.CommandContext(t.Context(), "git", "cat-file", "-e", format1Commit).CombinedOutput(); err != nil {
		testdb.Missing(t, "this test builds commit %s, so it needs git and the history: %v %s", format1Commit, err, out)
	}
	built.once.Do(func() { built.program = build(t) })
	if built.program == "" {
		t.Fatal("the program of format 1 could not be built")
	}
	return built.program
}

// build keeps the program in the user's cache, where it outlives t.
func build(t *testing.T) string {
	source := t.TempDir()
	archive := filepath.Join(source, "format1.tar")
	run(t, "../../..", "git", "archive", "--output", archive, format1Commit)
	run(t, source, "tar", "-xf", archive)
	Check(t, os.CopyFS(filepath.Join(source, "cmd", "format1"), os.DirFS("testdata/format1")))
	cache, err := os.UserCacheDir()
	Check(t, err)
	program := filepath.Join(cache, "kfka-test", "format1.exe")
	run(t, source, "go", "build", "-buildvcs=false", "-o", program, "./cmd/format1")
	return program
}

func run(t *testing.T, dir, program string, args ...string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir = dir
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, out)
	}
}
