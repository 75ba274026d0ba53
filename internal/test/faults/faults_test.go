//go:build linux

package faults

import (
	"database/sql"
	"fmt"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/kfka-go/eventlog/internal/test/testdb"
	"github.com/kfka-go/eventlog/internal/test/testgen"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/internal/test/testserver"
	"github.com/kfka-go/eventlog/migrations"
)

// A fault breaks something, calls meanwhile, and mends it.
type fault struct {
	name   string
	weight int
	inject func(meanwhile func())
}

func TestFaults(t *testing.T) {
	var sqlite sync.WaitGroup
	defer sqlite.Wait()
	sqlite.Go(func() { t.Run("SQLite", faultsOfSQLite) })
	testserver.EachAtOnce(t, func(t *testing.T, kind testserver.Kind) {
		s := testserver.Start(t, kind)
		network := newNetwork(t, s)
		c := newCrew(t, s.Log("faults"), s.AsUser(network.Listen))
		crash := func(func()) {
			s.Kill()
			s.Restart()
			c.crashes++
		}
		c.endure(append(c.numberFaults(),
			fault{"change the settings across a restart", 1, func(meanwhile func()) {
				toggleFlags(s)
				crash(meanwhile)
			}},
			fault{"kill the database", 1, crash},
			fault{"cut the connections", 2, func(meanwhile func()) {
				network.Stop()
				meanwhile()
				Check(t, network.Start())
			}},
			fault{"delay", 1, func(meanwhile func()) {
				network.delay()
				meanwhile()
				network.heal()
			}},
			fault{"slow link", 1, func(meanwhile func()) {
				network.throttle(40)
				c.mixPayloads(meanwhile)
				network.heal()
			}},
			fault{"silence the connections", 1, func(func()) {
				hangUp := network.silence()
				c.awaitProgress(clock()) // the publishers must find their own way out
				hangUp()
			}},
			fault{"lose replies", 3, func(meanwhile func()) {
				network.loseReplies()
				meanwhile()
				network.heal()
			}},
			fault{"read-only", 2, func(meanwhile func()) {
				s.SetReadOnly(true)
				meanwhile()
				s.SetReadOnly(false)
			}},
			fault{"exhaust the connections", 1, func(meanwhile func()) {
				network.Stop()
				release := exhaust(t, s)
				Check(t, network.Start())
				meanwhile()
				release()
			}},
		)...)
	})
}

func faultsOfSQLite(t *testing.T) {
	dir := t.TempDir()
	if err := unix.Mount("tmpfs", dir, "tmpfs", 0, "size=4g"); err != nil {
		testdb.Missing(t, "filling a disk needs the right to mount one: %v", err)
	}
	t.Cleanup(func() { Check(t, unix.Unmount(dir, unix.MNT_DETACH)) })
	l := testdb.Log{Dialect: migrations.SQLite, Address: filepath.Join(dir, "log.db"), Name: "faults"}
	resize := func(size string) error { return unix.Mount("", dir, "", unix.MS_REMOUNT, "size="+size) }
	newCrew(t, l, l.Address).endure(fault{"fill the disk", 4, func(meanwhile func()) {
		// Once the WAL is truncated, the very next commit needs more room.
		testdb.Exec(t, l.DB(t), "PRAGMA wal_checkpoint(TRUNCATE)")
		Eventually(t, "the disk is as small as what is on it", func() bool {
			var fs unix.Statfs_t
			Check(t, unix.Statfs(dir, &fs))
			return resize(fmt.Sprint(int64(fs.Blocks-fs.Bfree)*fs.Bsize)) == nil
		})
		meanwhile()
		Check(t, resize("4g"))
	}})
}

// toggleFlags switches between the server's defaults and settings under which a careless client loses commits.
func toggleFlags(s *testserver.Server) {
	switch {
	case s.Flags != nil:
		s.Flags = nil
	case s.Dialect == migrations.Postgres:
		s.Flags = []string{"--synchronous_commit=off", "--wal_writer_delay=10s", "--default_transaction_isolation=repeatable read"}
	default:
		s.Flags = []string{
			"--autocommit=0",
			"--completion-type=CHAIN",
			"--transaction-isolation=READ-UNCOMMITTED",
			"--max-prepared-stmt-count=0",
		}
	}
}

// exhaust takes every connection that the server will give.
func exhaust(t *testing.T, s *testserver.Server) (release func()) {
	db, err := s.Log("").Connect()
	Check(t, err)
	const mostConnections = 500
	var held []*sql.Conn
	for {
		conn, err := db.Conn(t.Context())
		if err != nil {
			break
		}
		held = append(held, conn)
		if len(held) == mostConnections {
			t.Fatalf("the server has given %d connections, and refused none", len(held))
		}
	}
	return func() {
		for _, conn := range held {
			Check(t, conn.Close())
		}
		Check(t, db.Close())
	}
}

// endure injects each kind of fault once, and then as many more as are asked for.
func (c *crew) endure(faults ...fault) {
	t, g := c.t, testgen.New(*seed)
	faults = append(faults,
		fault{"mix tiny and large payloads", 1, c.mixPayloads},
		fault{"kill a process", 4, func(func()) {
			m := c.members[g.IntN(len(c.members))]
			m.process.Kill()
			c.start(m)
		}},
		fault{"freeze a process", 3, func(meanwhile func()) {
			m := c.members[g.IntN(len(c.members))]
			Check(t, m.process.Signal(syscall.SIGSTOP))
			meanwhile()
			Check(t, m.process.Signal(syscall.SIGCONT))
		}},
		fault{"freeze the consumers past their lease", 0, func(func()) {
			for _, m := range c.members {
				if m.kind == "projector" {
					Check(t, m.process.Signal(syscall.SIGSTOP))
					time.Sleep(2500 * time.Millisecond)
					Check(t, m.process.Signal(syscall.SIGCONT))
				}
			}
		}},
	)
	var weighted []fault
	for _, f := range faults {
		weighted = append(weighted, slices.Repeat([]fault{f}, f.weight)...)
	}
	counts, total := map[string]int{}, 0
	enough := func() bool {
		_, messages := c.calls().acknowledged()
		return messages >= *messageCount
	}
	longest := map[string]time.Duration{}
	c.awaitProgress(clock())
	for ; total < max(*faultCount, len(faults)) || !enough(); total++ {
		f := weighted[g.IntN(len(weighted))]
		if total < len(faults) {
			f = faults[total]
		}
		began := time.Now()
		f.inject(func() { time.Sleep(time.Duration(100+g.IntN(500)) * time.Millisecond) })
		c.awaitProgress(clock())
		counts[f.name]++
		longest[f.name] = max(longest[f.name], time.Since(began).Round(100*time.Millisecond))
	}
	t.Log("the longest of each fault, until all publishers were back:", longest)
	t.Logf("%d acknowledged messages, and none lost, repeated or reordered, through %d faults: %v", c.finish(), total, counts)
}
