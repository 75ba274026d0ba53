package doctest

import (
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	. "github.com/kfka-go/eventlog/internal/test/testlog"
)

const module = "github.com/kfka-go/eventlog/"

// layers are the rows of the table in docs/architecture.md, from the bottom.
var layers = []string{
	`^internal/base/`,
	`^(predicate|evict|migrations)$`,
	`^store/contract$`,
	`^internal/core/`,
	`^store/(internal/sqlstore|ledger|memory|mysql|postgres|sqlite)$`,
	`^kfka$`,
	`^internal/app/`,
	`^(consumer|consumer/internal/board|internal/partitioning|internal/doctor|` +
		`producer|transfer|transfer/internal/.*|kfkahttp|kfkaotel|kfkatest)$`,
	`^(cmd|examples)/`,
	`^(internal/test/|store/storetest$)`,
}

func layerOf(t *testing.T, path string) int {
	t.Helper()
	layer := slices.IndexFunc(layers, func(pattern string) bool { return regexp.MustCompile(pattern).MatchString(path) })
	if layer < 0 {
		t.Fatalf("%s is in no layer", path)
	}
	return layer
}

func TestImportsRunOneWay(t *testing.T) {
	out, err := exec.CommandContext(t.Context(), "go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, module+"...").Output()
	Check(t, err)
	for line := range strings.Lines(string(out)) {
		paths := strings.Fields(line)
		importer := strings.TrimPrefix(paths[0], module)
		for _, path := range paths[1:] {
			imported, ours := strings.CutPrefix(path, module)
			if !ours {
				continue
			}
			if layerOf(t, imported) > layerOf(t, importer) || importer == "store/contract" && imported != "predicate" {
				t.Errorf("%s imports %s", importer, imported)
			}
		}
	}
}
