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
		Equal(t, "keys and tombstones", fmt.Sprintf("%q %t %q %t", got[0].Key, got[0].Tombstone, got[1].Key, got[1].Tombstone), `"é" true "" false`)
	})
}
