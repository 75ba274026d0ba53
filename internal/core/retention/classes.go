package retention

import (
	"iter"
	"maps"
	"time"

	"github.com/kfka-go/eventlog/evict"
	"github.com/kfka-go/eventlog/store/contract"
)

// A class is the messages under one floor of the horizon. It is named for its
// topic, which is never empty, or is that of all other topics.
const others = ""

type policy struct{ evict.Policy }

func (p policy) keepsEverything() bool {
	return p.MaxAge == 0 && p.MaxCount == 0 && p.MaxBytes == 0 && len(p.TopicMaxAge) == 0
}

func (p policy) maxAge(class string) time.Duration {
	if age, ok := p.TopicMaxAge[class]; ok {
		return age
	}
	return p.MaxAge
}

func (p policy) overSize(st contract.State) bool {
	return p.MaxCount > 0 && st.Count() > p.MaxCount || p.MaxBytes > 0 && st.Bytes() > p.MaxBytes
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

// successor returns a copy to change, with a floor for each of the policy's topics.
func successor(h contract.Horizon, p policy) contract.Horizon {
	next := h.Clone()
	for topic, age := range p.TopicMaxAge {
		t := h.FloorOf(topic)
		t.Age = age
		t.Brief = age > 0 && (p.MaxAge == 0 || age < p.MaxAge)
		next.Topics[topic] = t
	}
	next.Version++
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
	h.Count++
	h.Bytes += e.Size
}
