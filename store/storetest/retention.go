package storetest

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kfka-go/eventlog/evict"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/predicate"
	"github.com/kfka-go/eventlog/store/contract"
)

var retentionTests = []test{
	{"ResumeAfterEvictionReportsLoss", resumeAfterEvictionReportsLoss},
	{"ExpiredIsHiddenBeforeItIsDeleted", hiddenBeforeDeleted},
	{"TopicsExpireApart", topicsExpireApart},
	{"KeepsNewestBytes", keepsNewestBytes},
	{"OvertakenListenerReportsLoss", overtakenListenerReportsLoss},
	{"ReplayPassesOverAShortLivedTopic", replayPassesOverShortLivedTopic},
	{"ReplayReportsEveryOtherLoss", replayReportsOtherLosses},
	{"ReadBesideASweepHidesNoMore", readBesideASweep},
	{"HorizonShrinksWithThePolicy", horizonShrinks},
	{"WrapperKeepsWhatConsumersNeed", wrapperKeepsUnconsumed},
	{"RowsFromTheFutureAgeWithTheNext", futureRowsAgeWithTheNext},
	{"TickerDeletes", tickerDeletes},
}

// fastForward is a store whose clock a test can put ahead of its rows.
type fastForward struct {
	kfka.MessageStore
	ahead atomic.Int64
}

func (s *fastForward) State(ctx context.Context) (contract.State, error) {
	st, err := s.MessageStore.State(ctx)
	st.Now = st.Now.Add(time.Duration(s.ahead.Load()))
	return st, err
}

func (f fixture) aging(policy evict.Policy) (m Log, advance func(time.Duration)) {
	f.Helper()
	store := &fastForward{MessageStore: f.open()}
	policy.Interval = time.Hour
	return New(f, store, kfka.WithRetention(policy)), func(d time.Duration) { store.ahead.Add(int64(d)) }
}

func wantStartError(f fixture, m Log, p predicate.Predicate, want error) error {
	f.Helper()
	_, err := Collect(m.Read(m.Ctx, p))
	WantError(f, err, want)
	_, err = Collect(m.Follow(m.Ctx, p))
	WantError(f, err, want)
	_, err = m.AddListener(m.Ctx, p, func(context.Context, kfka.Message) error { return nil })
	WantError(f, err, want)
	return err
}

func resumeAfterEvictionReportsLoss(f fixture) {
	evicting := f.retaining(evict.Policy{MaxCount: 50})
	evicting.Fill(100, kfka.Message{Topic: "t"})
	Equal(f, "deleted", evicting.Sweep(), 50)

	m, all := f.manager(), predicate.All()
	lost, _ := errors.AsType[*kfka.HistoryLostError](wantStartError(f, m, all.After(10), kfka.ErrHistoryLost))
	Equal(f, "the position and the oldest left", [2]int64{lost.After, lost.Oldest}, [2]int64{10, 51})
	_ = wantStartError(f, m, all.After(49), kfka.ErrHistoryLost)
	_ = wantStartError(f, m, all.After(9999), kfka.ErrBeyondHead)
	_ = wantStartError(f, m, all.LastSeenID("abc"), kfka.ErrUnknownID)
	for _, p := range []predicate.Predicate{all.After(50), all.FromStart(), all.Rewind(1000), all.Since(time.Time{})} {
		WantSeqs(f, m.Listen(p).All(), Range(51, 100)...)
	}

	// Accepting the loss works even if more expires first, as it does on a busy log.
	evicting.PutOn("t")
	evicting.Sweep()
	sub, err := m.SubscribeAt(m.Ctx, all, lost.Resume)
	Check(f, err)
	batch, err := sub.Next(m.Ctx)
	Check(f, err)
	Equal(f, "the next Seq", batch.Seq(0), 52)
}

