//go:build linux

package faults

import (
	"context"
	"fmt"
	"io"
	"testing"

	"github.com/kfka-go/eventlog/internal/test/testdb"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/internal/test/testproc"
	"github.com/kfka-go/eventlog/internal/test/testserver"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/predicate"
)

// publishOne publishes one message under the ID that it is given, and prints its Seq.
var publishOne = testproc.NewRole("publish one", func(ctx context.Context, a oneMessage) error {
	m, err := connect(ctx, a.Log, io.Discard)
	if err != nil {
		return err
	}
	msg, err := m.Publish(ctx, kfka.Message{ID: a.ID, Topic: "t"})
	fmt.Println(msg.Seq)
	return err
})

type oneMessage struct {
	Log testdb.Log
	ID  string
}

func processesOverlap(t *testing.T, _ *testserver.Server, l testdb.Log) {
	m := l.Manager(t)
	in := m.Listen(predicate.All())
	m.Put(kfka.Message{ID: fence, Topic: "t"})
	g := closeGate(t, l, held)
	slow := publishOne.Start(t, oneMessage{l, held})
	g.awaitAppend()
	WantSeqs(t, m.PutOn("t"), 3)
	g.open()
	Equal(t, "the Seq of the append that began first and ended last", slow.Line(), "2")
	WantSeqs(t, in.All(), 1, 2, 3)
}

func oneManagerOverlaps(t *testing.T, _ *testserver.Server, l testdb.Log) {
	m := l.Manager(t)
	in := m.Listen(predicate.All())
	m.Put(kfka.Message{ID: fence, Topic: "t"})
	g := closeGate(t, l, held)
	slow := inBackground(func() error {
		_, err := m.Publish(m.Ctx, kfka.Message{ID: held, Topic: "t"})
		return err
	})
	g.awaitAppend()
	WantSeqs(t, m.PutOn("t"), 3)
	g.open()
	Check(t, <-slow)
	WantSeqs(t, in.All(), 1, 2, 3)
}
