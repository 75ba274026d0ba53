package transfer_test

import (
	"strings"
	"testing"

	"github.com/kfka-go/eventlog/transfer"
)

func TestAnEmptyFilterInASpecIsRefused(t *testing.T) {
	for text, cause := range map[string]string{
		"from:\n  filter:\n":                                "null",
		"from:\n  filter:\n    topic:\n":                    "null",
		"from: {filter: {property: {}}}":                    "empty",
		"from: {filter: {topic_prefix: ['']}}":              "empty",
		"from: {Filter: {topic: [a]}, filter: {}}":          "duplicate",
		"From: {filter: {topic: [a]}}\nfrom: {filter: {}}":  "duplicate",
		"from: {filter: {topic: [a], topic: [a, another]}}": "already set",
	} {
		spec, err := transfer.ReadSpec(strings.NewReader(text))
		if err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%q: got the filter (%v) and the error %v, want an error with %q", text, spec.From.Filter, err, cause)
		}
	}
}
