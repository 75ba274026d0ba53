package main

import (
	"strings"
	"testing"

	"github.com/kfka-go/eventlog/internal/test/testdb"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
)

func TestMain(m *testing.M) { testdb.Main(m) }

func TestDemoRunsAgainAndLeavesOtherLogsAlone(t *testing.T) {
	l := testdb.SQLite(t)
	m := l.Manager(t)
	m.PutOn("a", "b", "c")
	for _, address := range []string{"", l.Address, l.Address} {
		var out strings.Builder
		Check(t, run(Context(t), flags{DB: address}, &out))
		Equal(t, "it reached the end", strings.HasSuffix(out.String(), "was checked.\n"), true)
	}
	Equal(t, "messages in the other log", m.Figures().Count, 3)
}
