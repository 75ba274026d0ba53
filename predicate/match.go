package predicate

import (
	"slices"
	"strings"

	"github.com/kfka-go/eventlog/internal/base/props"
)

// Match reports whether a message with this topic and type passes the filter.
// property looks up one of the message's properties. An invalid predicate
// matches nothing.
func (p Predicate) Match(topic, typ string, property func(name string) (string, bool)) bool {
	for i := range p.conditions {
		if !p.conditions[i].match(topic, typ, property) {
			return false
		}
	}
	return p.err == nil
}

// MatchStored is [Predicate.Match] for properties in the form in which a store holds them.
func (p Predicate) MatchStored(topic, typ, properties string) bool {
	return p.Match(topic, typ, func(name string) (string, bool) { return props.Get(properties, name) })
}

// MatchesAll reports whether p has no filter.
func (p Predicate) MatchesAll() bool { return len(p.conditions) == 0 && p.err == nil }

// AllowsTopic reports whether the topic alone leaves a match possible.
func (p Predicate) AllowsTopic(topic string) bool {
	for _, c := range p.conditions {
		switch c.field {
		case FieldTopic, FieldTopicPrefix:
			if !c.match(topic, "", nil) {
				return false
			}
		case FieldAny:
			if !slices.ContainsFunc(c.branches, func(b Predicate) bool { return b.AllowsTopic(topic) }) {
				return false
			}
		case FieldType, FieldProperty:
		}
	}
	return p.err == nil
}

func (c *Condition) match(topic, typ string, property func(string) (string, bool)) bool {
	switch c.field {
	case FieldTopic, FieldType, FieldProperty:
		value, ok := Key{Field: c.field, Name: c.name}.of(topic, typ, property)
		return ok && c.has(value)
	case FieldTopicPrefix:
		for _, prefix := range c.values {
			if strings.HasPrefix(topic, prefix) {
				return true
			}
		}
	case FieldAny:
		return c.choice.match(topic, typ, property)
	}
	return false
}

// of returns what a message has in the key's field.
func (k Key) of(topic, typ string, property func(string) (string, bool)) (string, bool) {
	switch k.Field {
	case FieldProperty:
		return property(k.Name)
	case FieldType:
		return typ, true
	default:
		return topic, true
	}
}

func (c *Condition) has(value string) bool {
	if len(c.values) == 1 {
		return c.values[0] == value
	}
	_, found := slices.BinarySearch(c.values, value)
	return found
}
