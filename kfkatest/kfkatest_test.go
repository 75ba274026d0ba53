package kfkatest_test

import (
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/kfkatest"
	"github.com/kfka-go/eventlog/predicate"
)

func TestCollectorWaitsForItsMatches(t *testing.T) {
	m := kfkatest.New(t)
	orders := kfkatest.Collect(t, m, predicate.Topic("orders"))
	WantSeqs(t, orders.All())
	go func() { // Wait fails if this does
		_, _ = m.PublishAll(t.Context(), []kfka.Message{{Topic: "orders"}, {Topic: "other"}, {Topic: "orders"}})
	}()
	WantSeqs(t, orders.Wait(1), 1)
	WantSeqs(t, orders.All(), 1, 3)
}

type failing struct {
	testing.TB
	said chan string
}

func (f failing) Fatalf(format string, args ...any) {
	f.said <- fmt.Sprintf(format, args...)
	runtime.Goexit()
}

func TestCollectorFailsTheTestWhenNothingComes(t *testing.T) {
	f := failing{t, make(chan string)}
	c := kfkatest.Collect(f, kfkatest.New(t), predicate.All())
	c.Patience = time.Millisecond
	go c.Wait(1)
	if got, want := <-f.said, "gave up with 0 messages"; !strings.Contains(got, want) {
		t.Fatalf("the test failed with %q, want %q", got, want)
	}
}
