package retention

import (
	"cmp"
	"encoding/json"
	jsonv2 "encoding/json/v2"
	"fmt"
	"slices"
	"time"

	"github.com/xhit/go-str2duration/v2"

	"github.com/kfka-go/eventlog/evict"
)

const (
	defaultInterval     = 10 * time.Second
	defaultTombstoneAge = 24 * time.Hour
)

// policy is an [evict.Policy] with the text under which a log stores it.
type policy struct {
	evict.Policy
	text string // empty for a log that has none
}

func (p policy) keepsEverything() bool {
	return p.MaxAge == 0 && p.MaxCount == 0 && p.MaxBytes == 0 && len(p.TopicMaxAge) == 0 && len(p.Compact) == 0
}

func (p policy) compacts(topic string) bool {
	_, found := slices.BinarySearch(p.Compact, topic)
	return found
}

// names reports whether the topic needs a floor of its own.
func (p policy) names(topic string) bool {
	_, hasAge := p.TopicMaxAge[topic]
	return hasAge || p.compacts(topic)
}

func (p policy) maxAge(class string) time.Duration {
	if p.names(class) {
		return p.TopicMaxAge[class]
	}
	return p.MaxAge
}

func (p policy) tombstoneAge() time.Duration { return cmp.Or(p.TombstoneAge, defaultTombstoneAge) }

// keepsTheSame compares all but the interval, which only paces the work.
func (p policy) keepsTheSame(other policy) bool {
	p.Interval, other.Interval = 0, 0
	p.TombstoneAge, other.TombstoneAge = p.tombstoneAge(), other.tombstoneAge()
	return Encode(p.Policy) == Encode(other.Policy)
}

// newPolicy returns a checked copy, which shares no memory with p.
func newPolicy(p evict.Policy) (policy, error) {
	if err := p.Validate(); err != nil {
		return policy{}, err
	}
	return parsePolicy(Encode(p))
}

func parsePolicy(text string) (policy, error) {
	if text == "" {
		return policy{}, nil
	}
	p, err := Decode([]byte(text))
	return policy{Policy: p, text: text}, err
}

// form is a policy as JSON.
type form struct {
	MaxAge           duration            `json:"max_age,omitzero"`
	TopicMaxAge      map[string]duration `json:"topic_max_age,omitempty"`
	MaxCount         int64               `json:"max_count,omitzero"`
	MaxBytes         int64               `json:"max_bytes,omitzero"`
	Compact          []string            `json:"compact,omitempty"`
	TombstoneAge     duration            `json:"tombstone_age,omitzero"`
	WaitForConsumers bool                `json:"wait_for_consumers,omitzero"`
	Interval         duration            `json:"interval,omitzero"`
}

// duration is spelt as in "72h" or "3d".
type duration time.Duration

func (d duration) MarshalText() ([]byte, error) { return []byte(time.Duration(d).String()), nil }

func (d *duration) UnmarshalText(text []byte) error {
	parsed, err := str2duration.ParseDuration(string(text))
	*d = duration(parsed)
	return err
}

// Encode returns the JSON in which a policy is stored, and travels over HTTP.
func Encode(p evict.Policy) string {
	f := form{
		MaxAge: duration(p.MaxAge), TopicMaxAge: map[string]duration{}, MaxCount: p.MaxCount, MaxBytes: p.MaxBytes,
		Compact: slices.Compact(slices.Sorted(slices.Values(p.Compact))), TombstoneAge: duration(p.TombstoneAge),
		WaitForConsumers: p.WaitForConsumers, Interval: duration(p.Interval),
	}
	for topic, age := range p.TopicMaxAge {
		f.TopicMaxAge[topic] = duration(age)
	}
	text, _ := json.Marshal(f) // none of these types can fail
	return string(text)
}

// Decode reads what Encode writes. It refuses a name that it does not know,
// since ignoring a later release's rule could evict what the rule keeps.
func Decode(text []byte) (evict.Policy, error) {
	var f form
	if err := jsonv2.Unmarshal(text, &f, jsonv2.RejectUnknownMembers(true)); err != nil {
		return evict.Policy{}, fmt.Errorf("read the retention policy: %w", err)
	}
	p := evict.Policy{
		MaxAge: time.Duration(f.MaxAge), MaxCount: f.MaxCount, MaxBytes: f.MaxBytes,
		Compact: slices.Compact(slices.Sorted(slices.Values(f.Compact))), TombstoneAge: time.Duration(f.TombstoneAge),
		WaitForConsumers: f.WaitForConsumers, Interval: time.Duration(f.Interval),
	}
	if len(f.TopicMaxAge) > 0 {
		p.TopicMaxAge = map[string]time.Duration{}
	}
	for topic, age := range f.TopicMaxAge {
		p.TopicMaxAge[topic] = time.Duration(age)
	}
	return p, p.Validate()
}
