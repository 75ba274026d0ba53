package storetest

import (
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/kfka-go/eventlog/evict"
	"github.com/kfka-go/eventlog/internal/core/erase"
	"github.com/kfka-go/eventlog/internal/test/testgen"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/predicate"
	"github.com/kfka-go/eventlog/store/contract"
)

func keyOf(msg kfka.Message) contract.Key { return contract.Key{Topic: msg.Topic, Name: msg.Key} }

// giveVersions gives about half of the keyed messages their next versions, and advances versions to match.
func (m *model) giveVersions(batch []kfka.Message, versions map[contract.Key]int64) {
	for i := range batch {
		if batch[i].Key != "" && m.store.Abilities().Keys != nil && m.IntN(2) == 0 {
			versions[keyOf(batch[i])]++
			batch[i].Version = versions[keyOf(batch[i])]
		}
	}
}

// conflict publishes a batch that is right but for one key, and so must change nothing.
func (m *model) conflict() {
	key := contract.Key{Topic: m.Pick(testgen.Topics), Name: m.Pick(testgen.Keys)}
	batch := slices.DeleteFunc(m.batch(), func(msg kfka.Message) bool { return keyOf(msg) == key })
	m.giveVersions(batch, maps.Clone(m.versions))
	wrong := m.versions[key] + 2
	if m.versions[key] > 0 && m.IntN(2) == 0 {
		wrong = 1 + m.Int64N(m.versions[key])
	}
	batch = slices.Insert(batch, m.IntN(len(batch)+1), kfka.Message{Topic: key.Topic, Key: key.Name, Version: wrong})
	log := m.anyManager()
	_, err := log.PublishAll(log.Ctx, batch)
	conflict, ok := errors.AsType[*kfka.VersionConflictError](err)
	if !ok {
		m.Fatalf("got error %v, want a conflict", err)
	}
	want := kfka.VersionConflictError{Topic: key.Topic, Key: key.Name, Version: wrong, Current: m.versions[key]}
	Equal(m, "the conflict", *conflict, want)
}

// schedule has a batch fall due at once, beside a batch that never does.
func (m *model) schedule() {
	log := m.anyManager()
	start := laterThanTip(m.fixture, m.store)
	_, err := log.Schedule(log.Ctx, start.Add(24*time.Hour), m.batch()...)
	Check(m, err)
	msgs, err := log.Schedule(log.Ctx, start, m.batch()...)
	Check(m, err)
	for i := range msgs {
		msgs[i].Seq = int64(len(m.rows) + 1 + i)
	}
	Eventually(m, "they are in the log", func() bool { return log.Figures().LastSeq >= msgs[len(msgs)-1].Seq })
	m.appended(msgs, start)
}

func (m *model) readLatest() { m.readLatestOf(m.Filter(2)) }

func (m *model) readLatestOf(filter testgen.Filter) {
	last := map[contract.Key]int64{}
	for _, r := range m.rows {
		if r.Key != "" && !r.removed && (r.Tombstone || wants(filter, r.Message)) {
			last[keyOf(r.Message)] = r.Seq
		}
	}
	want := m.live(filter, func(r modelRow) bool { return last[keyOf(r.Message)] == r.Seq && !r.Tombstone })
	log := m.anyManager()
	got := log.History(filter.Latest())
	if !slices.Equal(Seqs(got), Seqs(want)) {
		m.Errorf("the latest of %v", filter.Predicate)
	}
	wantMessages(m.fixture, got, want)
	m.watchers = append(m.watchers, watcher{log.Listen(filter.Latest()), filter, want})
}

func (m *model) erase() {
	filter := m.Filter(1)
	if erase.Check(filter.Predicate) != nil {
		return
	}
	m.checkWatchers()
	m.anyManager().EraseAll(filter.Predicate)
	for i := range m.rows {
		r := &m.rows[i]
		r.removed = r.removed || wants(filter, r.Message)
	}
	m.restart()
}

func (m *model) compact() {
	m.checkWatchers()
	topics := []string{m.Pick(testgen.Topics), m.Pick(testgen.Topics), m.Pick(testgen.Topics)}
	log := m.anyManager()
	log.Retain(evict.Policy{Compact: topics})
	for _, topic := range topics {
		m.ownAge[topic] = true
	}
	log.Sweep()
	m.noteRetired()
	seen := map[contract.Key]bool{}
	for i := range slices.Backward(m.rows) {
		if r := &m.rows[i]; r.isLive() && r.Key != "" && slices.Contains(topics, r.Topic) {
			r.removed = seen[keyOf(r.Message)]
			seen[keyOf(r.Message)] = true
		}
	}
	m.publish() // which is not compacted yet
	for _, topic := range topics {
		other := m.Filter(1)
		wantsBoth := func(f testgen.Fields) bool { return f.Topic == topic && other.Wants(f) }
		m.readLatestOf(testgen.Filter{Predicate: predicate.Topic(topic).And(other.Predicate), Wants: wantsBoth})
	}
	m.checkWatchers()
	log.Retain(evict.Policy{})
	m.restart()
}

// restart begins with new Managers, since a Manager may deliver a removed row from memory for a while.
func (m *model) restart() {
	m.watchers = nil
	for i := range m.managers {
		Check(m, m.managers[i].Close(m.Context()))
		m.managers[i] = New(m.T, m.managers[i].Store())
	}
	Equal(m, "stats", m.anyManager().Figures(), m.stats())
	Equal(m, "messages", len(m.anyManager().History(predicate.All())), int(m.stats().Count))
}
