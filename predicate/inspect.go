package predicate

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Field is the part of a message that a [Condition] tests.
type Field uint8

// The fields. FieldAny stands for a choice between whole predicates.
const (
	FieldTopic Field = iota
	FieldTopicPrefix
	FieldType
	FieldProperty
	FieldAny
)

// Condition is one test of a filter. Stores read conditions to build queries.
type Condition struct {
	field    Field
	name     string
	values   []string // sorted, without repeats
	branches []Predicate
	choice   *choice // of the branches
}

// Conditions returns the tests that a message must all pass.
func (p Predicate) Conditions() []Condition { return slices.Clone(p.conditions) }

// Field returns what c tests.
func (c Condition) Field() Field { return c.field }

// Name returns the property that a FieldProperty condition tests.
func (c Condition) Name() string { return c.name }

// Values returns the values of which the field must have one.
func (c Condition) Values() []string { return slices.Clone(c.values) }

// Branches returns the choices of a FieldAny condition.
func (c Condition) Branches() []Predicate { return slices.Clone(c.branches) }

// Key is one value of one field: an entry in an index.
type Key struct {
	Field Field
	Name  string // of the property, for FieldProperty
	Value string
}

// Predicate returns the filter for the messages that have the key.
func (k Key) Predicate() Predicate { return oneOf(k.Field, k.Name, []string{k.Value}) }

// Keys returns the cheapest set of keys such that every matching message has at
// least one of them, or nil if there is none. cost prices a key, and is
// negative for one that the caller's index cannot look up.
func (p Predicate) Keys(cost func(Key) int) []Key {
	keys, _ := p.cheapestKeys(cost)
	return keys
}

func (p Predicate) cheapestKeys(cost func(Key) int) (best []Key, price int) {
	for _, c := range p.conditions {
		if keys, total := c.keys(cost); keys != nil && (best == nil || total < price) {
			best, price = keys, total
		}
	}
	return best, price
}

func (c Condition) keys(cost func(Key) int) (keys []Key, total int) {
	for _, value := range c.values {
		key := Key{Field: c.field, Name: c.name, Value: value}
		price := cost(key)
		if price < 0 {
			return nil, 0
		}
		keys, total = append(keys, key), total+price
	}
	if c.field != FieldAny {
		return keys, total
	}
	seen := map[Key]bool{}
	for _, b := range c.branches {
		branch, price := b.cheapestKeys(cost)
		if branch == nil {
			return nil, 0
		}
		total += price
		for _, key := range branch {
			if !seen[key] {
				seen[key] = true
				keys = append(keys, key)
			}
		}
	}
	return keys, total
}

// String describes the filter, without the start position. The order in which
// values, conditions and branches were given does not show in it.
func (p Predicate) String() string {
	if p.err != nil {
		return p.err.Error()
	}
	if len(p.conditions) == 0 {
		return "all"
	}
	return joinSorted(p.conditions, Condition.describe, " and ")
}

func (c Condition) describe() string {
	if c.field == FieldAny {
		return "(" + joinSorted(c.branches, Predicate.String, " or ") + ")"
	}
	return label(c.field, c.name) + " " + joinSorted(c.values, strconv.Quote, "|")
}

func label(field Field, name string) string {
	if field == FieldProperty {
		return fmt.Sprintf("property %q", name)
	}
	return [...]string{FieldTopic: "topic", FieldTopicPrefix: "topic prefix", FieldType: "type"}[field]
}

func joinSorted[T Condition | Predicate | string](items []T, text func(T) string, separator string) string {
	parts := make([]string, len(items))
	for i, item := range items {
		parts[i] = text(item)
	}
	slices.Sort(parts)
	return strings.Join(slices.Compact(parts), separator)
}
