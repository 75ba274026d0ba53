package storetest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/kfka-go/eventlog/evict"
	"github.com/kfka-go/eventlog/internal/base/props"
	"github.com/kfka-go/eventlog/internal/core/retention"
	"github.com/kfka-go/eventlog/internal/test/testgen"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/kfkatest"
	"github.com/kfka-go/eventlog/store/contract"
)

func agreesWithModel(f fixture) {
	for seed := range uint64(5) {
		f.Run(fmt.Sprint("seed", seed), func(t *testing.T) { runModel(newFixture(t, f.newLog), seed) })
	}
}

// model is a log as a slice, beside the real log.
type model struct {
	fixture
	testgen.Gen
	store    kfka.MessageStore
	managers [2]Log
	rows     []modelRow
	ownAge   map[string]bool // topics that have had an age of their own
	versions map[contract.Key]int64
	watchers []watcher
}

type modelRow struct {
	kfka.Message
	appendedAfter time.Time // and every earlier batch before
	expired       bool
	removed       bool // on purpose, which is no loss
	// inSharedFloor marks an expiry that the log need not tell from the expiries of other topics.
	inSharedFloor bool
}

func (r modelRow) isLive() bool { return !r.expired && !r.removed }

type watcher struct {
	*kfkatest.Collector
	filter testgen.Filter
	want   []kfka.Message
}

func runModel(f fixture, seed uint64) {
	m := &model{
		fixture: f, Gen: testgen.New(seed), store: f.open(), managers: [2]Log{f.manager(), f.manager()},
		ownAge: map[string]bool{}, versions: map[contract.Key]int64{},
	}
	can := m.store.Abilities()
	// A step takes the first action whose bound is above a random number, and which the store can do.
	const steps, lastBound = 140, 28
	for range steps {
		switch step := m.IntN(lastBound); {
		case step < 7 || len(m.rows) == 0:
			m.publish()
		case step < 9:
			m.evict()
		case step < 10 && can.Remover != nil:
			m.erase()
		case step < 11 && can.Remover != nil:
			m.compact()
		case step < 12 && can.Scheduler != nil:
			m.schedule()
		case step < 13 && can.Keys != nil:
			m.conflict()
		case step < 16 && can.Keys != nil:
			m.readLatest()
		case step < 18:
			m.pageBack()
		default:
			m.read()
		}
	}
	m.checkWatchers()
}

func (m *model) anyManager() Log { return m.managers[m.IntN(2)] }

func wants(filter testgen.Filter, msg kfka.Message) bool {
	return filter.Wants(testgen.Fields{Topic: msg.Topic, Key: msg.Key, Type: msg.Type, Properties: msg.Properties})
}

func (m *model) batch() []kfka.Message {
	batch := make([]kfka.Message, 1+m.IntN(40))
	for i := range batch {
		fields := m.Fields()
		batch[i] = kfka.Message{Topic: fields.Topic, Key: fields.Key, Type: fields.Type, Properties: fields.Properties}
		batch[i].Payload = m.Bytes(20)
		batch[i].Tombstone = fields.Key != "" && m.IntN(8) == 0
	}
	return batch
}

func (m *model) publish() {
	batch := m.batch()
	m.giveVersions(batch, m.versions)
	start := laterThanTip(m.fixture, m.store)
	m.appended(m.anyManager().Put(batch...), start)
}

// appended adds a batch that has entered the log after start.
func (m *model) appended(msgs []kfka.Message, start time.Time) {
	for _, msg := range msgs {
		Equal(m, "seq", msg.Seq, int64(len(m.rows)+1))
		m.rows = append(m.rows, modelRow{Message: msg, appendedAfter: start})
		for i := range m.watchers {
			if w := &m.watchers[i]; wants(w.filter, msg) {
				w.want = append(w.want, msg)
			}
		}
	}
}

func (m *model) live(filter testgen.Filter, keep func(modelRow) bool) (msgs []kfka.Message) {
	for _, r := range m.rows {
		if r.isLive() && wants(filter, r.Message) && keep(r) {
			msgs = append(msgs, r.Message)
		}
	}
	return msgs
}

func lastN(msgs []kfka.Message, n int) []kfka.Message { return msgs[max(0, len(msgs)-n):] }

func (m *model) pageBack() {
	filter := m.Filter(2)
	before := int64(1 + m.IntN(len(m.rows)+1))
	limit := 1 + m.IntN(60)
	log := m.anyManager()
	got, err := log.ReadBefore(log.Ctx, filter.Predicate, before, limit)
	Check(m, err)
	wantMessages(m.fixture, got, lastN(m.live(filter, func(r modelRow) bool { return r.Seq < before }), limit))
}

