package contract

import (
	"cmp"
	"math"
	"time"

	"github.com/kfka-go/eventlog/predicate"
)

// ExpiredAfter sums how far the filter's floors have risen beyond seq. It never
// falls, and it grows when more expires there that the filter could match.
func (h Horizon) ExpiredAfter(filter predicate.Predicate, seq int64) int64 {
	floors, retired := h.risen(filter, seq, func(t TopicFloor) int64 { return t.Floor })
	return floors + retired
}

// ExpiredInReplay is [Horizon.ExpiredAfter] without what short-lived topics have lost to
// their age, up to through. Short-lived topics are the Brief topics or, for a filter that matches only
// topics with floors of their own, all but its longest-lived.
func (h Horizon) ExpiredInReplay(filter predicate.Predicate, seq, through int64) int64 {
	isShortLived := func(t TopicFloor) bool { return t.Brief }
	if h.confines(filter) {
		longest := h.longestAge(filter)
		isShortLived = func(t TopicFloor) bool { return t.Age > 0 && t.Age < longest }
	}
	floors, _ := h.risen(filter, seq, func(t TopicFloor) int64 {
		if isShortLived(t) {
			return t.Trimmed
		}
		return t.Floor
	})
	return floors + h.ExpiredAfter(filter, max(seq, through))
}

// risen sums how far the filter's floors lie beyond seq, and the same for the floors of retired topics.
func (h Horizon) risen(filter predicate.Predicate, seq int64, floorOf func(TopicFloor) int64) (floors, retired int64) {
	var shared int64
	var gone Retired
	if !h.confines(filter) {
		shared, gone = h.Floor, h.Retired
	}
	for topic, t := range h.Topics {
		if filter.AllowsTopic(topic) {
			shared = max(shared, t.Inherited)
			gone = gone.union(t.Retired)
			floors += max(0, floorOf(t)-max(seq, t.Inherited))
		}
	}
	return floors + max(0, shared-seq), gone.Topics * max(0, gone.Floor-seq)
}

func (h Horizon) longestAge(filter predicate.Predicate) (longest time.Duration) {
	for topic, t := range h.Topics {
		if filter.AllowsTopic(topic) {
			longest = max(longest, cmp.Or(t.Age, math.MaxInt64))
		}
	}
	return longest
}
