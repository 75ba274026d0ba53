package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	. "github.com/kfka-go/eventlog/internal/test/testlog"
)

func dockerfile(t *testing.T) string {
	t.Helper()
	text, err := os.ReadFile("../../Dockerfile")
	Check(t, err)
	return string(text)
}

// buildAsInTheImage returns the path of the real program, without the race detector.
func buildAsInTheImage(t *testing.T) string {
	t.Helper()
	program := filepath.Join(t.TempDir(), "kfka.exe")
	linkerFlags := regexp.MustCompile(`-ldflags=\S+`).FindAllString(dockerfile(t), 1)
	build := exec.CommandContext(t.Context(), "go", append([]string{"build", "-buildvcs=false", "-o", program}, linkerFlags...)...)
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return program
}

func TestTheImageAsksWhereToStore(t *testing.T) {
	if strings.Contains(dockerfile(t), "\nVOLUME") {
		t.Error("the Dockerfile declares a volume, which Docker creates without a name")
	}
	program := buildAsInTheImage(t)
	for _, args := range []string{"serve --listen 127.0.0.1:0", "publish -t t hello"} {
		cmd := exec.CommandContext(Context(t), program, strings.Fields(args)...)
		cmd.Dir = t.TempDir()
		cmd.Env = []string{}
		out, _ := cmd.CombinedOutput() // the exit code tells
		if cmd.ProcessState.ExitCode() != 2 || !strings.Contains(string(out), "KFKA_DB") {
			t.Errorf("kfka %s: %v with %q, want exit status 2 and a request for KFKA_DB", args, cmd.ProcessState, out)
		}
	}
}
