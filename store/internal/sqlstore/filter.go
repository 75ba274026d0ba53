package sqlstore

import (
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/kfka-go/eventlog/internal/base/props"
	"github.com/kfka-go/eventlog/predicate"
)

// join writes items from to to-1 as a balanced tree, because SQLite limits the
// depth of an expression and a flat chain is as deep as it is long.
func (b *builder) join(operator string, from, to int, item func(i int)) {
	if to-from == 1 {
		item(from)
		return
	}
	middle := (from + to) / 2
	b.sql("(").join(operator, from, middle, item)
	b.sql(operator).join(operator, middle, to, item)
	b.sql(")")
}

// filter writes the test for a predicate that has conditions.
func (b *builder) filter(p predicate.Predicate) *builder {
	conditions := p.Conditions()
	b.join(" AND ", 0, len(conditions), func(i int) { b.condition(conditions[i]) })
	return b
}

// fewBranches are quicker to try than to screen.
const fewBranches = 4

// screens writes tests that go before the filter's own, each followed by AND. They
// look a row up in the set of values that the branches of an Any have for one
// field, which spares most rows a test against every branch.
func (b *builder) screens(p predicate.Predicate) *builder {
	fields := []predicate.Field{predicate.FieldKey, predicate.FieldTopic, predicate.FieldType, predicate.FieldProperty}
	for _, c := range p.Conditions() {
		if len(c.Branches()) <= fewBranches {
			continue
		}
		choice, screened := predicate.Any(c.Branches()...), false
		for _, field := range fields {
			screened = b.screen(choice, field) || screened
		}
		if !screened {
			b.screen(choice, fields...)
		}
	}
	return b
}

// screen reports false if some branch has none of the fields.
func (b *builder) screen(choice predicate.Predicate, fields ...predicate.Field) bool {
	var tests []predicate.Predicate
	for _, k := range choice.Terms(func(k predicate.Term) int { return slices.Index(fields, k.Field) }) {
		tests = append(tests, k.Predicate())
	}
	if len(tests) > 0 {
		b.filter(predicate.Any(tests...)).sql(" AND ") // Any merges them, field by field
	}
	return len(tests) > 0
}

func (b *builder) condition(c predicate.Condition) {
	values := c.Values()
	switch c.Field() {
	case predicate.FieldTopic:
		b.inValues("topic", values)
	case predicate.FieldKey:
		b.inKeys(values)
	case predicate.FieldType:
		b.inValues("type", values)
	case predicate.FieldProperty:
		for i := range values {
			values[i] = props.Escape(values[i])
		}
		b.inValues(b.syntax.Property(c.Name()), values)
	case predicate.FieldTopicPrefix:
		b.join(" OR ", 0, len(values), func(i int) { b.prefix(values[i]) })
	case predicate.FieldAny:
		branches := c.Branches()
		b.join(" OR ", 0, len(branches), func(i int) { b.filter(branches[i]) })
	}
}

// prefix writes a range, which unlike LIKE is byte-exact and has no wildcards.
func (b *builder) prefix(prefix string) {
	b.sql("(topic >= ").value(prefix)
	if end, ok := prefixEnd(prefix); ok {
		b.sql(" AND topic < ").value(end)
	}
	b.sql(")")
}

// prefixEnd returns the least valid UTF-8 above every string that has the prefix.
func prefixEnd(prefix string) (string, bool) {
	const firstSurrogate, pastSurrogates = 0xD800, 0xE000
	kept := strings.TrimRight(prefix, string(utf8.MaxRune))
	if kept == "" {
		return "", false
	}
	last, size := utf8.DecodeLastRuneInString(kept)
	last++
	if last == firstSurrogate {
		last = pastSurrogates
	}
	return kept[:len(kept)-size] + string(last), true
}
