package kfka_test

import (
	"fmt"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/predicate"
	"github.com/kfka-go/eventlog/store/memory"
)

func TestWaitingForTheScheduleCostsNoQuery(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := observe()
		m := New(t, store)
		idleQueries := func() int64 {
			time.Sleep(10 * time.Second)
			store.states.Store(0)
			time.Sleep(10 * time.Second)
			return store.states.Load()
		}
		without := idleQueries()
		due := time.Now().Add(25*time.Second + 3*time.Millisecond)
		_, err := m.Schedule(m.Ctx, due, kfka.Message{Topic: "t"})
		Check(t, err)
		Equal(t, "queries in ten seconds", idleQueries(), without)
		m.Listen(predicate.All()).Wait(1)
		Equal(t, "lateness", time.Since(due), 0)
	})
}

func TestDecoderUpgradesOldEvents(t *testing.T) {
	m := New(t, memory.New())
	m.Put(
		kfka.Message{Topic: "t", Key: "k", Type: "euros", Payload: []byte("3")},
		kfka.Message{Topic: "t", Key: "k", Type: "cents", Payload: []byte("250")},
		kfka.Message{Topic: "t", Key: "k", Tombstone: true},
	)
	cents := kfka.NewTyped[int](m.Manager).WithDecoder(func(msg kfka.Message) (int, error) {
		n, err := strconv.Atoi(string(msg.Payload))
		if msg.Type == "euros" {
			n *= 100
		}
		return n, err
	})
	events, err := Collect(cents.Read(m.Ctx, predicate.All()))
	Check(t, err)
	Equal(t, "values", fmt.Sprint(events[0].Value, events[1].Value, events[2].Value), "300 250 0")
}
