package contract

import (
	"maps"
	"math"
	"slices"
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
	// Count and Bytes total every message that has expired or been removed.
	Count, Bytes int64
	// Policy is the log's retention policy as JSON, or empty if it has none. It is a part
	// of the horizon, so that no sweep can store what it has worked out under another policy.
	Policy string
	Marks
	// Version rises by one with each change.
	Version int64
}

// Marks are the parts of a [Horizon] that hide no message. A store may keep them as JSON.
type Marks struct {
	// Retired stands for the topics that no longer have floors of their own.
	Retired Retired `json:"retired,omitzero"`
	// Spared is what the limits on size have passed over, because its topic is compacted.
	Spared Spared `json:"spared,omitzero"`
	// LastRemoved is the highest Seq that has been erased or compacted.
	LastRemoved int64 `json:"last_removed,omitzero"`
	// Erasures counts the steps of erasure, and no Seq above LastErased is affected by them.
	Erasures   int64 `json:"erasures,omitzero"`
	LastErased int64 `json:"last_erased,omitzero"`
	// Every row that is superseded by a message up to Compacted is gone.
	// No row is gone that is superseded only by messages above Compacting.
	Compacted  int64 `json:"compacted,omitzero"`
	Compacting int64 `json:"compacting,omitzero"`
	// Purged is when old tombstones and stubs were last looked for.
	Purged time.Time `json:"purged,omitzero"`
}

// Spared totals the live messages up to a Seq.
type Spared struct {
	Through int64 `json:"through"`
	Count   int64 `json:"count"`
	Bytes   int64 `json:"bytes"`
}

// TopicFloor is the floor of one topic.
type TopicFloor struct {
	Floor int64 `json:"floor"`
	// Inherited and Retired are the horizon's Floor and Retired at the time when the topic left them.
	Inherited int64   `json:"inherited"`
	Retired   Retired `json:"retired,omitzero"`
	// Trimmed is the topic's last message that expired for another reason than its age.
	Trimmed int64 `json:"trimmed,omitzero"`
	// Compact says that the topic is compacted. LastTombstone is its last tombstone that has been removed for its age.
	Compact       bool  `json:"compact,omitzero"`
	LastTombstone int64 `json:"last_tombstone,omitzero"`
	// Age is the topic's limit on age, or 0 for none. Brief says that the other topics are kept for longer.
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

// FloorOf returns the topic's own floor, or the floor that the topic would get now.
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

// LastTombstone returns the last tombstone that has been removed for its age, of the filter's topics.
func (h Horizon) LastTombstone(filter predicate.Predicate) (last int64) {
	for topic, t := range h.Topics {
		if t.LastTombstone > last && filter.AllowsTopic(topic) {
			last = t.LastTombstone
		}
	}
	return last
}

// Compacts reports whether the filter can match a message of a compacted topic.
func (h Horizon) Compacts(filter predicate.Predicate) bool {
	for topic, t := range h.Topics {
		if t.Compact && filter.AllowsTopic(topic) {
			return true
		}
	}
	return false
}

// CompactsAll reports whether the filter can match only messages of compacted topics.
func (h Horizon) CompactsAll(filter predicate.Predicate) bool {
	topics := filter.TermsIn(predicate.FieldTopic)
	return topics != nil && !slices.ContainsFunc(topics, func(t predicate.Term) bool { return !h.Topics[t.Value].Compact })
}

// Deduct takes a live message out of the totals, as it expires or is removed.
func (h *Horizon) Deduct(e Entry) {
	h.Count++
	h.Bytes += e.Size
	if e.Seq <= h.Spared.Through {
		h.Spared.Count--
		h.Spared.Bytes -= e.Size
	}
}

// NoteRemoved accounts for rows that are erased or compacted.
func (h *Horizon) NoteRemoved(rows []Entry) {
	for _, e := range rows {
		h.LastRemoved = max(h.LastRemoved, e.Seq)
		if !h.Hides(e.Topic, e.Seq) {
			h.Deduct(e)
		}
	}
}

// confines reports whether the filter can match only topics with floors of their own.
func (h Horizon) confines(filter predicate.Predicate) bool {
	if len(h.Topics) == 0 {
		return false
	}
	return filter.Terms(func(k predicate.Term) int {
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

// Union returns floors that hide what either horizon does. It has no totals, and of the marks only Retired.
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
				Compact: a.Compact || b.Compact, LastTombstone: max(a.LastTombstone, b.LastTombstone),
			}
		}
	}
	return union
}
