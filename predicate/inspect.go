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
	FieldKey
	FieldAny
)

// Condition is one test of a filter. Stores read conditions to build queries.
type Condition struct {
	field    Field
	name     string
	values   []string // sorted, without repeats
	branches []Predicate
	choice   *choice // an index of the branches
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

// Term is one value of one field: an entry in an index.
type Term struct {
	Field Field
	Name  string // of the property, for FieldProperty
	Value string
}

// Predicate returns the filter for the messages that have the term.
func (t Term) Predicate() Predicate { return oneOf(t.Field, t.Name, []string{t.Value}) }

// Terms returns the cheapest set of terms such that every matching message has at
// least one of them, or nil if there is none. cost prices a term, and is
// negative for a term that the caller's index cannot look up.
func (p Predicate) Terms(cost func(Term) int) []Term {
	terms, _ := p.cheapestTerms(cost)
	return terms
}

// TermsIn is [Predicate.Terms] for an index on those fields.
func (p Predicate) TermsIn(fields ...Field) []Term {
	return p.Terms(func(t Term) int {
		if slices.Contains(fields, t.Field) {
			return 1
		}
		return -1
	})
}

func (p Predicate) cheapestTerms(cost func(Term) int) (best []Term, price int) {
	for _, c := range p.conditions {
		if terms, total := c.terms(cost); terms != nil && (best == nil || total < price) {
			best, price = terms, total
		}
	}
	return best, price
}

func (c Condition) terms(cost func(Term) int) (terms []Term, total int) {
	for _, value := range c.values {
		term := Term{Field: c.field, Name: c.name, Value: value}
		price := cost(term)
		if price < 0 {
			return nil, 0
		}
		terms = append(terms, term)
		total += price
	}
	if c.field != FieldAny {
		return terms, total
	}
	seen := map[Term]bool{}
	for _, b := range c.branches {
		branch, price := b.cheapestTerms(cost)
		if branch == nil {
			return nil, 0
		}
		total += price
		for _, term := range branch {
			if !seen[term] {
				seen[term] = true
				terms = append(terms, term)
			}
		}
	}
	return terms, total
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
	return [...]string{FieldTopic: "topic", FieldTopicPrefix: "topic prefix", FieldType: "type", FieldKey: "key"}[field]
}

func joinSorted[T Condition | Predicate | string](items []T, text func(T) string, separator string) string {
	parts := make([]string, len(items))
	for i, item := range items {
		parts[i] = text(item)
	}
	slices.Sort(parts)
	return strings.Join(slices.Compact(parts), separator)
}
