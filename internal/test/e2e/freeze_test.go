//go:build unix

package e2e

import (
	"syscall"
	"testing"

	"github.com/kfka-go/eventlog/internal/test/testdb"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
)

func TestFrozenMemberIsFenced(t *testing.T) {
	for _, when := range []string{"before", "after"} {
		t.Run(when, func(t *testing.T) {
			testdb.EachServer(t, func(t *testing.T, l testdb.Log) {
				m, a := l.Manager(t), newProjection(t, l)
				m.Put(events(0, 100)...)
				frozen := projector.Start(t, projectorArgs{Log: l, Table: a.Table, Pause: when})
				frozen.Line()
				Check(t, frozen.Signal(syscall.SIGSTOP))

				successor := projector.Start(t, a)
				waitForProjection(m, 100)
				successor.Stop()
				Check(t, frozen.Signal(syscall.SIGCONT))
				m.Put(events(100, 200)...)
				waitForProjection(m, 200)
				frozen.Stop()
				wantExact(t, a, 200)
			})
		})
	}
}
