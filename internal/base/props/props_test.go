package props_test

import (
	"encoding/json"
	"maps"
	"strings"
	"testing"

	"github.com/kfka-go/eventlog/internal/base/props"
	"github.com/kfka-go/eventlog/internal/test/testgen"
)

func TestEncodingIsJSONThatStringFunctionsCanSearch(t *testing.T) {
	g := testgen.New(1)
	for range 5000 {
		want := g.Fields().Properties
		encoded := props.Encode(want)
		var viaJSON map[string]string
		err := json.Unmarshal([]byte(encoded), &viaJSON)
		if err != nil || !maps.Equal(viaJSON, want) || !maps.Equal(props.Decode(encoded), want) {
			t.Fatalf("%q became %s (%v)", want, encoded, err)
		}
		for _, name := range testgen.Names {
			_, rest, found := strings.Cut(encoded, props.Opening(name))
			escaped, _, _ := strings.Cut(rest, `"`)
			if value, has := want[name]; found != has || escaped != props.Escape(value) || strings.Contains(rest, props.Opening(name)) {
				t.Fatalf("searching %s for %q found %q", encoded, name, escaped)
			}
		}
	}
}
