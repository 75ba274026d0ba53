package evict

import (
	"iter"
	"maps"

	"github.com/kfka-go/eventlog/predicate"
)

// Horizon divides a log into expired and live messages. Its floors only rise.
//
// Each topic that has ever had an age of its own has a floor of its own, and all
// other topics share one. A floor is the Seq of the last message that expired
// under it, so a reader below a floor has really missed something.
type Horizon struct {
	Floor  int64
	Topics map[string]int64 // read-only once the Horizon is shared
	// Count and Bytes total every message that has ever expired.
	Count, Bytes int64
	// Version rises by one with each change.
	Version int64
}

// others is the class of the topics that share Horizon.Floor. Any other class
// is a topic's name, which is never empty.
const others = ""

// Hides reports whether the message has expired.
func (h Horizon) Hides(topic string, seq int64) bool { return seq <= h.floor(topic) }

// Floors yields each floor under which the filter could match a message.
func (h Horizon) Floors(filter predicate.Predicate) iter.Seq[int64] {
	return func(yield func(int64) bool) {
		if !h.confines(filter) && !yield(h.Floor) {
			return
		}
		for topic, floor := range h.Topics {
			if filter.AllowsTopic(topic) && !yield(floor) {
				return
			}
		}
	}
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

func (h Horizon) floor(class string) int64 {
	if floor, own := h.Topics[class]; own {
		return floor
	}
	return h.Floor
}

// successor returns a copy to change, with a floor for each of the policy's topics.
func (h Horizon) successor(p Policy) Horizon {
	topics := make(map[string]int64, len(h.Topics))
	for topic := range p.TopicMaxAge {
		topics[topic] = h.Floor
	}
	maps.Copy(topics, h.Topics)
	h.Topics = topics
	h.Version++
	return h
}

// expire hides e, which must be the oldest live message of its class.
func (h *Horizon) expire(e Entry) {
	if h.class(e.Topic) == others {
		h.Floor = e.Seq
	} else {
		h.Topics[e.Topic] = e.Seq
	}
	h.Count++
	h.Bytes += e.Size
}
