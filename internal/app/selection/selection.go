// Package selection turns filters as people type them, in a URL or as flags, into predicates.
package selection

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/xhit/go-str2duration/v2"

	"github.com/kfka-go/eventlog/internal/app/wire"
	"github.com/kfka-go/eventlog/predicate"
)

// Filter matches a message that has one of the topics or prefixes, one of the keys, one of the
// types, and one of the values of each property. What is empty is not tested.
type Filter struct {
	Topics, Prefixes, Keys, Types []string
	Properties                    map[string][]string
}

// Predicate returns the filter, which is invalid if a topic or a prefix is "".
func (f Filter) Predicate() predicate.Predicate {
	if slices.Contains(f.Prefixes, "") {
		return predicate.TopicPrefix() // fails for want of a value, where "" would match every topic
	}
	var topics []predicate.Predicate
	if len(f.Topics) > 0 {
		topics = append(topics, predicate.Topic(f.Topics...))
	}
	if len(f.Prefixes) > 0 {
		topics = append(topics, predicate.TopicPrefix(f.Prefixes...))
	}
	p := predicate.All()
	if len(topics) > 0 {
		p = predicate.Any(topics...)
	}
	if len(f.Keys) > 0 {
		p = p.Key(f.Keys...)
	}
	if len(f.Types) > 0 {
		p = p.Type(f.Types...)
	}
	for _, name := range slices.Sorted(maps.Keys(f.Properties)) {
		p = p.Property(name, f.Properties[name]...)
	}
	return p
}

// RefuseEmptyPrefix is the rule of [Filter.Predicate] for a filter that came as JSON.
// The JSON parser cannot apply it, because stored definitions may hold such a prefix.
func RefuseEmptyPrefix(p predicate.Predicate) error {
	for _, condition := range p.Conditions() {
		if condition.Field() == predicate.FieldTopicPrefix && slices.Contains(condition.Values(), "") {
			return fmt.Errorf("%w: an empty topic prefix would match every topic", predicate.ErrInvalid)
		}
		for _, branch := range condition.Branches() {
			if err := RefuseEmptyPrefix(branch); err != nil {
				return err
			}
		}
	}
	return nil
}

// ParseDuration reads Go's durations, and also days and weeks, as in 3d.
func ParseDuration(s string) (time.Duration, error) {
	d, err := str2duration.ParseDuration(strings.ToLower(strings.ReplaceAll(s, " ", "")))
	if err != nil || d < 0 {
		return 0, fmt.Errorf("%q is not a duration such as 90s, 15m, 12h or 3d", s)
	}
	return d, nil
}

// ParseSince reads a time, or a duration that counts back from now.
func ParseSince(s string) (time.Time, error) {
	if d, err := ParseDuration(s); err == nil {
		return time.Now().Add(-d), nil
	}
	t, err := wire.ParseTime(s)
	if err != nil {
		return t, errors.New(err.Error() + ", nor a duration such as 15m or 3d")
	}
	return t, nil
}

// ParseDue reads a time, or a duration that counts on from now.
func ParseDue(s string) (time.Time, error) {
	if d, err := ParseDuration(s); err == nil {
		return time.Now().Add(d), nil
	}
	return ParseSince(s)
}
