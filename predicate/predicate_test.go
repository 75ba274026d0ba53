package predicate_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/kfka-go/eventlog/internal/test/testgen"
	"github.com/kfka-go/eventlog/predicate"
)

func match(p predicate.Predicate, f testgen.Fields) bool {
	property := func(name string) (string, bool) {
		value, ok := f.Properties[name]
		return value, ok
	}
	return p.Matches(predicate.Fields{Topic: f.Topic, Key: f.Key, Type: f.Type, Property: property})
}

func hasTerm(f testgen.Fields, k predicate.Term) bool {
	value, ok := f.Properties[k.Name]
	return map[predicate.Field]bool{
		predicate.FieldTopic:       f.Topic == k.Value,
		predicate.FieldTopicPrefix: strings.HasPrefix(f.Topic, k.Value),
		predicate.FieldKey:         f.Key == k.Value,
		predicate.FieldType:        f.Type == k.Value,
		predicate.FieldProperty:    ok && value == k.Value,
	}[k.Field]
}

func TestFiltersMeanWhatTheySay(t *testing.T) {
	g := testgen.New(1)
	for range 2000 {
		filter := g.Filter(4)
		keys := filter.Terms(func(predicate.Term) int { return g.IntN(8) - 1 })
		text, err := json.Marshal(filter.Predicate)
		var back predicate.Predicate
		if err := errors.Join(err, json.Unmarshal(text, &back)); err != nil || back.String() != filter.String() {
			t.Fatalf("%v came back from %s as %v (%v)", filter.Predicate, text, back, err)
		}
		for range 20 {
			f := g.Fields()
			want := filter.Wants(f)
			if match(filter.Predicate, f) != want {
				t.Fatalf("%v on %+v: want %v", filter.Predicate, f, want)
			}
			keyed := keys == nil || slices.ContainsFunc(keys, func(k predicate.Term) bool { return hasTerm(f, k) })
			if want && (!keyed || !filter.AllowsTopic(f.Topic)) {
				t.Fatalf("%v matches %+v, which its keys %v or its topics leave out", filter.Predicate, f, keys)
			}
		}
	}
}

func TestPredicatesAreImmutable(t *testing.T) {
	topics := []string{"b", "a"}
	base := predicate.Topic(topics...).Type("x").Type("x", "y")
	one, two := base.Property("k", "1"), base.Property("k", "2").Rewind(1)
	topics[0] = "changed"
	base.Conditions()[0].Values()[0] = "changed"
	const common = `topic "a"|"b" and type "x" and type "x"|"y"`
	got := []string{base.String(), one.String(), two.String()}
	want := []string{common, `property "k" "1" and ` + common, `property "k" "2" and ` + common}
	if !slices.Equal(got, want) {
		t.Fatalf("got %q, want %q", got, want)
	}
	if start := base.Start(); start.Kind != predicate.Live {
		t.Fatalf("the base has the start position %+v, want none", start)
	}
}

func TestMistakesAreNamedAndMatchNothing(t *testing.T) {
	all, deep := predicate.All(), predicate.Topic("t")
	many := make([]string, predicate.MaxValues+1)
	for i := range many {
		many[i] = fmt.Sprint(i)
	}
	for range predicate.MaxDepth + 1 {
		deep = predicate.Any(deep.Type(""), predicate.Topic("u"))
	}
	for cause, p := range map[string]predicate.Predicate{
		"topic needs at least one":     predicate.Topic(),
		"topic is empty":               predicate.Topic(""),
		"256 bytes, over the limit":    predicate.Topic(strings.Repeat("x", 256)).Type("").FromStart(),
		"control character":            all.Type("a\n"),
		"not valid UTF-8":              predicate.TopicPrefix("\xff"),
		"property name is empty":       all.Property("", "v"),
		`property "k" needs at least`:  predicate.Any(all, all.Property("k")),
		"rewind is -1":                 all.Rewind(-1),
		"after is -2":                  all.And(all.After(-2)),
		"last seen ID is empty":        all.LastSeenID(""),
		"no branch":                    predicate.Any(),
		"branch of Any has a start":    predicate.Any(all.FromStart()),
		"both sides of And":            all.FromStart().And(all.Rewind(1)),
		"10001 values, over the limit": predicate.Topic(many...),
		"nested 17 deep":               deep,
	} {
		if err := p.Err(); !errors.Is(err, predicate.ErrInvalid) || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want %q", err, cause)
		}
		if match(p, testgen.Fields{Topic: "t"}) {
			t.Errorf("the predicate with the mistake %q matches a message", cause)
		}
	}
}

func Example() {
	mine := predicate.Any(
		predicate.Topic("chat").Property("userId", "123"),
		predicate.TopicPrefix("news."),
	).Rewind(100)
	fmt.Println(mine)
	// Output: (property "userId" "123" and topic "chat" or topic prefix "news.")
}
