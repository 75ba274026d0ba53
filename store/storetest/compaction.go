package storetest

import (
	"errors"
	"maps"
	"time"

	"github.com/kfka-go/eventlog/evict"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/predicate"
)

var compactionTests = []test{
	{"CompactionFailsNoReader", compactionFailsNoReader},
	{"LastMessagesOutliveTheLimits", lastMessagesOutliveLimits},
	{"GoneTombstoneIsALoss", goneTombstone},
	{"TombstoneOfANewlyCompactedTopicIsALossToo", newlyCompactedTopic},
	{"ReadDuringCompactionHasEveryKey", readDuringCompaction},
}

// compacting returns a Manager that compacts the topic prices when asked.
func (f fixture) compacting(tombstoneAge time.Duration) Log {
	f.Helper()
	m := f.versioned()
	f.need(m.Store().Abilities().Remover, "Remover")
	m.Retain(evict.Policy{Compact: []string{"prices"}, TombstoneAge: tombstoneAge})
	return m
}

func compactionFailsNoReader(f fixture) {
	m := f.compacting(0)
	sent := m.Put(price("a", "1"), price("b", "1"), price("", "no key"), order("a", 1), order("a", 2), price("a", "2"), tombstone("b"))
	Equal(f, "rows deleted", m.Sweep(), 2)
	Equal(f, "rows deleted again", m.Sweep(), 0)
	other := f.manager()
	for _, p := range []predicate.Predicate{predicate.All(), predicate.All().After(0), predicate.All().LastSeenID(sent[0].ID)} {
		WantSeqs(f, other.History(p), 3, 4, 5, 6, 7)
	}
	Equal(f, "a late retry is a duplicate", other.Put(sent[0])[0].Duplicate, true)
	newest := m.Put(price("a", "3"))
	Equal(f, "rows deleted later", other.Sweep(), 1)
	WantSeqs(f, other.History(predicate.Topic("prices")), 3, 7, newest[0].Seq)
	Equal(f, "count", m.Figures().Count, 5)
}

func lastMessagesOutliveLimits(f fixture) {
	m := f.compacting(0)
	m.Put(price("a", "1"), price("b", "1"))
	m.PutOn("t", "t", "t")
	for _, limit := range []evict.Policy{{MaxCount: 2}, {MaxBytes: 1}, {MaxAge: time.Microsecond}} {
		limit.Compact = []string{"prices"}
		m.Retain(limit)
		m.Sweep()
		WantSeqs(f, m.History(predicate.Topic("prices").After(0)), 1, 2)
		if limit.MaxCount > 0 {
			WantSeqs(f, m.History(predicate.Topic("t")), 4, 5)
		}
	}
	Equal(f, "count", m.Figures().Count, 2)
	m.Retain(evict.Policy{Compact: []string{"prices"}, TopicMaxAge: map[string]time.Duration{"prices": time.Microsecond}})
	laterThanTip(f, m.Store())
	Equal(f, "rows deleted for the topic's own age", m.Sweep(), 2)
}

func goneTombstone(f fixture) {
	m := f.compacting(time.Microsecond)
	m.Put(price("a", "1"), price("b", "1"), tombstone("a"), price("c", "1"), order("a", 0))
	Eventually(f, "the tombstone has gone", func() bool {
		m.Sweep()
		return len(m.History(predicate.All().Key("a"))) == 1
	})
	other := f.manager()
	_, err := Collect(other.Read(other.Ctx, predicate.Topic("prices").After(2)))
	lost, ok := errors.AsType[*kfka.HistoryLostError](err)
	if !ok || lost.Oldest != 4 {
		f.Fatalf("got error %v, want a loss up to 3", err)
	}
	WantSeqs(f, other.History(predicate.Topic("prices").After(3)), 4)
	WantSeqs(f, other.History(predicate.Topic("orders").After(0)), 5)
	WantSeqs(f, other.History(predicate.Topic("prices")), 2, 4)
	WantSeqs(f, other.Listen(predicate.Topic("prices").Latest()).All(), 2, 4)

	// A reader that began after it had gone can stop and resume before its place.
	sub, err := other.Subscribe(other.Ctx, predicate.Topic("prices").FromStart())
	Check(f, err)
	defer sub.Close()
	_, err = sub.Next(other.Ctx)
	Check(f, err)
	resumed, err := m.SubscribeAt(m.Ctx, predicate.Topic("prices"), sub.PositionAfter(2))
	Check(f, err)
	resumed.Close()
}

func newlyCompactedTopic(f fixture) {
	m := f.compacting(time.Microsecond)
	m.Put(order("a", 0), kfka.Message{Topic: "orders", Key: "a", Tombstone: true}, price("b", "1"))
	m.Sweep()
	both := predicate.Topic("prices", "orders")
	sub, err := m.Subscribe(m.Ctx, both.FromStart())
	Check(f, err)
	defer sub.Close()
	_, err = sub.Next(m.Ctx)
	Check(f, err)

	m.Retain(evict.Policy{Compact: []string{"prices", "orders"}, TombstoneAge: time.Microsecond})
	Eventually(f, "the tombstone has gone", func() bool { return m.Sweep() == 0 && m.Figures().Count == 1 })
	_, err = m.SubscribeAt(m.Ctx, both, sub.PositionAfter(1))
	WantError(f, err, kfka.ErrHistoryLost)
}

func readDuringCompaction(f fixture) {
	const keys = 5000 // more than a reader has read ahead
	m := f.compacting(0)
	m.Put(prices(keys, "old")...)
	for _, p := range []predicate.Predicate{predicate.Topic("prices"), predicate.Topic("prices").Latest()} {
		var got []kfka.Message
		for msg, err := range f.manager().Read(m.Ctx, p) {
			Check(f, err)
			if len(got) == 0 {
				m.Put(prices(keys, "new")...)
				Equal(f, "rows deleted", m.Sweep(), keys)
			}
			got = append(got, msg)
		}
		if !maps.Equal(cacheOf(got), cacheOf(prices(keys, "new"))) {
			f.Errorf("%d messages have %d keys, or are not the newest", len(got), len(cacheOf(got)))
		}
	}
}
