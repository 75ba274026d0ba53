// Package names holds the one rule for topics, types, IDs and property names,
// so that what can be published and what can be asked for never drift apart.
package names

import (
	"fmt"
	"unicode"
	"unicode/utf8"
)

// MaxBytes is the longest name.
const MaxBytes = 255

// Check reports why s cannot be the named field. It accepts the empty string.
func Check(field, s string) error {
	if len(s) > MaxBytes {
		return fmt.Errorf("%s is %d bytes, over the limit of %d", field, len(s), MaxBytes)
	}
	if printableASCII(s) {
		return nil
	}
	if !utf8.ValidString(s) {
		return fmt.Errorf("%s %q is not valid UTF-8", field, s)
	}
	for _, r := range s {
		if unicode.IsControl(r) {
			return fmt.Errorf("%s %q holds a control character", field, s)
		}
	}
	return nil
}

// Require is [Check] for a field that may not be empty.
func Require(field, s string) error {
	if s == "" {
		return fmt.Errorf("%s is empty", field)
	}
	return Check(field, s)
}

func printableASCII(s string) bool {
	for i := range len(s) {
		if s[i] < ' ' || s[i] > '~' {
			return false
		}
	}
	return true
}
