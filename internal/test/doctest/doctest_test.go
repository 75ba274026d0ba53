// Package doctest holds the manual to the code.
package doctest

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	. "github.com/kfka-go/eventlog/internal/test/testlog"
)

func TestReadmeProgramRuns(t *testing.T) {
	readme, err := os.ReadFile("../../../README.md")
	Check(t, err)
	program := regexp.MustCompile("(?s)```go\n(package main.*?)```").FindSubmatch(readme)
	if program == nil {
		t.Fatal("the README has no program")
	}
	dir := t.TempDir()
	source, binary := filepath.Join(dir, "main.go"), filepath.Join(dir, "readme.exe")
	Check(t, os.WriteFile(source, program[1], 0o600))
	if out, err := exec.CommandContext(t.Context(), "go", "build", "-o", binary, source).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	run := exec.CommandContext(t.Context(), binary)
	run.Dir = dir
	out, err := run.CombinedOutput()
	Check(t, err)
	Equal(t, "output", string(out), "1 hello\n")
}

func TestLinksLeadSomewhere(t *testing.T) {
	pages, err := filepath.Glob("../../../docs/*.md")
	Check(t, err)
	for _, page := range append(pages, "../../../README.md") {
		text, err := os.ReadFile(page)
		Check(t, err)
		prose := regexp.MustCompile("(?s)```.*?```|`.*?`").ReplaceAllString(string(text), "")
		for _, link := range regexp.MustCompile(`]\(([^):#]+)[)#]`).FindAllStringSubmatch(prose, -1) {
			if _, err := os.Stat(filepath.Join(filepath.Dir(page), link[1])); err != nil {
				t.Errorf("%s: %v", page, err)
			}
		}
	}
}

func TestAServiceOnMySQLLinksNothingElse(t *testing.T) {
	deps, err := exec.CommandContext(t.Context(), "go", "list", "-deps", "../../../kfka", "../../../consumer", "../../../store/mysql").Output()
	Check(t, err)
	Equal(t, "it links the driver", regexp.MustCompile(`go-sql-driver`).Match(deps), true)
	Equal(t, "what else it links", string(regexp.MustCompile(`modernc|jackc|docker|moby|testcontainers|opentelemetry|prometheus`).Find(deps)), "")
}
