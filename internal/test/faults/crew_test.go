//go:build linux

package faults

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kfka-go/eventlog/consumer"
	"github.com/kfka-go/eventlog/internal/test/testdb"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/internal/test/testproc"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/migrations"
	"github.com/kfka-go/eventlog/predicate"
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
	// own is the journal of what the test itself publishes.
	own     *os.File
	crashes int // of the database
	gates   int
}

// sequencePrefetch is how far ahead PostgreSQL logs a sequence, and so what it may skip after a crash.
const sequencePrefetch = 32

const publishers = 3 // the first members

// newCrew gives the members the addresses in turn.
func newCrew(t *testing.T, direct testdb.Log, addresses ...string) *crew {
	c, dir := &crew{t: t, direct: direct}, t.TempDir()
	var err error
	c.own, err = openJournal(filepath.Join(dir, "own"))
	Check(t, err)
	t.Cleanup(func() { Check(t, c.own.Close()) })
	// The noise needs its own floor before any of its messages expires. Clusters want a key on every table.
	m := New(t, recorded{direct.Open(t), c.own}, kfka.WithRetention(noisePolicy))
	m.Sweep()
	Check(t, publishBatch(m.Ctx, m.Manager, c.own, fence, 1))
	Check(t, m.Close(m.Ctx))
	serial := map[migrations.Dialect]string{
		migrations.MySQL: "BIGINT AUTO_INCREMENT", migrations.Postgres: "BIGSERIAL", migrations.SQLite: "INTEGER",
	}[direct.Dialect]
	testdb.Exec(t, direct.DB(t), "CREATE TABLE "+projection+" (seq BIGINT NOT NULL, n "+serial+" PRIMARY KEY)")

	Check(t, shopOf(direct).Manager(t, kfka.WithRetention(shopPolicy)).Close(m.Ctx))

	pace := roleArgs{MaxBatch: 20, Pause: 40 * time.Millisecond}
	if *messageCount > 100_000 {
		pace = roleArgs{MaxBatch: 500, Pause: 300 * time.Millisecond}
	}
	pace.MixSwitch = filepath.Join(dir, "mix")
	c.members = []*member{
		{kind: "publisher", role: publisher}, {kind: "publisher", role: publisher}, {kind: "publisher", role: publisher},
		{kind: "listener", role: listener}, {kind: "listener", role: readOnlyListener}, {kind: "listener", role: replayer},
		{kind: "projector", role: projector}, {kind: "projector", role: projector},
		{kind: "evictor", role: evictor}, {kind: "evictor", role: evictor},
		{kind: "shopkeeper", role: shopkeeper}, {kind: "shopkeeper", role: shopkeeper},
	}
	for i, m := range c.members {
		m.args = pace
		m.args.Log = at(direct, addresses[i%len(addresses)])
		if m.kind == "shopkeeper" {
			m.args.Log = shopOf(m.args.Log)
		}
		m.args.Journal = filepath.Join(dir, fmt.Sprint(m.kind, i))
		m.args.Appends = m.args.Journal + "-appends"
		m.args.InTransactions = i == 0
		Check(t, os.WriteFile(m.args.Journal, nil, 0o600))
		Check(t, os.WriteFile(m.args.Appends, nil, 0o600))
		c.start(m)
	}
	return c
}

func (c *crew) journal(m *member) []byte { return c.read(m.args.Journal) }

func (c *crew) read(path string) []byte {
	journal, err := os.ReadFile(path)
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
	Check(c.t, os.Truncate(m.args.Appends, int64(len(c.read(m.args.Appends)))))
	c.starts++
	m.args.Name = fmt.Sprint("p", c.starts)
	m.args.After = last.seq
	m.process = m.role.Start(c.t, m.args)
}

