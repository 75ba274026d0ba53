package kfka_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/kfka-go/eventlog/evict"
	"github.com/kfka-go/eventlog/internal/test/testdb"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/predicate"
	"github.com/kfka-go/eventlog/store/contract"
	"github.com/kfka-go/eventlog/store/memory"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// observed is the memory store, with its calls counted and a hook around Commit.
type observed struct {
	*memory.Store
	appends, reads, states atomic.Int64
	failure                atomic.Pointer[error] // of State
	around                 func(ctx context.Context, recs []contract.Record, write func() error) error
}

func observe() *observed { return &observed{Store: memory.New()} }

func (s *observed) Commit(ctx context.Context, c contract.Commit) (first int64, err error) {
	s.appends.Add(1)
	if s.around == nil {
		return s.Store.Commit(ctx, c)
	}
	err = s.around(ctx, c.Records, func() error {
		first, err = s.Store.Commit(ctx, c)
		return err
	})
	return first, err
}

func (s *observed) Read(ctx context.Context, q contract.Query) (contract.Page, error) {
	s.reads.Add(1)
	return s.Store.Read(ctx, q)
}

func (s *observed) State(ctx context.Context) (contract.State, error) {
	s.states.Add(1)
	if err := s.failure.Load(); err != nil {
		return contract.State{}, *err
	}
	return s.Store.State(ctx)
}

// slow makes each commit take a second.
func slow(ctx context.Context, _ []contract.Record, write func() error) error {
	select {
	case <-time.After(time.Second):
		return write()
	case <-ctx.Done():
		return fmt.Errorf("%w: %w", kfka.ErrOutcomeUnknown, ctx.Err())
	}
}

func TestInvalidMessagesNameTheFieldAndWriteNothing(t *testing.T) {
	m := New(t, memory.New(), kfka.WithMaxPayload(10))
	long, many := strings.Repeat("x", 256), map[string]string{}
	for i := range 65 {
		many[fmt.Sprint(i)] = ""
	}
	for cause, msg := range map[string]kfka.Message{
		"topic is empty": {},
		"topic is 256 bytes, over the limit of 255": {Topic: long},
		"type is 256 bytes, over the limit of 255":  {Topic: "t", Type: long},
		`ID "a\x00" holds a control character`:      {Topic: "t", ID: "a\x00"},
		`topic "\xff" is not valid UTF-8`:           {Topic: "\xff"},
		"payload is 11 bytes, over the limit of 10": {Topic: "t", Payload: make([]byte, 11)},
		"65 properties, over the limit of 64":       {Topic: "t", Properties: many},
		"16385 bytes together, over the limit":      {Topic: "t", Properties: map[string]string{"k": strings.Repeat("v", 16<<10)}},
		"property name is empty":                    {Topic: "t", Properties: map[string]string{"": "v"}},
		`property "k" is not valid UTF-8`:           {Topic: "t", Properties: map[string]string{"k": "\xff"}},
		"the year 10000":                            {Topic: "t", Time: time.Date(10000, 6, 1, 0, 0, 0, 0, time.UTC)},
	} {
		_, err := m.PublishAll(m.Ctx, []kfka.Message{{Topic: "fine"}, msg})
		if !errors.Is(err, kfka.ErrInvalidMessage) || !strings.Contains(err.Error(), cause) || !strings.Contains(err.Error(), "index 1") {
			t.Errorf("got %v, want %q", err, cause)
		}
	}
	Equal(t, "stats", m.Figures(), kfka.Stats{})
}

func TestInvalidOptionsAreNamed(t *testing.T) {
	for cause, opt := range map[string]kfka.Option{
		"MaxAge may not be below 0":   kfka.WithRetention(evict.Policy{MaxAge: -1}),
		`TopicMaxAge["t"]`:            kfka.WithRetention(evict.Policy{TopicMaxAge: map[string]time.Duration{"t": -1}}),
		"TopicMaxAge: topic is empty": kfka.WithRetention(evict.Policy{TopicMaxAge: map[string]time.Duration{"": 1}}),
		"WithMaxPayload: 0":           kfka.WithMaxPayload(0),
		"WithCompression":             kfka.WithCompression(nil),
		"WithIDGenerator":             kfka.WithIDGenerator(nil),
		"WithLogger":                  kfka.WithLogger(nil),
	} {
		if _, err := kfka.New(t.Context(), memory.New(), opt); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want %q", err, cause)
		}
	}
}

func TestRepeatedGeneratedIDIsAnError(t *testing.T) {
	m := New(t, memory.New(), kfka.WithIDGenerator(func() string { return "same" }))
	Equal(t, "ID", m.PutOn("t")[0].ID, "same")
	_, err := m.Publish(m.Ctx, kfka.Message{Topic: "t"})
	WantError(t, err, kfka.ErrIDConflict)
}

