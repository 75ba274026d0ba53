//go:build linux

package settings

import (
	"net/url"
	"strings"
	"testing"

	"github.com/kfka-go/eventlog/internal/app/dburl"
	"github.com/kfka-go/eventlog/internal/test/testdb"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/internal/test/testserver"
)

func TestSearchPathNeverLeadsToAnotherLogInSilence(t *testing.T) {
	s := testserver.New(t, testserver.Postgres)
	s.Restart()
	Check(t, s.Exec("CREATE USER ann", "GRANT ALL ON SCHEMA public TO ann", "CREATE SCHEMA tenant", `CREATE SCHEMA "Odd, ""one"""`))
	l := s.Log("shop").With("user=ann")
	along := func(path string) testdb.Log { return l.With("search_path=" + url.PathEscape(path)) }
	wantRefusal := func(l testdb.Log, words ...string) {
		t.Helper()
		store, err := dburl.Open(Context(t), l.Address, dburl.WithLog(l.Name))
		if err == nil {
			t.Errorf("%s was opened", l.Address)
			Check(t, store.Close())
			return
		}
		for _, word := range words {
			if !strings.Contains(err.Error(), word) {
				t.Errorf("%s: got %v, want an error with %s", l.Address, err, word)
			}
		}
	}
	WantSeqs(t, l.Manager(t).PutOn("t"), 1)

	wantRefusal(along("tenant,public"), `"tenant"`, "USAGE")
	wantRefusal(along("absent, TENANT, public"), `"tenant"`, "USAGE")
	wantRefusal(along(`"Odd, ""one""",public`), "Odd", "USAGE")
	WantSeqs(t, along("absent,public,tenant").Manager(t).PutOn("t"), 2)

	Check(t, s.Exec("CREATE SCHEMA AUTHORIZATION ann"))
	wantRefusal(l, "search_path=public", "search_path=ann")
	WantSeqs(t, along("public").Manager(t).PutOn("t"), 3)
	WantSeqs(t, s.Log("other").With("user=ann").Manager(t).PutOn("t"), 1)
	WantSeqs(t, along("ann,public").Manager(t).PutOn("t"), 1)
	WantSeqs(t, l.Manager(t).PutOn("t"), 2)
}
