// Package predicate says which messages a reader wants, and from where.
//
// A [Predicate] is an immutable value: every method returns a new one, so a
// predicate can be shared between goroutines and extended freely. Comparison is
// byte-exact, and a property that a message lacks matches nothing.
//
// Building never fails. A mistake is carried along, and returned by
// [Predicate.Err] and by every call that is given the predicate.
package predicate

import (
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/kfka-go/eventlog/internal/base/names"
)

// Limits on one predicate.
const (
	MaxValues     = 10_000   // topics, prefixes, keys, types and property values together
	MaxDepth      = 16       // Any inside And inside Any, and so on
	MaxValueBytes = 16 << 10 // one property value
)

// ErrInvalid is wrapped by the error of every predicate that cannot be used.
var ErrInvalid = errors.New("invalid predicate")

// Predicate is a filter and a start position. The zero value is [All].
type Predicate struct {
	conditions []Condition // all of them must hold
	start      Start
	values     int
	depth      int
	err        error
}

// All matches every message.
func All() Predicate { return Predicate{} }

// Topic matches messages on any of the topics.
func Topic(topics ...string) Predicate {
	return All().with(FieldTopic, "", topics, func(s string) error { return names.Require("topic", s) })
}

// TopicPrefix matches messages whose topic begins with any of the prefixes.
func TopicPrefix(prefixes ...string) Predicate {
	return All().with(FieldTopicPrefix, "", prefixes, func(s string) error { return names.Check("topic prefix", s) })
}

// Key narrows p to messages that have any of the keys. An index always serves it.
func (p Predicate) Key(keys ...string) Predicate {
	return p.with(FieldKey, "", keys, func(s string) error { return names.Require("key", s) })
}

// Type narrows p to messages of any of the types. The empty string is the type
// of a message that has none.
func (p Predicate) Type(types ...string) Predicate {
	return p.with(FieldType, "", types, func(s string) error { return names.Check("type", s) })
}

// Property narrows p to messages that have the property, with any of the values.
func (p Predicate) Property(name string, values ...string) Predicate {
	if err := names.Require("property name", name); err != nil {
		return p.fail(err)
	}
	return p.with(FieldProperty, name, values, func(s string) error {
		if len(s) > MaxValueBytes {
			return fmt.Errorf("a value of property %q is %d bytes, over the limit of %d", name, len(s), MaxValueBytes)
		}
		if !utf8.ValidString(s) {
			return fmt.Errorf("a value of property %q is not valid UTF-8", name)
		}
		return nil
	})
}

// And matches the messages that both p and q match. At most one of the two may
// have a start position, which the result keeps.
func (p Predicate) And(q Predicate) Predicate {
	switch {
	case p.err != nil:
		return p
	case q.err != nil:
		return q
	case p.start.Kind == Live:
		p.start = q.start
	case q.start.Kind != Live:
		return p.fail(errors.New("both sides of And have a start position"))
	}
	p.conditions = slices.Concat(p.conditions, q.conditions)
	p.values += q.values
	p.depth = max(p.depth, q.depth)
	return p.withinLimits()
}

// Any matches the messages that at least one branch matches. Set a start
// position on the result, not on a branch.
func Any(branches ...Predicate) Predicate {
	if len(branches) == 0 {
		return All().fail(errors.New("no branch was given to Any"))
	}
	var flat []Predicate
	for _, b := range branches {
		switch {
		case b.err != nil:
			return b
		case b.start.Kind != Live:
			return b.fail(errors.New("a branch of Any has a start position; set it on the result"))
		case len(b.conditions) == 1 && b.conditions[0].field == FieldAny:
			flat = append(flat, b.conditions[0].branches...)
		default:
			flat = append(flat, b)
		}
	}
	if slices.ContainsFunc(flat, Predicate.MatchesAll) {
		return All()
	}
	flat = mergeAlike(flat)
	if len(flat) == 1 {
		return flat[0].withinLimits()
	}
	p := Predicate{conditions: []Condition{{field: FieldAny, branches: flat, choice: newChoice(flat)}}}
	for _, b := range flat {
		p.values += b.values
		p.depth = max(p.depth, b.depth+1)
	}
	return p.withinLimits()
}

// mergeAlike turns branches that each test one and the same field into one set
// of values, which costs a look-up instead of a test per branch.
func mergeAlike(branches []Predicate) []Predicate {
	var merged []Predicate
	sets := map[Term][]string{}
	var order []Term
	for _, b := range branches {
		if len(b.conditions) > 1 {
			merged = append(merged, b)
			continue
		}
		c := b.conditions[0]
		term := Term{Field: c.field, Name: c.name}
		if sets[term] == nil {
			order = append(order, term)
		}
		sets[term] = append(sets[term], c.values...)
	}
	for _, term := range order {
		merged = append(merged, oneOf(term.Field, term.Name, sets[term]))
	}
	return merged
}

// Err returns the first mistake made in building p, wrapping [ErrInvalid].
func (p Predicate) Err() error { return p.err }

func (p Predicate) with(field Field, name string, values []string, check func(string) error) Predicate {
	if len(values) == 0 {
		// An empty list from a lookup gone wrong must not read as "everything".
		return p.fail(fmt.Errorf("%s needs at least one value", label(field, name)))
	}
	for _, v := range values {
		if err := check(v); err != nil {
			return p.fail(err)
		}
	}
	return p.And(oneOf(field, name, values))
}

func oneOf(field Field, name string, values []string) Predicate {
	set := slices.Compact(slices.Sorted(slices.Values(values)))
	return Predicate{conditions: []Condition{{field: field, name: name, values: set}}, values: len(set)}
}

func (p Predicate) withinLimits() Predicate {
	if p.values > MaxValues {
		return p.fail(fmt.Errorf("%d values, over the limit of %d", p.values, MaxValues))
	}
	if p.depth > MaxDepth {
		return p.fail(fmt.Errorf("nested %d deep, over the limit of %d", p.depth, MaxDepth))
	}
	return p
}

func (p Predicate) fail(cause error) Predicate {
	if p.err != nil {
		return p
	}
	return Predicate{err: fmt.Errorf("%w: %w", ErrInvalid, cause)}
}
