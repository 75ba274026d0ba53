//go:build linux

package faults

import (
	"fmt"
	"syscall"

	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/kfka"
)

// numberFaults stop or fail an append that has drawn its numbers.
func (c *crew) numberFaults() []fault {
	return []fault{
		{"hold an append in flight", 2, c.holdAppend},
		{"roll back after drawing numbers", 2, c.rollBackAppend},
		{"freeze while holding numbers", 2, func(meanwhile func()) {
			m := c.freezeWithNumbers()
			meanwhile()
			Check(c.t, m.process.Signal(syscall.SIGCONT))
		}},
		{"kill while holding numbers", 1, func(func()) {
			m := c.freezeWithNumbers()
			m.process.Kill()
			c.start(m)
		}},
	}
}

// nextGate returns the name of a batch whose append will wait at the gate.
func (c *crew) nextGate() (name string, g *gate) {
	c.gates++
	name = fmt.Sprintf("%s%06d", held, c.gates)
	return name, closeGate(c.t, c.direct, name+"/0")
}

// withManager runs work on a Manager of the test's own, which does not sequence.
func (c *crew) withManager(work func(Log)) {
	store := c.direct.Open(c.t)
	m := New(c.t, recorded{store, c.own}, kfka.WithoutSequencing())
	work(m)
	Check(c.t, m.Close(m.Ctx))
	Check(c.t, store.Close())
}

func (c *crew) holdAppend(meanwhile func()) {
	c.withManager(func(m Log) {
		name, g := c.nextGate()
		published := inBackground(func() error { return publishBatch(m.Ctx, m.Manager, c.own, name, 3) })
		g.awaitAppend()
		meanwhile()
		g.open()
		Check(c.t, <-published)
	})
}

func (c *crew) rollBackAppend(meanwhile func()) {
	c.withManager(func(m Log) {
		name, g := c.nextGate()
		failed := inBackground(func() error { return failAppend(m.Ctx, m.Store(), name+"/0") })
		Eventually(c.t, "the append waits or has failed", func() bool { return len(failed) > 0 || g.isReached() })
		meanwhile()
		g.open()
		if err := <-failed; err == nil {
			c.t.Fatal("an append with the same ID twice has succeeded")
		}
	})
}

// freezeWithNumbers returns a member that is frozen in the transaction that sequences a staged
// batch. The other members are stopped until that transaction has begun, so that none of them comes first.
func (c *crew) freezeWithNumbers() *member {
	victim := c.members[publishers] // a listener, which sequences too
	c.withManager(func(m Log) {
		name, g := c.nextGate()
		db := c.direct.DB(c.t)
		defer db.Close()
		c.signalOthers(victim, syscall.SIGSTOP)
		Check(c.t, stageBatch(m.Ctx, m.Manager, db, c.own, name, 3))
		g.awaitAppend()
		freeze(c.t, victim.process)
		g.open()
		c.signalOthers(victim, syscall.SIGCONT)
	})
	return victim
}

func (c *crew) signalOthers(spared *member, signal syscall.Signal) {
	for _, m := range c.members {
		if m != spared {
			Check(c.t, m.process.Signal(signal))
		}
	}
}
