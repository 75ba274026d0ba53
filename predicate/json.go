package predicate

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
)

// form is a filter as JSON. Every field that is present must hold.
type form struct {
	Topic       []string            `json:"topic,omitzero"`
	TopicPrefix []string            `json:"topic_prefix,omitzero"`
	Type        []string            `json:"type,omitzero"`
	Property    map[string][]string `json:"property,omitzero"`
	Any         []form              `json:"any,omitzero"`
	And         []form              `json:"and,omitzero"`
}

// MarshalJSON writes the filter, without the start position:
//
//	{"and": [{"topic": ["chat"]}, {"property": {"userId": ["123"]}}]}
//
// The other keys are "topic_prefix", "type" and "any". All() is {}.
func (p Predicate) MarshalJSON() ([]byte, error) {
	if p.err != nil {
		return nil, p.err
	}
	return json.Marshal(p.form())
}

// UnmarshalJSON reads what MarshalJSON writes. An object may have several keys,
// which must all hold. An unknown key or a null is an error, so that a mistake
// never widens a filter.
func (p *Predicate) UnmarshalJSON(text []byte) error {
	for tokens := json.NewDecoder(bytes.NewReader(text)); ; {
		token, err := tokens.Token()
		if err != nil {
			break
		}
		if token == nil {
			return fmt.Errorf("%w: it holds a null", ErrInvalid)
		}
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	var f form
	if err := decoder.Decode(&f); err != nil {
		return fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	*p = f.predicate()
	return p.err
}

func (p Predicate) form() (all form) {
	for _, c := range p.conditions {
		var f form
		switch c.field {
		case FieldTopic:
			f.Topic = c.values
		case FieldTopicPrefix:
			f.TopicPrefix = c.values
		case FieldType:
			f.Type = c.values
		case FieldProperty:
			f.Property = map[string][]string{c.name: c.values}
		case FieldAny:
			for _, b := range c.branches {
				f.Any = append(f.Any, b.form())
			}
		}
		if len(p.conditions) == 1 {
			return f
		}
		all.And = append(all.And, f)
	}
	return all
}

func (f form) predicate() (p Predicate) {
	if f.Topic != nil {
		p = Topic(f.Topic...)
	}
	if f.TopicPrefix != nil {
		p = p.And(TopicPrefix(f.TopicPrefix...))
	}
	if f.Type != nil {
		p = p.Type(f.Type...)
	}
	for _, name := range slices.Sorted(maps.Keys(f.Property)) {
		p = p.Property(name, f.Property[name]...)
	}
	if f.Any != nil {
		branches := make([]Predicate, len(f.Any))
		for i := range branches {
			branches[i] = f.Any[i].predicate()
		}
		p = p.And(Any(branches...))
	}
	for _, part := range f.And {
		p = p.And(part.predicate())
	}
	return p
}