// read checks one filter from one start position, and leaves a listener on it.
func (m *model) read() {
	filter, from := m.Filter(2), m.rows[m.IntN(len(m.rows))]
	p, want := filter.FromStart(), m.live(filter, func(modelRow) bool { return true })
	exact := false
	switch m.IntN(5) {
	case 0:
		n := m.IntN(50)
		p, want = p.Rewind(n), lastN(want, n)
	case 1:
		p, want = p.Since(from.appendedAfter), m.live(filter, func(r modelRow) bool { return !r.appendedAfter.Before(from.appendedAfter) })
	case 2, 3:
		p = p.After(from.Seq)
		exact = true
		if !from.expired && m.IntN(2) == 0 {
			p = p.LastSeenID(from.ID)
		}
		want = m.live(filter, func(r modelRow) bool { return r.Seq > from.Seq })
	}
	log := m.anyManager()
	got, err := Collect(log.Read(log.Ctx, p))
	missed := func(test func(modelRow) bool) bool {
		return exact && slices.ContainsFunc(m.rows[from.Seq:], func(r modelRow) bool { return r.expired && test(r) })
	}
	if errors.Is(err, kfka.ErrHistoryLost) && missed(func(r modelRow) bool { return r.inSharedFloor || filter.AllowsTopic(r.Topic) }) {
		return
	}
	if err != nil || missed(func(r modelRow) bool { return wants(filter, r.Message) }) {
		m.Fatalf("%v from %+v: got error %v", p, p.Start(), err)
	}
	if !slices.Equal(Seqs(got), Seqs(want)) {
		m.Errorf("%v from %+v", p, p.Start())
	}
	wantMessages(m.fixture, got, want)
	m.watchers = append(m.watchers, watcher{log.Listen(p), filter, slices.Clone(want)})
}

func (m *model) checkWatchers() {
	for _, w := range m.watchers {
		wantMessages(m.fixture, w.All(), w.want)
	}
}

// stoppedClock is a store at a chosen time.
type stoppedClock struct {
	kfka.MessageStore
	now time.Time
}

func (s stoppedClock) State(ctx context.Context) (contract.State, error) {
	st, err := s.MessageStore.State(ctx)
	st.Now = s.now
	return st, err
}

func (r modelRow) size() int64 {
	return int64(len(r.ID) + len(r.Topic) + len(r.Key) + len(r.Type) + len(props.Encode(r.Properties)) + len(r.Payload))
}

func (m *model) stats() kfka.Stats {
	stats := kfka.Stats{LastSeq: int64(len(m.rows))}
	for _, r := range slices.Backward(m.rows) {
		if r.isLive() {
			stats.Count++
			stats.Bytes += r.size()
			stats.FirstSeq = r.Seq
		}
	}
	return stats
}

// oneInThree returns 1 a third of the time, and otherwise 0.
func (m *model) oneInThree() int64 { return int64(m.IntN(3) / 2) }

// evict applies a random policy, at a time when an hour's age reaches a random batch.
func (m *model) evict() {
	m.checkWatchers() // so that eviction overtakes no watcher
	ages := []time.Duration{0, time.Hour}
	stats, cutoff := m.stats(), m.rows[m.IntN(len(m.rows))].appendedAfter
	policy := evict.Policy{
		MaxAge:      ages[m.oneInThree()],
		TopicMaxAge: map[string]time.Duration{m.Pick(testgen.Topics): ages[m.IntN(2)], m.Pick(testgen.Topics): time.Hour},
		MaxCount:    m.oneInThree() * m.Int64N(stats.Count+1),
		MaxBytes:    m.oneInThree() * m.Int64N(stats.Bytes+1),
	}
	for topic := range policy.TopicMaxAge {
		m.ownAge[topic] = true
	}
	expire := func(r *modelRow) { r.expired, r.inSharedFloor = true, !m.ownAge[r.Topic] }
	for i := range m.rows {
		r := &m.rows[i]
		age, own := policy.TopicMaxAge[r.Topic]
		if !own {
			age = policy.MaxAge
		}
		if r.isLive() && age > 0 && r.appendedAfter.Before(cutoff) {
			expire(r)
		}
	}
	left := m.stats()
	for i := range m.rows {
		tooMany := policy.MaxCount > 0 && left.Count > policy.MaxCount
		tooLarge := policy.MaxBytes > 0 && left.Bytes > policy.MaxBytes
		if r := &m.rows[i]; r.isLive() && (tooMany || tooLarge) {
			expire(r)
			left.Count, left.Bytes = left.Count-1, left.Bytes-r.size()
		}
	}

	store := stoppedClock{m.store, cutoff.Add(time.Hour - time.Microsecond)}
	evictor := retention.New(store, settled(store))
	m.anyManager().Retain(policy)
	_, err := evictor.Expire(m.Context())
	if err == nil && m.IntN(2) == 0 { // otherwise the rows stay, hidden
		_, err = evictor.Sweep(m.Context())
		m.noteRetired()
		rows, listErr := m.store.Entries(m.Context(), contract.Range{Through: int64(len(m.rows)), Limit: len(m.rows)})
		Check(m, listErr)
		Equal(m, "rows left", int64(len(rows)), m.stats().Count)
	}
	Check(m, err)
	m.anyManager().Retain(evict.Policy{})
	Equal(m, "stats", m.anyManager().Figures(), m.stats())
}

// noteRetired notes the topics whose floors a sweep has taken out of the horizon.
func (m *model) noteRetired() {
	st, err := m.store.State(m.Context())
	Check(m, err)
	for topic := range m.ownAge {
		_, m.ownAge[topic] = st.Horizon.Topics[topic]
	}
	for i := range m.rows {
		r := &m.rows[i]
		r.inSharedFloor = r.inSharedFloor || r.expired && !m.ownAge[r.Topic]
	}
}
