package wire_test

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode"

	"github.com/kfka-go/eventlog/internal/app/wire"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
)

func TestEveryCharacterIsQuotedAtEveryPlace(t *testing.T) {
	const length = 48
	for r := range rune(0x120) {
		for place := range length {
			text := strings.Repeat("a", place) + string(r) + strings.Repeat("a", length-place)
			quoted := wire.AppendString(nil, text)
			var back string
			Check(t, json.Unmarshal(quoted, &back))
			Equal(t, "the text", back, text)
			if strings.ContainsFunc(string(quoted), unicode.IsControl) {
				t.Fatalf("%q has a control character", quoted)
			}
		}
	}
}
