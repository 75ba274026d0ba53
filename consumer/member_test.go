package consumer

import (
	"testing"

	"github.com/kfka-go/eventlog/internal/base/wake"
	"github.com/kfka-go/eventlog/internal/test/testlog"
)

func TestLateNewsOfAFormerIDDoesNotHideThatTheMemberIsFenced(t *testing.T) {
	m := &member{wake: wake.New()}
	m.lease.Store(&lease{member: "present"})
	m.noteFenced("present")
	m.noteFenced("former")
	testlog.Equal(t, "the fenced ID", *m.fencedID.Load(), "present")
}
