// Package doctest holds the manual to the code.
package doctest

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	. "github.com/kfka-go/eventlog/internal/test/testlog"
)

const root = "../../.."

// pages returns the paths of the README and of every page under docs.
func pages(t *testing.T) []string {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(root, "docs", "*.md"))
	Check(t, err)
	return append(paths, filepath.Join(root, "README.md"))
}

func readText(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	Check(t, err)
	return strings.ReplaceAll(string(text), "\r\n", "\n")
}

func TestAServiceOnMySQLLinksNothingElse(t *testing.T) {
	deps, err := exec.CommandContext(t.Context(), "go", "list", "-deps", module+"kfka", module+"consumer", module+"store/mysql").Output()
	Check(t, err)
	if !strings.Contains(string(deps), "go-sql-driver") {
		t.Errorf("the driver is not among the dependencies:\n%s", deps)
	}
	unwanted := regexp.MustCompile(`modernc|jackc|docker|moby|testcontainers|opentelemetry|prometheus`)
	Equal(t, "what else it links", string(unwanted.Find(deps)), "")
}
