// Package props is the stored form of a message's properties: a JSON object of
// strings with exactly one spelling.
//
// Names are sorted, there is no white space, and the only escape is \u00XX. A
// quotation mark is therefore always a delimiter, and `"name":"` can occur only
// where that property begins. That lets every database find a property with
// plain, byte-exact string functions, which their JSON functions are not.
package props

import (
	"iter"
	"slices"
	"strconv"
	"strings"
)

const empty = "{}"

// Encode returns the stored form of m, whose names and values must be valid UTF-8.
func Encode(m map[string]string) string {
	if len(m) == 0 {
		return empty
	}
	keys := make([]string, 0, 8)
	for name := range m {
		keys = append(keys, name)
	}
	slices.Sort(keys)
	b := append(make([]byte, 0, 256), '{')
	for _, name := range keys {
		b = appendEscaped(appendOpening(b, name), m[name])
		b = append(b, '"', ',')
	}
	b[len(b)-1] = '}'
	return string(b)
}

// Opening returns the text that stands directly before the named property's value.
func Opening(name string) string { return string(appendOpening(nil, name)) }

// Escape returns a value as it is spelled between its quotation marks.
func Escape(value string) string { return string(appendEscaped(nil, value)) }

func appendOpening(b []byte, name string) []byte {
	b = append(b, '"')
	if name == "," || name == ":" {
		// Unescaped, these two would look like the punctuation between strings.
		b = appendCode(b, name[0])
	} else {
		b = appendEscaped(b, name)
	}
	return append(b, `":"`...)
}

func appendEscaped(b []byte, s string) []byte {
	for i := range len(s) {
		if c := s[i]; c < ' ' || c == '"' || c == '\\' {
			b = appendCode(b, c)
		} else {
			b = append(b, c)
		}
	}
	return b
}

func appendCode(b []byte, c byte) []byte {
	const hex = "0123456789abcdef"
	return append(b, '\\', 'u', '0', '0', hex[c>>4], hex[c&15])
}

// All yields each name and value of an encoded set.
func All(encoded string) iter.Seq2[string, string] {
	return func(yield func(name, value string) bool) {
		for rest := encoded; ; {
			name, after, ok := nextString(rest)
			if !ok {
				return
			}
			value, after, _ := nextString(after)
			if !yield(name, value) {
				return
			}
			rest = after
		}
	}
}

// Get returns one property of an encoded set.
func Get(encoded, name string) (string, bool) {
	for n, value := range All(encoded) {
		if n == name {
			return value, true
		}
	}
	return "", false
}

// Decode returns an encoded set as a new map, or nil if the set is empty.
func Decode(encoded string) map[string]string {
	if len(encoded) <= len(empty) {
		return nil
	}
	m := make(map[string]string)
	for name, value := range All(encoded) {
		m[name] = value
	}
	return m
}

func nextString(s string) (text, rest string, ok bool) {
	open := strings.IndexByte(s, '"')
	length := strings.IndexByte(s[open+1:], '"')
	if open < 0 || length < 0 {
		return "", "", false
	}
	end := open + length + 2
	text = s[open+1 : end-1]
	if strings.IndexByte(text, '\\') >= 0 {
		if unquoted, err := strconv.Unquote(s[open:end]); err == nil {
			text = unquoted
		}
	}
	return text, s[end:], true
}