func (c *crew) calls() *history {
	h := &history{}
	h.addCalls(c.read(c.own.Name()))
	for _, m := range c.members {
		if m.kind != "shopkeeper" {
			h.addCalls(c.read(m.args.Appends))
		}
		if m.kind == "publisher" {
			h.addCalls(c.journal(m))
		}
	}
	if c.direct.Dialect == migrations.Postgres {
		h.numbers.skippable = int64(c.crashes) * sequencePrefetch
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

// awaitProjection waits for as long as the projection grows, since the projector's handler is slow on purpose.
func (c *crew) awaitProjection(m Log, last int64) {
	db := c.direct.DB(c.t)
	for rows := int64(-1); ; {
		err := consumer.WaitFor(Context(c.t), m.Manager, projection, last)
		before := rows
		rows = testdb.Number(c.t, db, "SELECT COUNT(*) FROM "+projection)
		if !errors.Is(err, context.DeadlineExceeded) || rows == before {
			Check(c.t, err)
			return
		}
		c.t.Logf("the projection has %d rows so far", rows)
	}
}

// finish lets the readers catch up, checks everything, and returns the number of acknowledged messages.
func (c *crew) finish() int {
	t := c.t
	Eventually(t, "a shopkeeper has an outcome", func() bool {
		return slices.ContainsFunc(c.members, func(m *member) bool { return m.kind == "shopkeeper" && len(c.journal(m)) > 0 })
	})
	var promises []byte
	for _, m := range c.members {
		if m.kind != "listener" && m.kind != "projector" {
			m.process.Kill()
		}
		if m.kind == "shopkeeper" {
			promises = append(promises, c.journal(m)...)
		}
	}
	m := New(t, recorded{c.direct.Open(t), c.own}, kfka.WithRetention(noisePolicy))
	c.awaitQuiet(m)
	checkShop(t, shopOf(c.direct).Manager(t), promises)
	h := &history{}
	h.readLog(m)
	last := h.log[len(h.log)-1]
	c.awaitProjection(m, last.seq)
	for _, reader := range c.members {
		if reader.kind == "listener" {
			Eventually(t, "a listener has caught up", func() bool {
				got, _ := c.lastLine(reader)
				return got.seq >= last.seq
			})
			h.listeners = append(h.listeners, parseRows(c.journal(reader)))
		}
		reader.process.Kill()
	}
	journals := c.calls()
	h.calls = journals.calls
	h.numbers = journals.numbers
	Check(t, h.check())
	t.Logf("%d of %d numbers are holes or got no answer, and failed appends could account for %d",
		h.numbers.missing(h.stats.LastSeq), h.stats.LastSeq, h.numbers.doubtful)
	db := c.direct.DB(t)
	Equal(t, "rows in the projection", testdb.Number(t, db, "SELECT COUNT(*) FROM "+projection), int64(len(h.log)))
	Equal(t, "different rows in the projection", testdb.Number(t, db, "SELECT COUNT(DISTINCT seq) FROM "+projection), int64(len(h.log)))
	strays := "SELECT COUNT(*) FROM " + projection + " s LEFT JOIN " + c.direct.Table("messages") +
		" m ON m.seq = s.seq AND m.topic = 'kept' WHERE m.seq IS NULL"
	Equal(t, "rows in the projection that are no kept message", testdb.Number(t, db, strays), 0)
	pairs := fmt.Sprintf("SELECT seq, LAG(seq) OVER (PARTITION BY seq %% %d ORDER BY n) AS earlier FROM %s", projectedKeys, projection)
	reordered := "SELECT COUNT(*) FROM (" + pairs + ") pairs WHERE earlier > seq"
	Equal(t, "rows in the projection that came after a later one of their key", testdb.Number(t, db, reordered), 0)
	_, messages := h.acknowledged()
	return messages
}

// awaitQuiet ends the log with a message that is kept, and waits until all noise has expired.
func (c *crew) awaitQuiet(m Log) {
	time.Sleep(time.Second) // the server may still be working on a dead publisher's statement
	m.Figures()             // Stats waits for what transactions have staged
	Check(c.t, publishBatch(m.Ctx, m.Manager, c.own, "last", 1))
	Eventually(c.t, "the noise has expired", func() bool {
		m.Sweep()
		noise, err := Collect(m.Read(m.Ctx, predicate.Topic("noise")))
		return err == nil && len(noise) == 0
	})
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
