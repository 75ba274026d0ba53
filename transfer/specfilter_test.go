package transfer_test

import (
	"fmt"
	"strings"
	"testing"

	. "github.com/kfka-go/eventlog/internal/test/testlog"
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
		"from: {filter: {topic: [a], topic: [a, another]}}": "duplicate",
	} {
		spec, err := transfer.ReadSpec(strings.NewReader(text))
		if err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%q: got the filter (%v) and the error %v, want an error with %q", text, spec.From.Filter, err, cause)
		}
	}
}

func TestTaskFileIsTakenAsTyped(t *testing.T) {
	spec, err := transfer.ReadSpec(strings.NewReader(`---
from: {db: 1e3, filter: {topic: [no], property: {user: [0123]}}}
To:
  - &first {db: x, table: 010, create: yes}
  - {<<: *first, table: 1.50}
  - {db: x, topic: no}
rate: 2.5
---
`))
	Check(t, err)
	got := fmt.Sprintln(spec.From.DB, spec.From.Filter, spec.To[0].Table, spec.To[1].Table, spec.To[1].Create, spec.To[2].Topic, spec.Rate)
	Equal(t, "the task", got, `1e3 property "user" "0123" and topic "no" 010 1.50 true no 2.5`+"\n")
	for text, cause := range map[string]string{
		"from: {db: x}\n---\nfrom: {db: y}":    "line 3: a second document",
		"from:\n  db: x\n  readers: many":      "line 3: readers must be a whole number",
		"from:\n  key: id":                     "line 2: key must be a list",
		"to:\n  - db: x\n    table: [a]":       "line 3: table must be one value",
		"from: {db: x, db: y}":                 "already defined",
		"from: {filter: &loop {any: [*loop]}}": "itself",
		"# nothing":                            "empty",
	} {
		wantCause(t, errorOf(transfer.ReadSpec(strings.NewReader(text))), cause)
	}
}