func hiddenBeforeDeleted(f fixture) {
	m, advance := f.aging(evict.Policy{MaxAge: time.Hour})
	m.Put(kfka.Message{ID: "x", Topic: "t"}, kfka.Message{Topic: "t", Time: time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)})
	advance(50 * time.Minute)
	WantSeqs(f, m.History(predicate.All()), 1, 2)
	advance(11 * time.Minute)
	WantSeqs(f, m.History(predicate.All()))
	Equal(f, "stats", m.Figures(), kfka.Stats{LastSeq: 2})
	_, err := m.Get(m.Ctx, "x")
	WantError(f, err, kfka.ErrUnknownID)
	_ = wantStartError(f, m, predicate.All().LastSeenID("x"), kfka.ErrHistoryLost)

	if again := m.Put(kfka.Message{ID: "x", Topic: "the ID is free again"}); again[0].Seq <= 2 {
		f.Fatalf("the expired message's ID got Seq %d", again[0].Seq)
	}
	advance(-61 * time.Minute)
	Equal(f, "rows left to delete", m.Sweep(), 1)
}

func topicsExpireApart(f fixture) {
	m, advance := f.aging(evict.Policy{MaxAge: 3 * time.Hour, TopicMaxAge: map[string]time.Duration{"typing": time.Hour, "audit": 0}})
	m.PutOn("audit", "chat", "typing", "chat", "typing")
	advance(2 * time.Hour)
	Equal(f, "deleted", m.Sweep(), 2)
	WantSeqs(f, m.History(predicate.Topic("chat").After(0)), 2, 4)
	_ = wantStartError(f, m, predicate.Topic("typing").After(3), kfka.ErrHistoryLost)

	// A stored position does not take what was gone from the start for a loss.
	sub, err := m.Subscribe(m.Ctx, predicate.All().FromStart())
	Check(f, err)
	position := sub.PositionAfter(1)
	sub.Close()
	sub, err = m.SubscribeAt(m.Ctx, predicate.All(), position)
	Check(f, err)
	batch, err := sub.Next(m.Ctx)
	Check(f, err)
	Equal(f, "the next Seq", batch.Seq(0), 2)

	advance(2 * time.Hour)
	Equal(f, "deleted", m.Sweep(), 2)
	WantSeqs(f, m.History(predicate.Topic("audit").After(0)), 1)
	sub, err = m.Subscribe(m.Ctx, predicate.All().FromStart())
	Check(f, err)
	m.Retain(evict.Policy{TopicMaxAge: map[string]time.Duration{"added": time.Hour}})
	m.Sweep()
	_, err = m.SubscribeAt(m.Ctx, predicate.All(), sub.Position())
	Check(f, err)
	_, err = m.SubscribeAt(m.Ctx, predicate.All(), position)
	WantError(f, err, kfka.ErrHistoryLost)
	Equal(f, "first seq", m.Figures().FirstSeq, 1)
}

func keepsNewestBytes(f fixture) {
	m := f.retaining(evict.Policy{MaxBytes: 3500})
	m.Fill(10, kfka.Message{Topic: "t", Payload: make([]byte, 1000)})
	const size = generatedIDBytes + len("t") + len("{}") + 1000
	Equal(f, "stats", m.Figures(), kfka.Stats{Count: 3, Bytes: int64(3 * size), FirstSeq: 8, LastSeq: 10})
	Equal(f, "deleted", m.Sweep(), 7)
}

func overtakenListenerReportsLoss(f fixture) {
	m := f.manager()
	m.Fill(1000, kfka.Message{Topic: "t"})
	entered, release := make(chan struct{}), make(chan struct{})
	var last int64
	slow := m.Add(predicate.All().FromStart(), func(_ context.Context, msg kfka.Message) error {
		if msg.Seq != last+1 {
			return errors.New("a message was skipped")
		}
		last = msg.Seq
		if last == 1 {
			close(entered)
			<-release
		}
		return nil
	})
	quiet := m.Listen(predicate.Topic("quiet"))
	<-entered
	Check(f, f.manager().Clear(m.Ctx))
	close(release)
	<-slow.Done()
	WantError(f, slow.Err(), kfka.ErrHistoryLost)
	m.PutOn("quiet")
	WantSeqs(f, quiet.All(), 1001)
}

