// Package evict says, in a [Policy], what a log keeps.
//
// Eviction has two steps. Expiring hides messages from every reader in one small
// write. Deleting then removes the hidden rows in short chunks, and can be
// interrupted or shared between processes without any reader noticing.
//
// A log stores its one Policy, and every Manager follows the stored policy. Give it to
// kfka.WithRetention or to Manager.SetRetention.
package evict

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/kfka-go/eventlog/internal/base/names"
)

// maxTopics is the most entries that Policy.TopicMaxAge may have, and Policy.Compact.
const maxTopics = 1000

// Policy says what a log keeps. Zero means no limit, so the zero Policy keeps
// everything. A message expires when any limit says so.
type Policy struct {
	// MaxAge counts from the moment of appending, by the database's clock.
	MaxAge time.Duration
	// TopicMaxAge replaces MaxAge for up to 1,000 topics, with a shorter or a longer
	// age. Zero exempts a topic from MaxAge, but not from MaxCount or MaxBytes.
	TopicMaxAge map[string]time.Duration
	// MaxCount keeps the newest messages, over all topics.
	MaxCount int64
	// MaxBytes keeps the newest messages that fit, over all topics. A message
	// counts with its ID, topic, key, type, properties and payload, as stored.
	MaxBytes int64
	// Compact names up to 1,000 topics on which a message is deleted once a later message has
	// its key. The remaining messages of such a topic expire only by its own TopicMaxAge.
	// Once they are older than all that MaxCount and MaxBytes keep, they no longer count
	// towards those two limits.
	Compact []string
	// TombstoneAge is how long a compacted topic keeps a tombstone, and the ID of a message
	// that it has deleted: at least this long, and 24 hours if zero.
	TombstoneAge time.Duration
	// WaitForConsumers keeps, beyond every limit, what a durable consumer has not
	// yet passed. An abandoned consumer then holds the log until it is deleted.
	WaitForConsumers bool
	// Interval is the time between sweeps; 10 seconds if zero.
	Interval time.Duration
}

// Validate reports the first field that cannot be used.
func (p Policy) Validate() error {
	switch {
	case p.MaxAge < 0:
		return negative("MaxAge")
	case p.MaxCount < 0:
		return negative("MaxCount")
	case p.MaxBytes < 0:
		return negative("MaxBytes")
	case p.Interval < 0:
		return negative("Interval")
	case p.TombstoneAge < 0:
		return negative("TombstoneAge")
	case len(p.Compact) > maxTopics:
		return fmt.Errorf("retention: Compact has %d topics, over the limit of %d", len(p.Compact), maxTopics)
	case len(p.TopicMaxAge) > maxTopics:
		return fmt.Errorf("retention: TopicMaxAge has %d topics, over the limit of %d", len(p.TopicMaxAge), maxTopics)
	}
	for topic, age := range p.TopicMaxAge {
		if err := names.Require("topic", topic); err != nil {
			return fmt.Errorf("retention: TopicMaxAge: %w", err)
		}
		if age < 0 {
			return negative(fmt.Sprintf("TopicMaxAge[%q]", topic))
		}
	}
	for _, topic := range p.Compact {
		if err := names.Require("topic", topic); err != nil {
			return fmt.Errorf("retention: Compact: %w", err)
		}
	}
	return nil
}

// MaxAgeOf returns the limit on the age of a topic's messages, or 0 if there is none.
func (p Policy) MaxAgeOf(topic string) time.Duration {
	if age, hasOwn := p.TopicMaxAge[topic]; hasOwn || slices.Contains(p.Compact, topic) {
		return age
	}
	return p.MaxAge
}

// String says what the policy keeps, by the fields that are set.
func (p Policy) String() string {
	var parts []string
	add := func(isSet bool, part string) {
		if isSet {
			parts = append(parts, part)
		}
	}
	add(p.MaxAge != 0, fmt.Sprint("MaxAge ", p.MaxAge))
	for _, topic := range slices.Sorted(maps.Keys(p.TopicMaxAge)) {
		parts = append(parts, fmt.Sprintf("TopicMaxAge[%q] %v", topic, p.TopicMaxAge[topic]))
	}
	add(p.MaxCount != 0, fmt.Sprint("MaxCount ", p.MaxCount))
	add(p.MaxBytes != 0, fmt.Sprint("MaxBytes ", p.MaxBytes))
	add(len(p.Compact) > 0, fmt.Sprintf("Compact %q", p.Compact))
	add(p.TombstoneAge != 0, fmt.Sprint("TombstoneAge ", p.TombstoneAge))
	add(p.WaitForConsumers, "WaitForConsumers")
	if parts == nil {
		return "everything"
	}
	return "{" + strings.Join(parts, ", ") + "}"
}

func negative(field string) error {
	return fmt.Errorf("retention: %s may not be below 0", field)
}
