//go:build linux

package faults

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/kfka-go/eventlog/consumer"
	"github.com/kfka-go/eventlog/internal/test/testdb"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/internal/test/testproc"
	"github.com/kfka-go/eventlog/kfka"
)

// member is one of the crew, through all its restarts.
type member struct {
	kind    string
	role    testproc.Role[roleArgs]
	args    roleArgs
	process *testproc.Process
}

// crew is the processes that work on a log while things break.
type crew struct {
	t       *testing.T
	direct  testdb.Log
	members []*member
	starts  int
}

const publishers = 3 // the first members

// newCrew gives the members the addresses in turn.
func newCrew(t *testing.T, direct testdb.Log, addresses ...string) *crew {
	c, dir := &crew{t: t, direct: direct}, t.TempDir()
	// The noise needs its own floor before any expires. Clusters want a key on every table.
	m := direct.Manager(t, kfka.WithRetention(noisePolicy))
	m.Sweep()
	Check(t, m.Close(m.Ctx))
	testdb.Exec(t, direct.DB(t), "CREATE TABLE "+projection+" (seq BIGINT NOT NULL, n "+map[string]string{
		"mysql": "BIGINT AUTO_INCREMENT", "postgres": "BIGSERIAL", "sqlite": "INTEGER",
	}[string(direct.Dialect)]+" PRIMARY KEY)")

	pace := roleArgs{MaxBatch: 20, Pause: 40 * time.Millisecond}
	if *messageCount > 100_000 {
		pace = roleArgs{MaxBatch: 500, Pause: 300 * time.Millisecond}
	}
	pace.MixSwitch = filepath.Join(dir, "mix")
	roles := map[string]testproc.Role[roleArgs]{"publisher": publisher, "listener": listener, "projector": projector, "evictor": evictor}
	for i, kind := range []string{"publisher", "publisher", "publisher", "listener", "listener", "projector", "projector", "evictor", "evictor"} {
		args := pace
		args.Log, args.Journal = direct, filepath.Join(dir, fmt.Sprint(kind, i))
		args.Log.Address = addresses[i%len(addresses)]
		Check(t, os.WriteFile(args.Journal, nil, 0o600))
		c.members = append(c.members, &member{kind: kind, role: roles[kind], args: args})
		c.start(c.members[i])
	}
	return c
}

func (c *crew) journal(m *member) []byte {
	journal, err := os.ReadFile(m.args.Journal)
	Check(c.t, err)
	return wholeLines(journal)
}

// lastLine returns the end of a journal, and its length in whole lines.
func (c *crew) lastLine(m *member) (row, int64) {
	journal := c.journal(m)
	rows := append([]row{{}}, parseRows(journal[max(0, len(journal)-200):])...)
	return rows[len(rows)-1], int64(len(journal))
}

func (c *crew) start(m *member) {
	last, length := c.lastLine(m)
	Check(c.t, os.Truncate(m.args.Journal, length))
	c.starts++
	m.args.Name, m.args.After = fmt.Sprint("p", c.starts), last.seq
	m.process = m.role.Start(c.t, m.args)
}

func (c *crew) calls() *history {
	h := &history{}
	for _, m := range c.members {
		if m.kind == "publisher" || m.kind == "evictor" {
			h.addCalls(c.journal(m))
		}
	}
	return h
}

// awaitProgress waits until every publisher has had a call answered that began after a time.
func (c *crew) awaitProgress(since int64) {
	for _, m := range c.members[:publishers] {
		Eventually(c.t, m.args.Name+" publishes again", func() bool {
			journal := c.journal(m)
			recent := journal[max(0, len(journal)-2000):]
			return answeredSince(recent, since)
		})
	}
}

// mixPayloads makes the publishers send large payloads among the tiny ones.
func (c *crew) mixPayloads(meanwhile func()) {
	file := c.members[0].args.MixSwitch
	Check(c.t, os.WriteFile(file, nil, 0o600))
	c.awaitProgress(clock())
	meanwhile()
	Check(c.t, os.Remove(file))
}

// finish lets the readers catch up, checks everything, and returns the number of acknowledged messages.
func (c *crew) finish() int {
	t := c.t
	for _, m := range c.members {
		if m.kind == "publisher" || m.kind == "evictor" {
			m.process.Kill()
		}
	}
	// The server may still be working on a dead publisher's statement. One more append queues behind that.
	m, closing := c.direct.Manager(t), &bytes.Buffer{}
	time.Sleep(time.Second)
	Check(t, publishBatch(m.Ctx, m.Manager, closing, "last", 1))
	h := c.calls()
	h.addCalls(closing.Bytes())
	h.readLog(m)
	last := h.log[len(h.log)-1]
	Check(t, consumer.WaitFor(m.Ctx, m.Manager, projection, last.seq))
	for _, reader := range c.members {
		if reader.kind == "listener" {
			Eventually(t, "a listener has caught up", func() bool { got, _ := c.lastLine(reader); return got.seq >= last.seq })
			h.listeners = append(h.listeners, parseRows(c.journal(reader)))
		}
		reader.process.Kill()
	}
	Check(t, h.check())
	db := c.direct.DB(t)
	Equal(t, "rows in the projection", testdb.Number(t, db, "SELECT COUNT(*) FROM "+projection), int64(len(h.log)))
	Equal(t, "different rows in the projection", testdb.Number(t, db, "SELECT COUNT(DISTINCT seq) FROM "+projection), int64(len(h.log)))
	Equal(t, "rows in the projection that are no kept message", testdb.Number(t, db,
		"SELECT COUNT(*) FROM "+projection+" s LEFT JOIN "+c.direct.Table("messages")+" m ON m.seq = s.seq AND m.topic = 'kept' WHERE m.seq IS NULL"), 0)
	_, messages := h.acknowledged()
	return messages
}

func answeredSince(journal []byte, since int64) bool {
	begun := map[string]bool{}
	for line := range strings.Lines(string(journal)) {
		if f := strings.Fields(line); len(f) == 4 && f[0] == "call" {
			begun[f[1]] = number(f[3]) > since
		} else if len(f) == 4 && f[0] == "ack" && begun[f[1]] {
			return true
		}
	}
	return false
}
