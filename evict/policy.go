// Package evict says, in a [Policy], what a log keeps.
//
// Eviction has two steps. Expiring hides messages from every reader in one small
// write. Deleting then removes the hidden rows in short chunks, and can be
// interrupted or shared between processes without any reader noticing.
//
// Give a Policy to kfka.WithRetention, and the Manager does the rest.
package evict

import (
	"fmt"
	"time"

	"github.com/kfka-go/eventlog/internal/base/names"
)

// maxTopics is the most entries that Policy.TopicMaxAge may have.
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
	// counts with its ID, topic, type, properties and payload, as stored.
	MaxBytes int64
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
	return nil
}

func negative(field string) error {
	return fmt.Errorf("retention: %s may not be below 0", field)
}
