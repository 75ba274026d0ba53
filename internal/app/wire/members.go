package wire

import (
	"bytes"
	"encoding/json/jsontext"
	"errors"
	"io"
	"sync"
)

// parser is pooled, because making one costs more than a small object does.
type parser struct {
	jsontext.Decoder
	input bytes.Buffer // the decoder reads this buffer in place
	name  []byte
}

var parsers = sync.Pool{New: func() any { return new(parser) }}

// Members calls field with each name of a JSON object, and with its value as
// JSON. The name and the value are valid only during the call. Unlike encoding/json it refuses
// text that it could only replace.
func Members(object []byte, field func(name, value []byte) error) error {
	p := parsers.Get().(*parser)
	defer func() {
		p.input = bytes.Buffer{}
		p.Reset(&p.input)
		parsers.Put(p)
	}()
	p.input = *bytes.NewBuffer(object)
	p.Reset(&p.input, jsontext.AllowDuplicateNames(true))
	if start, err := p.ReadToken(); err != nil || start.Kind() != '{' {
		return errNoObject
	}
	for p.PeekKind() != '}' {
		text, err := p.ReadValue()
		if err == nil {
			p.name, err = jsontext.AppendUnquote(p.name[:0], text)
		}
		if err == nil {
			text, err = p.ReadValue()
		}
		if err == nil {
			err = field(p.name, text)
		}
		if err != nil {
			return err
		}
	}
	_, err := p.ReadToken()
	if _, rest := p.ReadToken(); err == nil && !errors.Is(rest, io.EOF) {
		return errNoObject
	}
	return err
}

var errNoObject = errors.New("it is not a JSON object")

// Content returns a copy of a string's content or of any other value's own text,
// and nil for null. The value is one that [Members] has given, or empty.
func Content(value []byte) []byte {
	switch {
	case len(value) == 0 || value[0] == 'n':
		return nil
	case value[0] != '"':
		return bytes.Clone(value)
	}
	content, _ := jsontext.AppendUnquote(make([]byte, 0, len(value)-2), value) // Members has checked it
	return content
}
