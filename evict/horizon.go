package evict

import (
	"iter"
	"maps"
	"math"

	"github.com/kfka-go/eventlog/predicate"
)

// Horizon divides a log into expired and live messages. Its floors only rise.
//
// Each topic that has ever had an age of its own has a floor of its own, and all
// other topics share one. A floor is the Seq of the last message that expired
// under it, so a reader below a floor has really missed something.
type Horizon struct {
	Floor  int64
	Topics map[string]TopicFloor // read-only once the Horizon is shared
	// Count and Bytes total every message that has ever expired.
	Count, Bytes int64
	// Version rises by one with each change.
	Version int64
}

// TopicFloor is the floor of one topic.
type TopicFloor struct {
	Floor int64 `json:"floor"`
	// Inherited is the shared floor at the time when the topic left it.
	Inherited int64 `json:"inherited"`
}

// others is the class of the topics that share Horizon.Floor. Any other class
// is a topic's name, which is never empty.
const others = ""

// Hides reports whether the message has expired.
func (h Horizon) Hides(topic string, seq int64) bool { return seq <= h.floor(topic) }

// Bounds returns the Seq up to which all of the filter's matches have expired,
// and the Seq above which none has.
func (h Horizon) Bounds(filter predicate.Predicate) (all, some int64) {
	if all, some = h.Floor, h.Floor; h.confines(filter) {
		all, some = math.MaxInt64, 0
	}
	for topic, t := range h.Topics {
		if filter.AllowsTopic(topic) {
			all, some = min(all, t.Floor), max(some, t.Floor)
		}
	}
	return min(all, some), some
}

// ExpiredAfter sums how far the filter's floors have risen beyond seq. It grows
// exactly when more expires there that the filter could match.
func (h Horizon) ExpiredAfter(filter predicate.Predicate, seq int64) (sum int64) {
	shared := h.Floor
	if h.confines(filter) {
		shared = 0
	}
	for topic, t := range h.Topics {
		if filter.AllowsTopic(topic) {
			shared = max(shared, t.Inherited)
			sum += max(0, t.Floor-max(seq, t.Inherited))
		}
	}
	return sum + max(0, shared-seq)
}

// confines reports whether the filter can match only topics with floors of their own.
func (h Horizon) confines(filter predicate.Predicate) bool {
	if len(h.Topics) == 0 {
		return false
	}
	return filter.Keys(func(k predicate.Key) int {
		if k.Field == predicate.FieldTopic && (h.class(k.Value) != others || !filter.AllowsTopic(k.Value)) {
			return 1
		}
		return -1
	}) != nil
}

func (h Horizon) class(topic string) string {
	if _, own := h.Topics[topic]; own {
		return topic
	}
	return others
}

func (h Horizon) classes() iter.Seq[string] {
	return func(yield func(string) bool) {
		if yield(others) {
			maps.Keys(h.Topics)(yield)
		}
	}
}

func (h Horizon) floor(topic string) int64 { return h.topicFloor(topic).Floor }

// successor returns a copy to change, with a floor for each of the policy's topics.
func (h Horizon) successor(p Policy) Horizon {
	next := h.clone()
	for topic := range p.TopicMaxAge {
		next.Topics[topic] = h.topicFloor(topic)
	}
	next.Version++
	return next
}

func (h Horizon) clone() Horizon {
	topics := make(map[string]TopicFloor, len(h.Topics))
	maps.Copy(topics, h.Topics)
	h.Topics = topics
	return h
}

// topicFloor returns the topic's own floor, or the one that it would get now.
func (h Horizon) topicFloor(topic string) TopicFloor {
	if t, own := h.Topics[topic]; own {
		return t
	}
	return TopicFloor{Floor: h.Floor, Inherited: h.Floor}
}

// Union returns floors that hide what either horizon does. It has no totals.
func (h Horizon) Union(other Horizon) Horizon {
	union := Horizon{Floor: max(h.Floor, other.Floor), Topics: map[string]TopicFloor{}}
	for _, topics := range []map[string]TopicFloor{h.Topics, other.Topics} {
		for topic := range topics {
			a, b := h.topicFloor(topic), other.topicFloor(topic)
			union.Topics[topic] = TopicFloor{Floor: max(a.Floor, b.Floor), Inherited: max(a.Inherited, b.Inherited)}
		}
	}
	return union
}

func (h *Horizon) raise(topic string, seq int64) {
	if t, own := h.Topics[topic]; own {
		h.Topics[topic] = TopicFloor{Floor: seq, Inherited: t.Inherited}
	} else {
		h.Floor = seq
	}
}

// expire hides e, which must be the oldest live message of its class.
func (h *Horizon) expire(e Entry) {
	h.raise(e.Topic, e.Seq)
	h.Count++
	h.Bytes += e.Size
}
