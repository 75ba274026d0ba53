// Package testgen draws awkward messages and filters for property-based tests.
// Each filter comes with a plain function that says what it should match.
package testgen

import (
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/kfka-go/eventlog/predicate"
)

// These values are few enough to collide often, and alike under every comparison but a byte-exact one.
var (
	Topics   = []string{"a", "A", "a ", "á", "a.b", "a%", "a_", "b", "b'\\", "😀", "a\U0010FFFF", "a\U0010FFFFz", "\uD7FF!"}
	Keys     = []string{"k", "K", "k ", "ḱ", "1", "01", "a", "'\\?", "😀", strings.Repeat("é", 127) + "a"}
	Types    = []string{"", "t", "T", "t "}
	Names    = []string{"user", "User", `a"user`, ",", ":", "ü'?\\", "$.x"}
	prefixes = []string{"", "a", "a%", "a_", "b'", "😀", "a\U0010FFFF", "\uD7FF", "z"}
	values   = []string{
		"", "1", "01", "1 ", "x", "X", `"`, `\u0022`, "\x00", "\n", `","user":"1`, ":", "é😀",
		strings.Repeat("é", 200) + "a", strings.Repeat("é", 200) + "b",
	}
)

// Gen is a seeded source.
type Gen struct{ *rand.Rand }

// New returns the source for a seed.
func New(seed uint64) Gen { return Gen{rand.New(rand.NewPCG(seed, 0))} }

// Pick draws one of the choices.
func (g Gen) Pick(choices []string) string { return choices[g.IntN(len(choices))] }

func (g Gen) some(choices []string) []string {
	picked := make([]string, 1+g.IntN(4))
	for i := range picked {
		picked[i] = g.Pick(choices)
	}
	return picked
}

// Fields are the parts of a message that a filter sees.
type Fields struct {
	Topic, Key, Type string
	Properties       map[string]string
}

// Fields draws a message.
func (g Gen) Fields() Fields {
	f := Fields{Topic: g.Pick(Topics), Type: g.Pick(Types)}
	if g.IntN(4) > 0 {
		f.Key = g.Pick(Keys)
	}
	for range g.IntN(6) {
		if f.Properties == nil {
			f.Properties = map[string]string{}
		}
		f.Properties[g.Pick(Names)] = g.Pick(values)
	}
	return f
}

// Bytes draws a payload, which is nil if it is empty.
func (g Gen) Bytes(maxLen int) (b []byte) {
	for range g.IntN(maxLen + 1) {
		b = append(b, byte(g.UintN(256)))
	}
	return b
}

// Filter is a predicate and its meaning.
type Filter struct {
	predicate.Predicate
	Wants func(Fields) bool
}

// Filter draws a filter nested up to depth.
func (g Gen) Filter(depth int) Filter {
	switch kind := g.IntN(9 + 6*min(depth, 1)); kind {
	case 0:
		return Filter{predicate.All(), func(Fields) bool { return true }}
	case 1, 2:
		topics := g.some(Topics)
		return Filter{predicate.Topic(topics...), func(f Fields) bool { return slices.Contains(topics, f.Topic) }}
	case 3:
		prefix := g.Pick(prefixes)
		return Filter{predicate.TopicPrefix(prefix), func(f Fields) bool { return strings.HasPrefix(f.Topic, prefix) }}
	case 4:
		types := g.some(Types)
		return Filter{predicate.All().Type(types...), func(f Fields) bool { return slices.Contains(types, f.Type) }}
	case 5, 6:
		return g.property(g.Pick(Names))
	case 7, 8:
		keys := g.some(Keys)
		return Filter{predicate.All().Key(keys...), func(f Fields) bool { return slices.Contains(keys, f.Key) }}
	case 9, 10:
		p, q := g.Filter(depth-1), g.Filter(depth-1)
		return Filter{p.And(q.Predicate), func(f Fields) bool { return p.Wants(f) && q.Wants(f) }}
	case 11:
		return g.wide()
	default:
		p, q := g.Filter(depth-1), g.Filter(depth-1)
		return Filter{predicate.Any(p.Predicate, q.Predicate), func(f Fields) bool { return p.Wants(f) || q.Wants(f) }}
	}
}

// wide draws an Any with enough branches to be indexed. Often all of them test one property.
func (g Gen) wide() Filter {
	name, shared := g.Pick(Names), g.IntN(2) == 0
	var branches []predicate.Predicate
	var tests []func(Fields) bool
	for len(branches) < 8 {
		p, q := g.Filter(0), g.Filter(0)
		if shared {
			q = g.property(name)
		}
		if both := p.And(q.Predicate); len(both.Conditions()) == 2 {
			branches = append(branches, both)
			tests = append(tests, func(f Fields) bool { return p.Wants(f) && q.Wants(f) })
		}
	}
	return Filter{predicate.Any(branches...), func(f Fields) bool {
		return slices.ContainsFunc(tests, func(wants func(Fields) bool) bool { return wants(f) })
	}}
}

func (g Gen) property(name string) Filter {
	wanted := g.some(values)
	return Filter{predicate.All().Property(name, wanted...), func(f Fields) bool {
		value, ok := f.Properties[name]
		return ok && slices.Contains(wanted, value)
	}}
}
