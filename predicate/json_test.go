package predicate_test

import (
	"encoding/json"
	"errors"
	"regexp"
	"strings"
	"testing"

	"github.com/kfka-go/eventlog/internal/test/testgen"
	"github.com/kfka-go/eventlog/predicate"
)

func wantRefused(t *testing.T, text string) {
	t.Helper()
	var p predicate.Predicate
	err := json.Unmarshal([]byte(text), &p)
	if !errors.Is(err, predicate.ErrInvalid) || match(p, testgen.Fields{Topic: "a"}) {
		t.Fatalf("%s was read as (%v) with the error %v, want a filter that is invalid", text, p, err)
	}
}

func TestMistakenJSONNeverWidensAFilter(t *testing.T) {
	for _, text := range []string{
		`null`, `"a"`, `[]`, `{"topics":["a"]}`, `{"topic":[]}`, `{"topic":null}`, `{"type":[null]}`,
		`{"any":[]}`, `{"any":[null]}`, `{"any":[{}]}`, `{"any":[{"topic":["a"]},{}]}`, `{"and":[]}`, `{"and":[{}]}`,
		`{"property":{}}`, `{"property":{"k":[]}}`, `{"topic":["a"],"property":{ }}`,
		`{"topic":["a"],"topic":["b"]}`, `{"property":{"k":["1"],"\u006b":["2"]}}`, `{"topic":["a"],"Topic":["b"]}`, `{"TYPE":["a"]}`,
		`{"property":{"k":["\ud800"]}}`,
	} {
		wantRefused(t, text)
	}
}

// Each round damages one key of a valid filter, at any depth.
func TestDamagedJSONIsRefusedAtAnyDepth(t *testing.T) {
	keys := regexp.MustCompile(`"(topic|topic_prefix|type|property|any|and)":`)
	empty := []string{`"property":{},`, `"and":[],`, `"and":[{}],`, `"any":[{}],`, `"any":[{"and":[]}],`, `"type":[],`, `"topic":null,`}
	g := testgen.New(2)
	for range 2000 {
		encoded, err := json.Marshal(g.Filter(4).Predicate)
		if err != nil {
			t.Fatal(err)
		}
		places := keys.FindAllIndex(encoded, -1)
		if len(places) == 0 {
			continue
		}
		place := places[g.IntN(len(places))]
		before := string(encoded[:place[0]])
		key := string(encoded[place[0]:place[1]])
		after := string(encoded[place[1]:])
		var value json.RawMessage
		if err := json.NewDecoder(strings.NewReader(after)).Decode(&value); err != nil {
			t.Fatal(err)
		}
		wantRefused(t, before+g.Pick(empty)+key+after)
		wantRefused(t, before+strings.ToUpper(key)+after)
		wantRefused(t, before+key+string(value)+","+key+after)
	}
}

// Consumers' definitions are stored in this form, so it can never be refused.
func TestStoredFiltersStayReadable(t *testing.T) {
	for text, want := range map[string]string{
		`{}`:                    `all`,
		`{"topic_prefix":[""]}`: `topic prefix ""`,
		`{"and":[{"type":[""]},{"property":{"K":["{}"]}}]}`: `property "K" "{}" and type ""`,
		`{"any":[{"topic":["a"]},{"type":["\u003c"]}]}`:     `(topic "a" or type "<")`,
	} {
		var p predicate.Predicate
		if err := json.Unmarshal([]byte(text), &p); err != nil || p.String() != want {
			t.Errorf("%s: got (%v) and the error %v, want (%s)", text, p, err, want)
		}
	}
}
