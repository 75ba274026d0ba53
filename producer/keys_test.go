package producer_test

import (
	"fmt"
	"testing"

	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/predicate"
	"github.com/kfka-go/eventlog/producer"
	"github.com/kfka-go/eventlog/store/memory"
)

func TestKeysSurviveAnOutageAndVersionsAreRefused(t *testing.T) {
	eachMode(t, func(t *testing.T, opts producer.Options) {
		store := &switched{Store: memory.New()}
		m := New(t, store)
		store.away.Store(true)
		p := newProducer(m, opts)
		WantError(t, p.Send(m.Ctx, kfka.Message{Topic: "t", Key: "k", Version: 1}), kfka.ErrInvalidMessage)
		Check(t, p.Send(m.Ctx, kfka.Message{Topic: "t", Key: "é", Tombstone: true}))
		Check(t, p.Send(m.Ctx, kfka.Message{Topic: "t"}))
		Eventually(t, "any spill has them", func() bool { return opts.SpillDir == "" || p.Stats().Buffered == 0 })
		store.away.Store(false)
		Check(t, p.Flush(m.Ctx))
		got := m.History(predicate.All())
		WantSeqs(t, got, 1, 2)
		describe := func(msg kfka.Message) string { return fmt.Sprintf("key %q, tombstone %t", msg.Key, msg.Tombstone) }
		Equal(t, "the first message", describe(got[0]), `key "é", tombstone true`)
		Equal(t, "the second message", describe(got[1]), `key "", tombstone false`)
	})
}