func TestCallersShareACommitButNotARefusal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, refusal := observe(), errors.New("the database objects")
		store.around = func(ctx context.Context, recs []contract.Record, write func() error) error {
			if slices.ContainsFunc(recs, func(r contract.Record) bool { return r.Topic == "bad" }) {
				return refusal
			}
			return slow(ctx, recs, write)
		}
		m := New(t, store)
		publishAtOnce := func(topics []string) {
			var wg sync.WaitGroup
			for _, topic := range topics {
				wg.Go(func() {
					if _, err := m.Publish(m.Ctx, kfka.Message{Topic: topic}); errors.Is(err, refusal) != (topic == "bad") {
						t.Errorf("%s: %v", topic, err)
					}
				})
			}
			wg.Wait()
		}
		good := slices.Repeat([]string{"good"}, 50)
		publishAtOnce(good)
		if store.appends.Load() > 2 {
			t.Errorf("50 callers took %d commits", store.appends.Load())
		}
		publishAtOnce(slices.Concat(good, []string{"bad"}, good))
		Equal(t, "count", m.Figures().Count, 150)
	})
}

func TestCancelledPublishSaysWhetherItMayHaveBeenWritten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := observe()
		store.around = slow
		m := New(t, store)
		publish := func() (kfka.Message, error) {
			ctx, cancel := context.WithTimeout(m.Ctx, 100*time.Millisecond)
			defer cancel()
			return m.Publish(ctx, kfka.Message{Topic: "t"})
		}
		inFlight, err := publish()
		WantError(t, err, kfka.ErrOutcomeUnknown)
		WantError(t, err, context.DeadlineExceeded)
		_, err = publish() // still queued behind the first
		if errors.Is(err, kfka.ErrOutcomeUnknown) {
			t.Fatalf("a publish that never left the queue got %v, want a certain failure", err)
		}
		WantError(t, err, context.DeadlineExceeded)

		WantSeqs(t, m.Put(inFlight), 1)
		Equal(t, "count", m.Figures().Count, 1)
	})
}

func TestLargeGroupsOverlapButNeverOvertakeAnAbandonedOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := observe()
		store.around = func(ctx context.Context, recs []contract.Record, write func() error) error {
			if recs[0].Topic == "slow" {
				return slow(ctx, recs, write)
			}
			return write()
		}
		m, large := New(t, store), kfka.Message{Topic: "large", Payload: make([]byte, 1<<20)}
		ctx, giveUp := context.WithCancel(m.Ctx)
		failed := make(chan error)
		go func() {
			_, err := m.Publish(ctx, kfka.Message{Topic: "slow"})
			failed <- err
		}()
		synctest.Wait()
		WantSeqs(t, m.Put(large), 1)
		giveUp()
		WantError(t, <-failed, kfka.ErrOutcomeUnknown)
		WantSeqs(t, m.Put(large), 3)
	})
}

func TestLostAnswerIsRepairedWithoutADuplicate(t *testing.T) {
	store := observe()
	store.around = func(_ context.Context, recs []contract.Record, write func() error) error {
		if len(recs) == 0 { // the commit that makes the found messages durable
			return write()
		}
		return errors.Join(kfka.ErrOutcomeUnknown, write())
	}
	m := New(t, store)
	in := m.Listen(predicate.All())
	WantSeqs(t, m.PutOn("t", "t"), 1, 2)
	WantSeqs(t, in.All(), 1, 2)
}

type decimal struct{}

func (decimal) Marshal(n int) ([]byte, error) { return []byte("#" + strconv.Itoa(n)), nil }
func (decimal) Unmarshal(b []byte) (int, error) {
	return strconv.Atoi(strings.TrimPrefix(string(b), "#"))
}

func TestTypedUsesItsCodecAndStopsAtWhatItCannotDecode(t *testing.T) {
	m := New(t, memory.New())
	numbers := kfka.NewTyped[int](m.Manager).WithCodec(decimal{})
	sum := 0
	l, err := numbers.AddListener(m.Ctx, predicate.All(), func(_ context.Context, e kfka.Event[int]) error {
		sum += e.Value
		return nil
	})
	Check(t, err)
	sent, err := numbers.Publish(m.Ctx, kfka.Message{Topic: "t"}, 7)
	Check(t, err)
	got, err := numbers.Get(m.Ctx, sent.ID)
	Check(t, err)
	Equal(t, "payload and value", fmt.Sprint(string(got.Payload), " ", got.Value), "#7 7")

	m.Put(kfka.Message{Topic: "t", Payload: []byte("seven")})
	<-l.Done()
	WantError(t, l.Err(), strconv.ErrSyntax)
	events, err := Collect(numbers.Follow(m.Ctx, predicate.All().FromStart()))
	WantError(t, err, strconv.ErrSyntax)
	Equal(t, "sum and events", [2]int{sum, len(events)}, [2]int{7, 1})

	_, err = kfka.NewTyped[func()](m.Manager).Publish(m.Ctx, kfka.Message{Topic: "t"}, func() {})
	WantError(t, err, kfka.ErrInvalidMessage)
}

func TestTypedPublishesInATransaction(t *testing.T) {
	l := testdb.SQLite(t)
	m := l.Manager(t)
	numbers := kfka.NewTyped[int](m.Manager)
	tx, err := l.DB(t).BeginTx(m.Ctx, nil)
	Check(t, err)
	defer tx.Rollback()
	Check(t, numbers.PublishTx(m.Ctx, tx, kfka.Event[int]{Topic: "t", Value: 7}))
	Check(t, tx.Commit())
	for event, err := range numbers.Follow(m.Ctx, predicate.All().FromStart()) {
		Check(t, err)
		Equal(t, "the value", event.Value, 7)
		break
	}
}
