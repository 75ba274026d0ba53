package contract

import (
	"maps"
	"math"
	"time"

	"github.com/kfka-go/eventlog/predicate"
)

// Horizon divides a log into expired and live messages. A store keeps it as it is.
//
// A topic with an age of its own has a floor of its own, and all other topics
// share one. A floor is the Seq of the last message that expired under it, so a
// reader below a floor has really missed something.
type Horizon struct {
	Floor  int64
	Topics map[string]TopicFloor // read-only once the Horizon is shared
	// Retired stands for the topics that no longer have floors of their own.
	Retired Retired
	// LastRemoved is the highest Seq that a live [Removal] has deleted.
	LastRemoved int64
	// Count and Bytes total every message that has expired or been removed.
	Count, Bytes int64
	// Version rises by one with each change.
	Version int64
}

// TopicFloor is the floor of one topic.
type TopicFloor struct {
	Floor int64 `json:"floor"`
	// Inherited and Retired are the horizon's Floor and Retired at the time when the topic left them.
	Inherited int64   `json:"inherited"`
	Retired   Retired `json:"retired,omitzero"`
	// Trimmed is its last message that expired for another reason than its age.
	Trimmed int64 `json:"trimmed,omitzero"`
	// Age is its limit, or 0 for none. Brief says that the other topics are kept for longer.
	Age   time.Duration `json:"age,omitzero"`
	Brief bool          `json:"brief,omitzero"`
}

// Retired counts topics that have gone back to the shared floor, and keeps the
// highest of their floors. It hides nothing, but a reader below it may have missed something.
type Retired struct {
	Topics int64 `json:"topics"`
	Floor  int64 `json:"floor"`
}

func (r Retired) union(other Retired) Retired {
	return Retired{Topics: max(r.Topics, other.Topics), Floor: max(r.Floor, other.Floor)}
}

// Hides reports whether the message has expired.
func (h Horizon) Hides(topic string, seq int64) bool { return seq <= h.FloorOf(topic).Floor }

// MayHaveDeleted reports whether eviction or removal can explain that a row is gone.
// If neither can, the log has been restored to before that row.
func (h Horizon) MayHaveDeleted(seq int64) bool {
	_, floor := h.Bounds(predicate.All())
	return seq <= max(floor, h.LastRemoved)
}

// FloorOf returns the topic's own floor, or the one that it would get now.
func (h Horizon) FloorOf(topic string) TopicFloor {
	if t, own := h.Topics[topic]; own {
		return t
	}
	return TopicFloor{Floor: h.Floor, Inherited: h.Floor, Retired: h.Retired}
}

// Bounds returns the Seq up to which all of the filter's matches have expired,
// and the Seq above which none has.
func (h Horizon) Bounds(filter predicate.Predicate) (all, some int64) {
	all, some = h.Floor, max(h.Floor, h.Retired.Floor)
	if h.confines(filter) {
		all, some = math.MaxInt64, 0
	}
	for topic, t := range h.Topics {
		if filter.AllowsTopic(topic) {
			all = min(all, t.Floor)
			some = max(some, t.Floor, t.Retired.Floor)
		}
	}
	return min(all, some), some
}

// confines reports whether the filter can match only topics with floors of their own.
func (h Horizon) confines(filter predicate.Predicate) bool {
	if len(h.Topics) == 0 {
		return false
	}
	return filter.Keys(func(k predicate.Key) int {
		_, own := h.Topics[k.Value]
		if k.Field == predicate.FieldTopic && (own || !filter.AllowsTopic(k.Value)) {
			return 1
		}
		return -1
	}) != nil
}

// Clone returns a copy whose Topics may be changed.
func (h Horizon) Clone() Horizon {
	topics := make(map[string]TopicFloor, len(h.Topics))
	maps.Copy(topics, h.Topics)
	h.Topics = topics
	return h
}

// Union returns floors that hide what either horizon does. It has no totals.
func (h Horizon) Union(other Horizon) Horizon {
	union := Horizon{
		Floor:   max(h.Floor, other.Floor),
		Topics:  map[string]TopicFloor{},
		Retired: h.Retired.union(other.Retired),
	}
	for _, topics := range []map[string]TopicFloor{h.Topics, other.Topics} {
		for topic := range topics {
			a, b := h.FloorOf(topic), other.FloorOf(topic)
			union.Topics[topic] = TopicFloor{
				Floor: max(a.Floor, b.Floor), Inherited: max(a.Inherited, b.Inherited), Retired: a.Retired.union(b.Retired),
				Trimmed: max(a.Trimmed, b.Trimmed), Age: max(a.Age, b.Age), Brief: a.Brief || b.Brief,
			}
		}
	}
	return union
}
