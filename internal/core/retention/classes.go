package retention

import (
	"iter"
	"maps"
	"slices"

	"github.com/kfka-go/eventlog/store/contract"
)

// A class is the messages under one floor of the horizon. It is named for its
// topic, which is never empty, or else is the class of all other topics.
const others = ""

// overSize reports whether the log exceeds MaxCount or MaxBytes. It does not count the
// messages of compacted topics that those limits have passed over.
func (p policy) overSize(st contract.State) bool {
	spared := st.Horizon.Spared
	overCount := p.MaxCount > 0 && st.Count()-spared.Count > p.MaxCount
	overBytes := p.MaxBytes > 0 && st.Bytes()-spared.Bytes > p.MaxBytes
	return overCount || overBytes
}

func classOf(h contract.Horizon, topic string) string {
	if _, own := h.Topics[topic]; own {
		return topic
	}
	return others
}

func classes(h contract.Horizon) iter.Seq[string] {
	return func(yield func(string) bool) {
		if yield(others) {
			maps.Keys(h.Topics)(yield)
		}
	}
}

func floorOf(h contract.Horizon, class string) int64 { return h.FloorOf(class).Floor }

// successor returns a copy of h with the next version, for the caller to change.
func successor(h contract.Horizon) contract.Horizon {
	next := h.Clone()
	next.Version++
	return next
}

// withFloors returns a successor that has a floor for each of the policy's topics.
func withFloors(h contract.Horizon, p policy) contract.Horizon {
	next := successor(h)
	for _, topic := range slices.AppendSeq(slices.Clone(p.Compact), maps.Keys(p.TopicMaxAge)) {
		t := h.FloorOf(topic)
		t.Age = p.maxAge(topic)
		t.Brief = t.Age > 0 && (p.MaxAge == 0 || t.Age < p.MaxAge)
		t.Compact = p.compacts(topic)
		next.Topics[topic] = t
	}
	return next
}

func raise(h *contract.Horizon, topic string, seq int64) {
	t, own := h.Topics[topic]
	if !own {
		h.Floor = seq
		return
	}
	t.Floor = seq
	h.Topics[topic] = t
}

// noteTrimmed says that the topic's floor has just risen for another reason than its age.
func noteTrimmed(h *contract.Horizon, topic string) {
	if t, own := h.Topics[topic]; own {
		t.Trimmed = t.Floor
		h.Topics[topic] = t
	}
}

// hide expires e, which must be the oldest live message of its class.
func hide(h *contract.Horizon, e contract.Entry) {
	raise(h, e.Topic, e.Seq)
	h.Deduct(e)
}
