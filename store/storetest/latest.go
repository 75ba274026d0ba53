package storetest

import (
	"fmt"
	"maps"
	"sync"

	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/predicate"
)

var latestTests = []test{
	{"LatestHasEachKeysLastMatch", latestOfEachKey},
	{"LatestResumesInTheMiddle", latestResumes},
	{"LatestGoesOnLiveWithNoGap", latestGoesOnLive},
}

func price(key, value string) kfka.Message {
	return kfka.Message{Topic: "prices", Key: key, Payload: []byte(value)}
}

func tombstone(key string) kfka.Message {
	return kfka.Message{Topic: "prices", Key: key, Tombstone: true}
}

// prices returns a message for each of n keys.
func prices(n int, value string) (msgs []kfka.Message) {
	for i := range n {
		msgs = append(msgs, price(fmt.Sprint("sku-", i), value))
	}
	return msgs
}

// cacheOf returns what a reader makes of the messages.
func cacheOf(msgs []kfka.Message) map[string]string {
	cache := map[string]string{}
	for _, msg := range msgs {
		cache[msg.Key] = string(msg.Payload)
		if msg.Tombstone {
			delete(cache, msg.Key)
		}
	}
	return cache
}

func latestOfEachKey(f fixture) {
	m := f.versioned()
	offer := price("a", "1")
	offer.Type = "offer"
	m.Put(offer, price("b", "1"), price("c", "1"), price("", "no key"), order("a", 0), price("a", "2"), tombstone("c"))
	WantSeqs(f, m.History(predicate.Topic("prices").Latest()), 2, 6)
	WantSeqs(f, m.History(predicate.All().Latest()), 2, 5, 6)
	WantSeqs(f, m.History(predicate.All().Key("a", "c").Latest()), 5, 6)
	WantSeqs(f, m.History(predicate.Topic("prices").Key("a", "c").Latest()), 6)
	WantSeqs(f, m.History(predicate.All().Type("offer").Latest()), 1)

	in := m.Listen(predicate.Topic("prices").Latest())
	m.Put(tombstone("a"), price("c", "2"))
	WantSeqs(f, in.All(), 2, 6, 8, 9)
	WantSeqs(f, m.History(predicate.All().Type("offer").Latest()))
}

func latestResumes(f fixture) {
	const keys = 3000 // several pages
	m := f.versioned()
	for round := range 3 {
		m.Put(prices(keys, fmt.Sprint(round))...)
		m.Put(prices(keys/2, "last")...)
	}
	want := Seqs(m.History(predicate.Topic("prices").Latest()))
	Equal(f, "keys", len(want), keys)
	sub, err := m.Subscribe(m.Ctx, predicate.Topic("prices").Latest())
	Check(f, err)
	defer sub.Close()
	batch, err := sub.Next(m.Ctx)
	Check(f, err)
	stopped := sub.PositionAfter(batch.Seq(0))

	want = append(want[1:], Seqs(m.Put(price("sku-2999", "new"), price("sku-2999", "newer")))...)
	resumed, err := f.manager().SubscribeAt(m.Ctx, predicate.Topic("prices"), stopped)
	Check(f, err)
	defer resumed.Close()
	var got []kfka.Message
	for len(got) < len(want) {
		batch, err := resumed.Next(m.Ctx)
		Check(f, err)
		for i := range batch.Len() {
			got = append(got, batch.Header(i))
		}
	}
	WantSeqs(f, got, want...)
}

// latestGoesOnLive fills caches while a writer changes and deletes the keys, and another Manager compacts them.
func latestGoesOnLive(f fixture) {
	const keys = 400
	writer, reader := f.compacting(0), f.versioned()
	var all []kfka.Message
	var working sync.WaitGroup
	rounds := make(chan struct{}, 100)
	working.Go(func() {
		defer close(rounds)
		for round := range 8 {
			batch := append(prices(keys-round*10, fmt.Sprint(round)), tombstone(fmt.Sprint("sku-", keys-round*10)))
			all = append(all, batch...)
			_, err := writer.PublishAll(writer.Ctx, batch)
			rounds <- struct{}{}
			if err == nil {
				_, err = writer.Evict(writer.Ctx)
			}
			if err != nil {
				f.Error(err)
			}
		}
	})
	var caches []interface{ All() []kfka.Message }
	for range rounds {
		caches = append(caches, reader.Listen(predicate.Topic("prices").Latest()))
	}
	working.Wait()
	for i, in := range caches {
		if got, want := cacheOf(in.All()), cacheOf(all); !maps.Equal(got, want) {
			f.Errorf("cache %d has %d keys, and differs from the %d that are right", i, len(got), len(want))
		}
	}
}
