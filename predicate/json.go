package predicate

import (
	"bytes"
	"encoding/json"
	"encoding/json/jsontext"
	jsonv2 "encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
)

// form is a filter as JSON. Every field that is present must hold.
type form struct {
	Topic       []string            `json:"topic,omitzero"`
	TopicPrefix []string            `json:"topic_prefix,omitzero"`
	Key         []string            `json:"key,omitzero"`
	Type        []string            `json:"type,omitzero"`
	Property    map[string][]string `json:"property,omitzero"`
	Any         []form              `json:"any,omitzero"`
	And         []form              `json:"and,omitzero"`
}

// MarshalJSON writes the filter, without the start position:
//
//	{"and": [{"topic": ["chat"]}, {"property": {"userId": ["123"]}}]}
//
// The other names are "topic_prefix", "key", "type" and "any". All() is {}.
func (p Predicate) MarshalJSON() ([]byte, error) {
	if p.err != nil {
		return nil, p.err
	}
	return json.Marshal(p.form())
}

// UnmarshalJSON reads what MarshalJSON writes. An object may have several names,
// which must all hold.
//
// So that a mistake never widens a filter, these are errors: a name that is unknown,
// repeated or in another letter case, a null, an empty list, and an empty object
// other than the whole filter. After an error p matches nothing.
func (p *Predicate) UnmarshalJSON(text []byte) error {
	var f form
	err := refuseEmptyValues(text)
	if err == nil {
		// Unlike encoding/json, this refuses repeated names and tells letter cases apart.
		err = jsonv2.Unmarshal(text, &f, jsonv2.RejectUnknownMembers(true))
	}
	if err != nil {
		*p = All().fail(err)
		return p.err
	}
	*p = f.predicate()
	return p.err
}

// refuseEmptyValues finds what programs write for a value that they do not have.
// JavaScript, for one, turns {property: {user: undefined}} into {"property":{}}.
func refuseEmptyValues(text []byte) error {
	decoder := jsontext.NewDecoder(bytes.NewReader(text))
	var previous jsontext.Kind
	for {
		token, err := decoder.ReadToken()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		switch kind := token.Kind(); {
		case kind == 'n':
			return fmt.Errorf("it holds a null at %q", decoder.StackPointer())
		case previous == '[' && kind == ']':
			return fmt.Errorf("it holds an empty list at %q", decoder.StackPointer())
		case previous == '{' && kind == '}' && decoder.StackDepth() > 0:
			return fmt.Errorf("it holds an empty object at %q", decoder.StackPointer())
		}
		previous = token.Kind()
	}
}

func (p Predicate) form() (all form) {
	for _, c := range p.conditions {
		var f form
		switch c.field {
		case FieldTopic:
			f.Topic = c.values
		case FieldTopicPrefix:
			f.TopicPrefix = c.values
		case FieldKey:
			f.Key = c.values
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
	if f.Key != nil {
		p = p.Key(f.Key...)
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
