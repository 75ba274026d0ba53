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
		if !strings.HasSuffix(out.String(), "was checked.\n") {
			t.Fatalf("the demo did not reach its end:\n%s", out.String())
		}
	}
	Equal(t, "messages in the other log", m.Figures().Count, 3)
}
