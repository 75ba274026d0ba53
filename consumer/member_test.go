package consumer

import (
	"testing"

	"github.com/kfka-go/eventlog/internal/base/wake"
)

func TestLateNewsOfAFormerIDDoesNotHideThatTheMemberIsFenced(t *testing.T) {
	m := &member{wake: wake.New()}
	m.lease.Store(&lease{member: "present"})
	m.noteFenced("present")
	m.noteFenced("former")
	if got := *m.fencedID.Load(); got != "present" {
		t.Errorf("the fenced ID is %q, want the present one", got)
	}
}
