package evict_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/kfka-go/eventlog/evict"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
)

type ages = map[string]time.Duration

func topicNames(n int) []string {
	topics := make([]string, n)
	for i := range topics {
		topics[i] = fmt.Sprint("topic ", i)
	}
	return topics
}

func topicAges(n int) ages {
	byTopic := ages{}
	for _, topic := range topicNames(n) {
		byTopic[topic] = time.Hour
	}
	return byTopic
}

func TestValidateNamesTheFieldThatCannotBeUsed(t *testing.T) {
	for want, policy := range map[string]evict.Policy{
		"MaxAge may not be below 0":           {MaxAge: -1},
		"MaxCount may not be below 0":         {MaxCount: -1},
		"MaxBytes may not be below 0":         {MaxBytes: -1},
		"Interval may not be below 0":         {Interval: -1},
		"TombstoneAge may not be below 0":     {TombstoneAge: -1},
		`TopicMaxAge["t"] may not be below 0`: {TopicMaxAge: ages{"t": -1}},
		"TopicMaxAge: topic is empty":         {TopicMaxAge: ages{"": time.Hour}},
		"TopicMaxAge has 1001 topics":         {TopicMaxAge: topicAges(1001)},
		"Compact: topic is empty":             {Compact: []string{"t", ""}},
		"Compact: topic is 256 bytes":         {Compact: []string{strings.Repeat("x", 256)}},
		"Compact has 1001 topics":             {Compact: topicNames(1001)},
	} {
		if err := policy.Validate(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got the error %v, want %q", err, want)
		}
	}
}

func TestValidateAcceptsZeroAndTheLimitsThemselves(t *testing.T) {
	Check(t, evict.Policy{}.Validate())
	Check(t, evict.Policy{TopicMaxAge: ages{"exempt": 0}}.Validate())
	Check(t, evict.Policy{TopicMaxAge: topicAges(1000), Compact: topicNames(1000)}.Validate())
}

func TestMaxAgeOfPrefersATopicsOwnRule(t *testing.T) {
	policy := evict.Policy{
		MaxAge:      time.Hour,
		TopicMaxAge: ages{"short": time.Second, "exempt": 0, "compacted with an age": time.Minute},
		Compact:     []string{"compacted", "compacted with an age"},
	}
	for topic, want := range (ages{
		"plain": time.Hour, "short": time.Second, "exempt": 0, "compacted": 0, "compacted with an age": time.Minute,
	}) {
		Equal(t, "the age of "+topic, policy.MaxAgeOf(topic), want)
	}
}

func TestStringShowsOnlyWhatDecidesWhatIsKept(t *testing.T) {
	Equal(t, "a policy without limits", evict.Policy{Interval: time.Second}.String(), "everything")
	full := evict.Policy{
		MaxAge: time.Hour, TopicMaxAge: ages{"b": 0, "a": time.Second}, MaxCount: 1, MaxBytes: 2,
		Compact: []string{"c"}, TombstoneAge: time.Minute, WaitForConsumers: true,
	}
	const want = `{MaxAge 1h0m0s, TopicMaxAge["a"] 1s, TopicMaxAge["b"] 0s, MaxCount 1, MaxBytes 2, ` +
		`Compact ["c"], TombstoneAge 1m0s, WaitForConsumers}`
	Equal(t, "a policy with every rule", full.String(), want)
}
