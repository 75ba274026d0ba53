package evict_test

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kfka-go/eventlog/consumer"
	"github.com/kfka-go/eventlog/evict"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/predicate"
	"github.com/kfka-go/eventlog/store/memory"
)

// withPolicy runs test on an empty log in a synctest bubble, where sleeping only moves the clock.
func withPolicy(t *testing.T, policy evict.Policy, test func(t *testing.T, m Log)) {
	synctest.Test(t, func(t *testing.T) {
		m := New(t, memory.New(), kfka.WithRetention(policy))
		m.Ctx = t.Context() // the usual deadline would pass when the clock moves
		test(t, m)
	})
}

// wantKept sweeps, and checks the Seqs that are left.
func wantKept(m Log, seqs ...int64) {
	m.T.Helper()
	m.Sweep()
	WantSeqs(m.T, m.History(predicate.All()), seqs...)
}

func keyed(topic, key string) kfka.Message { return kfka.Message{Topic: topic, Key: key} }

func TestZeroPolicyKeepsEverything(t *testing.T) {
	withPolicy(t, evict.Policy{}, func(_ *testing.T, m Log) {
		m.Put(keyed("t", "k"), keyed("t", "k"))
		time.Sleep(time.Hour)
		wantKept(m, 1, 2)
	})
}

func TestMaxAgeCountsFromAppendingAndNotFromAMessagesTime(t *testing.T) {
	withPolicy(t, evict.Policy{MaxAge: time.Minute}, func(_ *testing.T, m Log) {
		m.Put(kfka.Message{Topic: "t", Time: time.Now().AddDate(1, 0, 0)})
		time.Sleep(59 * time.Second)
		m.Put(kfka.Message{Topic: "t", Time: time.Now().AddDate(-1, 0, 0)})
		wantKept(m, 1, 2)
		time.Sleep(2 * time.Second)
		wantKept(m, 2)
	})
}

func TestTopicMaxAgeShortensLengthensOrLiftsMaxAge(t *testing.T) {
	policy := evict.Policy{MaxAge: time.Minute, TopicMaxAge: ages{"short": time.Second, "long": 5 * time.Minute, "exempt": 0}}
	withPolicy(t, policy, func(_ *testing.T, m Log) {
		m.PutOn("exempt", "long", "plain", "short")
		time.Sleep(2 * time.Second)
		wantKept(m, 1, 2, 3)
		time.Sleep(time.Minute)
		wantKept(m, 1, 2)
		time.Sleep(5 * time.Minute)
		wantKept(m, 1)
	})
}

func TestMaxCountKeepsTheNewestEvenOfTopicsExemptFromAge(t *testing.T) {
	withPolicy(t, evict.Policy{MaxCount: 2, TopicMaxAge: ages{"exempt": 0}}, func(_ *testing.T, m Log) {
		m.PutOn("exempt", "a", "b", "exempt")
		wantKept(m, 3, 4)
	})
}

func TestMaxBytesKeepsTheNewestThatFit(t *testing.T) {
	withPolicy(t, evict.Policy{MaxBytes: 2500}, func(_ *testing.T, m Log) {
		m.Fill(4, kfka.Message{Topic: "t", Payload: make([]byte, 1000)})
		wantKept(m, 3, 4)
	})
}

func TestAnyOneLimitExpiresAMessage(t *testing.T) {
	withPolicy(t, evict.Policy{MaxAge: time.Minute, MaxCount: 2}, func(_ *testing.T, m Log) {
		m.PutOn("t", "t", "t")
		wantKept(m, 2, 3)
		time.Sleep(2 * time.Minute)
		wantKept(m)
	})
}

func TestCompactDeletesOnlySupersededMessagesOfItsTopics(t *testing.T) {
	withPolicy(t, evict.Policy{Compact: []string{"state"}}, func(_ *testing.T, m Log) {
		m.Put(keyed("state", "a"), keyed("state", "b"), keyed("state", "a"))
		m.Put(keyed("plain", "a"), keyed("plain", "a"))
		m.PutOn("state", "state")
		wantKept(m, 2, 3, 4, 5, 6, 7)
	})
}

func TestCompactedTopicExpiresOnlyByItsOwnAge(t *testing.T) {
	policy := evict.Policy{
		MaxAge: time.Minute, MaxCount: 1, Compact: []string{"state", "cache"}, TopicMaxAge: ages{"cache": 5 * time.Minute},
	}
	withPolicy(t, policy, func(_ *testing.T, m Log) {
		m.Put(keyed("state", "k"), keyed("cache", "k"))
		m.PutOn("plain", "plain")
		wantKept(m, 1, 2, 4)
		time.Sleep(2 * time.Minute)
		wantKept(m, 1, 2)
		time.Sleep(5 * time.Minute)
		wantKept(m, 1)
	})
}

func TestTombstoneStaysForTombstoneAge(t *testing.T) {
	withPolicy(t, evict.Policy{Compact: []string{"state"}, TombstoneAge: time.Minute}, func(_ *testing.T, m Log) {
		m.Put(keyed("state", "k"), kfka.Message{Topic: "state", Key: "k", Tombstone: true})
		time.Sleep(59 * time.Second)
		wantKept(m, 2)
		time.Sleep(time.Minute)
		wantKept(m)
	})
}

func TestWaitForConsumersHoldsTheLogUntilTheConsumerIsDeleted(t *testing.T) {
	withPolicy(t, evict.Policy{MaxAge: time.Minute, MaxCount: 1, WaitForConsumers: true}, func(t *testing.T, m Log) {
		c, err := consumer.Open(m.Ctx, m.Manager, "abandoned", predicate.All())
		Check(t, err)
		Check(t, c.Close(m.Ctx))
		m.PutOn("t", "t")
		time.Sleep(2 * time.Minute)
		wantKept(m, 1, 2)
		Check(t, consumer.Delete(m.Ctx, m.Manager, "abandoned"))
		wantKept(m)
	})
}

func TestExpiredMessagesAreHiddenAtOnceAndDeletedAtTheInterval(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var deleted atomic.Int64
		hooks := kfka.Hooks{Evict: func(n int64, _ error) { deleted.Add(n) }}
		m := New(t, memory.New(), kfka.WithHooks(hooks), kfka.WithRetention(evict.Policy{MaxCount: 1, Interval: time.Minute}))
		m.PutOn("t", "t", "t")
		WantSeqs(t, m.History(predicate.All()), 3)
		time.Sleep(59 * time.Second)
		Equal(t, "deleted before the interval", deleted.Load(), 0)
		time.Sleep(2 * time.Second)
		Equal(t, "deleted after the interval", deleted.Load(), 2)
	})
}
