package main

import (
	"os"
	"strings"
	"testing"

	"github.com/kfka-go/eventlog/internal/test/testdb"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/kfka"
)

func TestMain(m *testing.M) { testdb.Main(m) }

// shell runs the command on one log.
type shell struct {
	t   *testing.T
	log testdb.Log
	in  string
}

func (s shell) with(input string) shell { return shell{s.t, s.log, input} }

func (s shell) args(line string) []string {
	return append(strings.Fields(line), "--db", s.log.Address, "--log", s.log.Name)
}

// run wants an exit code, and a text somewhere in the output.
func (s shell) run(line string, code int, text string) string {
	s.t.Helper()
	var out, info strings.Builder
	got := run(Context(s.t), s.args(line), strings.NewReader(s.in), &out, &info)
	if all := strings.Join(strings.Fields(out.String()+info.String()), " "); got != code || !strings.Contains(all, text) {
		s.t.Fatalf("kfka %s: exit %d with %q, want %d with %q", line, got, all, code, text)
	}
	return out.String()
}

func TestMainJob(t *testing.T) {
	testdb.Each(t, func(t *testing.T, l testdb.Log) {
		sh := shell{t: t, log: l}
		sh.run("publish -t chat -p user=1 hello again", 0, "published 2")
		sh.with(`{"payload":"a,b"}`+"\n"+`{"topic":"bin","payload_base64":"/wA="}`).run("publish -t news --compress zstd", 0, "published 2")
		sh.run("read --property user=1 --rewind 1", 0, "chat user=1 again")
		sh.run("tail --topic news --since 3d --limit 1", 0, "news a,b")
		sh.run("stats --json", 0, `{"count":4,`)
		sh.run("doctor --json", 0, `"check":"schema version","value":"2","ok":true`)

		copied, all := shell{t: t, log: testdb.SQLite(t)}, sh.run("read --json", 0, "")
		for range 2 {
			copied.with(all).run("publish", 0, "published 4")
		}
		Equal(t, "the copy", copied.run("read --json", 0, ""), all)

		sh.run("evict --max-age 3d --max-count 3", 0, "evicted 1")
		sh.run("read --after 0", 3, "history lost")
		sh.with("n\n").run("clear", 1, "nothing was deleted")
		sh.with("Yes\r\n").run("clear", 0, "cleared 3")
	})
}

func TestReadingCreatesNothing(t *testing.T) {
	testdb.Each(t, func(t *testing.T, l testdb.Log) {
		sh := shell{t: t, log: l}
		sh.run("migrate --print --index user", 0, "CREATE TABLE IF NOT EXISTS "+l.Table("messages"))
		for _, line := range []string{"read", "tail", "stats", "consumers", "evict --max-count 1", "clear -y", "read"} {
			sh.run(line, 3, "no such log")
		}
		if _, err := os.Stat(l.Address); err == nil {
			t.Fatal("the file was created")
		}
		sh.run("migrate", 0, "version 2")
		sh.run("stats", 0, "messages 0")
	})
}

func TestMistakesAreNamed(t *testing.T) {
	sh := shell{t: t, log: testdb.SQLite(t)}
	sh.run("publish hello", 2, "needs --topic")
	sh.run("read --topik a", 2, "--topic")
	sh.run("read --rewind 1 --after 1", 2, "together")
	sh.run("evict --max-age 3", 2, "not a duration")
	sh.run("serve --listen :0", 2, "needs a JWT key")
	badThirdLine := sh.with("{\"topic\":\"t\"}\n\n{\"topic\":\"\"}\n{\"topic\":\"t\"}")
	badThirdLine.run("publish", 2, "line 3: kfka: publish: invalid message: topic is empty (messages published before it: 1)")
	sh.with("{\"topic\":\"t\"}\n{").run("publish", 2, "line 2: the JSON ends too early")
	sh.run("evict", 2, "say what to keep")
	sh.run("publish -t t --id x one", 0, "published 3")
	sh.run("publish -t t --id x two", 5, "another payload")
}

func TestTerminalEscapesAreSpelledOut(t *testing.T) {
	sh := shell{t: t, log: testdb.SQLite(t)}
	const hostile = "\x1b[2J\u009b\u202e\r\n"
	sh.log.Manager(t).Put(kfka.Message{Topic: "\u202e", Properties: map[string]string{"k": hostile}, Payload: []byte(hostile + "\x9b")})
	sh.run("read", 0, `\u202e k=\x1b[2J\u009b\u202e\r\n \x1b[2J\u009b\u202e\r\n\x9b`)
}
