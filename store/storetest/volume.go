package storetest

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/predicate"
)

var volumeTests = []test{
	{"LongRewindTakesBoundedMemory", longRewind},
	{"BlockedListenerHoldsUpNobody", blockedListener},
	{"LargeMessagesFromManyCallersKeepOneOrder", largeMessages},
}

// inOrder returns a handler that accepts only the Seqs after *last, in order.
func inOrder(last *int64, each func(kfka.Message)) kfka.Handler {
	return func(_ context.Context, msg kfka.Message) error {
		*last++
		if msg.Seq != *last {
			return fmt.Errorf("got Seq %d, want %d", msg.Seq, *last)
		}
		each(msg)
		return nil
	}
}

func longRewind(f fixture) {
	m := f.manager()
	user := func(id string) kfka.Message {
		return kfka.Message{Topic: "t", Properties: map[string]string{"userId": id}, Payload: make([]byte, 100)}
	}
	m.PutOn("rare.a", "rare.b")
	m.Fill(60_000-2, user("321"))
	m.Fill(110_000, user("123"))

	before, last := Heap(), int64(70_000)
	var growth int64
	l := m.Add(predicate.Topic("t").Property("userId", "123").Rewind(100_000), inOrder(&last, func(msg kfka.Message) {
		if msg.Seq%25_000 == 1 {
			growth = max(growth, Heap()-before)
		}
	}))
	Check(f, l.WaitCaughtUp(m.Ctx))
	Equal(f, "last seq", last, 170_000)
	if growth > 12<<20 { // the messages take 30 MiB
		f.Fatalf("the heap grew by %d MiB", growth>>20)
	}

	// Rare matches, far from where the search begins.
	WantSeqs(f, m.History(predicate.TopicPrefix("rare.").Rewind(5)), 1, 2)
	WantSeqs(f, m.History(predicate.Any(predicate.Topic("rare.b"), predicate.All().Type("none")).Rewind(5)), 2)
	m.PutOn("rare.c")
	WantSeqs(f, m.History(predicate.TopicPrefix("rare.")), 1, 2, 170_001)
}

func blockedListener(f fixture) {
	const count, size = 1600, 64 << 10
	m := f.manager()
	release := make(chan struct{})
	unblock := sync.OnceFunc(func() { close(release) })
	defer unblock()
	var listeners [10]*kfka.Listener
	var last [10]int64
	for i := range listeners {
		listeners[i] = m.Add(predicate.All(), inOrder(&last[i], func(kfka.Message) {
			if i == 0 {
				<-release
			}
		}))
	}
	m.Fill(count, kfka.Message{Topic: "t", Payload: make([]byte, size)})
	for i, l := range listeners[1:] {
		Check(f, l.WaitCaughtUp(m.Ctx))
		Equal(f, "last seq", last[i+1], count)
	}
	held := Heap()
	unblock()
	Check(f, listeners[0].WaitCaughtUp(m.Ctx))
	Equal(f, "last seq", last[0], count)

	// Measured against the closed Manager, because a store may itself live on the heap.
	Check(f, m.Close(m.Ctx))
	held -= Heap()
	if held > 32<<20 {
		f.Fatalf("the Manager held %d MiB of the 100 published", held>>20)
	}
}

// largeMessages has enough bytes under way for groups to be written side by side.
// Callers go in pairs that publish the same IDs, so that those race too.
func largeMessages(f fixture) {
	const pairs, each = 6, 8
	m := f.manager()
	live := m.Listen(predicate.All())
	var seqs [2 * pairs][each]int64
	var g errgroup.Group
	for caller := range seqs {
		g.Go(func() error {
			for n := range each {
				payload := bytes.Repeat([]byte{byte(caller / 2), '\'', '\\', 0}, 30_000*(1+n))
				msg, err := m.Publish(m.Ctx, kfka.Message{ID: fmt.Sprint(caller/2, "/", n), Topic: "t", Payload: payload})
				seqs[caller][n] = msg.Seq
				if err != nil {
					return err
				}
			}
			return nil
		})
	}
	Check(f, g.Wait())
	stored := m.History(predicate.All())
	Equal(f, "messages", len(stored), pairs*each)
	idAt := map[int64]string{}
	for _, msg := range stored {
		idAt[msg.Seq] = msg.ID
	}
	wantMessages(f, live.All(), stored)
	for caller, own := range seqs {
		for n, seq := range own {
			Equal(f, "the message at the acknowledged Seq", idAt[seq], fmt.Sprint(caller/2, "/", n))
		}
		if !slices.IsSorted(own[:]) {
			f.Fatalf("the messages of caller %d are out of order: %v", caller, own)
		}
	}
}
