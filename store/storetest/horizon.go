package storetest

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/kfka-go/eventlog/evict"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/predicate"
)

func replayPassesOverShortLivedTopic(f fixture) {
	const chats = 1000 // several pages
	m, advance := f.aging(evict.Policy{MaxAge: 3 * time.Hour, TopicMaxAge: map[string]time.Duration{"typing": time.Hour}})
	m.Fill(chats-1, kfka.Message{Topic: "chat"})
	m.PutOn("typing", "chat")
	sub, err := m.Subscribe(m.Ctx, predicate.All().FromStart())
	Check(f, err)
	defer sub.Close()
	_, err = sub.Next(m.Ctx)
	Check(f, err)
	stored := sub.Position()

	seen := 0
	for msg, err := range m.Read(m.Ctx, predicate.All()) {
		Check(f, err)
		Equal(f, "topic", msg.Topic, "chat")
		if seen == 0 {
			m.PutOn("typing") // beyond the end of this read
			advance(2 * time.Hour)
			Equal(f, "deleted", m.Sweep(), 2)
		}
		seen++
	}
	Equal(f, "messages", seen, chats)

	// A stored position accepts the expiry of the history that it began with, and no more.
	_, err = m.SubscribeAt(m.Ctx, predicate.All(), stored)
	WantError(f, err, kfka.ErrHistoryLost)
	m.PutOn("typing")
	advance(-2 * time.Hour)
	again, err := m.Subscribe(m.Ctx, predicate.All().FromStart())
	Check(f, err)
	defer again.Close()
	stored = again.PositionAfter(1)
	advance(2 * time.Hour)
	Equal(f, "deleted", m.Sweep(), 1)
	rest, err := Collect(m.ReadAt(m.Ctx, predicate.All(), stored))
	Check(f, err)
	Equal(f, "messages after the stored position", len(rest), chats-1)

	advance(2 * time.Hour)
	m.Sweep()
	_, err = m.SubscribeAt(m.Ctx, predicate.All(), stored)
	WantError(f, err, kfka.ErrHistoryLost)
}

func horizonShrinks(f fixture) {
	ages := map[string]time.Duration{"old": time.Hour, "unused": time.Hour, "kept": time.Hour}
	before, advance := f.aging(evict.Policy{TopicMaxAge: ages})
	before.PutOn("plain", "old", "old")
	advance(2 * time.Hour)
	Equal(f, "deleted", before.Sweep(), 2)
	Check(f, before.Close(before.Ctx))

	m := f.manager()
	m.Retain(evict.Policy{TopicMaxAge: map[string]time.Duration{"kept": time.Hour}})
	m.PutOn("old")
	m.Sweep()
	st, err := m.Store().State(m.Ctx)
	Check(f, err)
	Equal(f, "topics with floors", fmt.Sprint(slices.Collect(maps.Keys(st.Horizon.Topics))), "[kept]")
	WantSeqs(f, m.History(predicate.All()), 1, 4)
	WantSeqs(f, m.History(predicate.Topic("old").After(3)), 4)
	_ = wantStartError(f, m, predicate.Topic("old").After(2), kfka.ErrHistoryLost)
	Equal(f, "count", m.Figures().Count, 2)

	// A topic that gets its own age again still knows of its loss.
	m.Retain(evict.Policy{TopicMaxAge: map[string]time.Duration{"old": time.Hour, "kept": time.Hour}})
	m.Sweep()
	Equal(f, "topics with floors", len(f.state(m.Store()).Horizon.Topics), 2)
	_ = wantStartError(f, m, predicate.Topic("old").After(2), kfka.ErrHistoryLost)
	WantSeqs(f, m.History(predicate.Topic("kept").After(0)))

	m.Retain(evict.Policy{})
	Check(f, m.Clear(m.Ctx))
	Equal(f, "topics with floors after Clear", len(f.state(m.Store()).Horizon.Topics), 0)
}

func replayReportsOtherLosses(f fixture) {
	ages := map[string]time.Duration{"typing": time.Minute, "long": 3 * time.Hour}
	for name, c := range map[string]struct {
		topic  string
		filter predicate.Predicate
		policy evict.Policy
	}{
		"by count":                          {"typing", predicate.All(), evict.Policy{MaxCount: 500}},
		"of a long-lived topic":             {"long", predicate.All(), evict.Policy{MaxAge: time.Hour}},
		"of a filter's longest-lived topic": {"long", predicate.Topic("long", "typing"), evict.Policy{}},
	} {
		f.Run(name, func(t *testing.T) {
			c.policy.TopicMaxAge = ages
			m, advance := newFixture(t, f.newLog).aging(c.policy)
			m.Fill(500, kfka.Message{Topic: c.topic})
			var failure error
			for msg, err := range m.Read(m.Ctx, c.filter) {
				failure = err
				if msg.Seq != 1 {
					continue
				}
				if c.policy.MaxCount > 0 {
					m.Fill(300, kfka.Message{Topic: c.topic})
				} else {
					advance(4 * time.Hour)
				}
				m.Sweep()
			}
			WantError(t, failure, kfka.ErrHistoryLost)
		})
	}
}
