package main

import (
	"encoding/json"
	"errors"

	"github.com/kfka-go/eventlog/internal/app/selection"
	"github.com/kfka-go/eventlog/predicate"
)

// everything is how a token grants all messages. It cannot be {}, which is
// what JavaScript writes for {topic: undefined}.
const everything = `"all"`

// scope is the messages that a claim grants: a filter, or [everything].
type scope struct{ filter predicate.Predicate }

func (s scope) MarshalJSON() ([]byte, error) {
	if s.filter.MatchesAll() {
		return []byte(everything), nil
	}
	return json.Marshal(s.filter)
}

func (s *scope) UnmarshalJSON(text []byte) error {
	if string(text) == everything {
		s.filter = predicate.All()
		return nil
	}
	if err := json.Unmarshal(text, &s.filter); err != nil {
		return err
	}
	if s.filter.MatchesAll() {
		return errors.New("a claim's filter is empty; to grant everything, write " + everything)
	}
	return selection.RefuseEmptyPrefix(s.filter)
}

// granted returns nil for a claim that was left out.
func (s *scope) granted() *predicate.Predicate {
	if s == nil {
		return nil
	}
	return &s.filter
}
