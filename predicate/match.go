package predicate

import (
	"slices"
	"strings"

	"github.com/kfka-go/eventlog/internal/base/props"
)

// Fields are the parts of a message that a filter can test.
type Fields struct {
	Topic, Key, Type string
	// Property looks up one of the message's properties. If it is nil, they are read from
	// Stored, the JSON object that a store keeps.
	Property func(name string) (value string, ok bool)
	Stored   string
}

// Matches reports whether a message passes the filter. An invalid predicate matches nothing.
func (p Predicate) Matches(msg Fields) bool {
	for i := range p.conditions {
		if !p.conditions[i].matches(msg) {
			return false
		}
	}
	return p.err == nil
}

// Match is [Predicate.Matches] for a message without a key.
func (p Predicate) Match(topic, typ string, property func(name string) (string, bool)) bool {
	return p.Matches(Fields{Topic: topic, Type: typ, Property: property})
}

// MatchesAll reports whether p has no filter.
func (p Predicate) MatchesAll() bool { return len(p.conditions) == 0 && p.err == nil }

// AllowsTopic reports whether the topic alone leaves a match possible.
func (p Predicate) AllowsTopic(topic string) bool {
	for _, c := range p.conditions {
		switch c.field {
		case FieldTopic, FieldTopicPrefix:
			if !c.matches(Fields{Topic: topic}) {
				return false
			}
		case FieldAny:
			if !slices.ContainsFunc(c.branches, func(b Predicate) bool { return b.AllowsTopic(topic) }) {
				return false
			}
		case FieldType, FieldProperty, FieldKey:
		}
	}
	return p.err == nil
}

// Covers reports whether the filter matches every message that has the topic and the key.
func (p Predicate) Covers(topic, key string) bool {
	for _, c := range p.conditions {
		switch c.field {
		case FieldTopic, FieldTopicPrefix, FieldKey:
			if !c.matches(Fields{Topic: topic, Key: key}) {
				return false
			}
		case FieldAny:
			if !slices.ContainsFunc(c.branches, func(b Predicate) bool { return b.Covers(topic, key) }) {
				return false
			}
		case FieldType, FieldProperty:
			return false
		}
	}
	return p.err == nil
}

func (c *Condition) matches(msg Fields) bool {
	switch c.field {
	case FieldTopicPrefix:
		return slices.ContainsFunc(c.values, func(prefix string) bool { return strings.HasPrefix(msg.Topic, prefix) })
	case FieldAny:
		return c.choice.matches(msg)
	default:
		value, ok := msg.valueOf(c.field, c.name)
		return ok && c.has(value)
	}
}

func (msg Fields) valueOf(field Field, name string) (string, bool) {
	switch field {
	case FieldProperty:
		if msg.Property == nil {
			return props.Get(msg.Stored, name)
		}
		return msg.Property(name)
	case FieldType:
		return msg.Type, true
	case FieldKey:
		return msg.Key, true
	default:
		return msg.Topic, true
	}
}

func (c *Condition) has(value string) bool {
	if len(c.values) == 1 {
		return c.values[0] == value
	}
	_, found := slices.BinarySearch(c.values, value)
	return found
}