// overtaken is a store on which something happens before the first call of Entries.
type overtaken struct {
	kfka.MessageStore
	meanwhile func()
}

func (s overtaken) Entries(ctx context.Context, ranges ...contract.Range) ([]contract.Entry, error) {
	s.meanwhile()
	return s.MessageStore.Entries(ctx, ranges...)
}

func readBesideASweep(f fixture) {
	policy := evict.Policy{MaxCount: 100, Interval: time.Hour}
	sweeper := f.retaining(policy)
	sweeper.Fill(160, kfka.Message{Topic: "t"})
	reader := New(f, overtaken{f.open(), sync.OnceFunc(func() { sweeper.Sweep() })}, kfka.WithRetention(policy))
	WantSeqs(f, reader.History(predicate.All()), Range(61, 160)...)
}

// withoutLedger is a wrapper that drops its store's ledger.
type withoutLedger struct{ kfka.MessageStore }

func (s withoutLedger) Abilities() contract.Abilities {
	abilities := s.MessageStore.Abilities()
	abilities.Ledger = nil
	return abilities
}

func wrapperKeepsUnconsumed(f fixture) {
	policy := kfka.WithRetention(evict.Policy{MaxCount: 1, WaitForConsumers: true, Interval: time.Hour})
	store := f.open()
	_, err := kfka.New(f.Context(), withoutLedger{store}, policy)
	WantError(f, err, errors.ErrUnsupported)
	if !strings.Contains(err.Error(), "Ledger") {
		f.Fatalf("the error does not name what is missing: %v", err)
	}

	createGroup(f, f.ledger(store), "slow", 1)
	m := New(f, struct{ kfka.MessageStore }{store}, policy)
	m.Fill(10, kfka.Message{Topic: "t"})
	Equal(f, "deleted", m.Sweep(), 0)
	Equal(f, "count", m.Figures().Count, 10)
}

func tickerDeletes(f fixture) {
	store := f.open()
	m := New(f, store, kfka.WithRetention(evict.Policy{MaxAge: 20 * time.Millisecond, Interval: 10 * time.Millisecond}))
	m.Fill(2500, kfka.Message{Topic: "t"})
	Eventually(f, "the rows are gone", func() bool {
		rows, err := store.Entries(m.Ctx, contract.Range{Through: 2500, Limit: 1})
		Check(f, err)
		return len(rows) == 0
	})
}

// wrongClock is a store in which some rows were appended while the clock was a year ahead.
type wrongClock struct {
	*fastForward
	first, last int64
}

func (s wrongClock) Entries(ctx context.Context, ranges ...contract.Range) ([]contract.Entry, error) {
	entries, err := s.fastForward.Entries(ctx, ranges...)
	for i := range entries {
		if e := &entries[i]; s.first <= e.Seq && e.Seq <= s.last {
			e.Appended = e.Appended.AddDate(1, 0, 0)
		}
	}
	return entries, err
}

func futureRowsAgeWithTheNext(f fixture) {
	store := wrongClock{fastForward: &fastForward{MessageStore: f.open()}, first: 2, last: 100}
	policy := kfka.WithRetention(evict.Policy{MaxAge: time.Hour, Interval: time.Hour})
	New(f, store).Fill(100, kfka.Message{Topic: "t"})
	Equal(f, "deleted early", New(f, store, policy).Sweep(), 0)
	store.ahead.Store(int64(2 * time.Hour))
	Equal(f, "deleted with no later row", New(f, store, policy).Sweep(), 1)
	New(f, store).PutOn("t")
	Equal(f, "deleted with the later row", New(f, store, policy).Sweep(), 100)
}
