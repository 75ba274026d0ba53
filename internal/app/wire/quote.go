package wire

import (
	"encoding/binary"
	"slices"
)

// These say how a byte stands in a string of JSON.
const (
	asItIs         = 0
	afterBackslash = 1
	// needsLook is for the control characters, and for 0xC2, which begins the C1 controls.
	needsLook = 2
)

var spellings = func() (table [256]uint8) {
	for c := range table {
		switch {
		case c == '"' || c == '\\':
			table[c] = afterBackslash
		case c < ' ' || c == 0x7F || c == 0xC2:
			table[c] = needsLook
		}
	}
	return table
}()

// AppendString quotes valid UTF-8. It escapes every control character, so that
// the result is also harmless on a terminal.
func AppendString[T string | []byte](b []byte, s T) []byte {
	b = append(slices.Grow(b, len(s)+len(s)/4+len(`""`)), '"')
	for len(s) > 0 {
		taken := plainWords(s)
		b = append(b, s[:taken]...)
		s = s[taken:]
		b, taken = appendPrintable(b, s)
		s = s[taken:]
		if len(s) > 0 && spellings[s[0]] == needsLook {
			b, taken = appendControl(b, s)
			s = s[taken:]
		}
	}
	return append(b, '"')
}

// appendPrintable takes some bytes, and stops at one that needs a look. A payload of JSON has a
// quotation mark every few bytes, so a branch for those would often be mispredicted.
func appendPrintable[T string | []byte](b []byte, s T) (_ []byte, taken int) {
	const chunk = 32
	var escaped [2 * chunk]byte
	var length uint
	s = s[:min(len(s), chunk)]
	for ; taken < len(s); taken++ {
		c := s[taken]
		spelling := spellings[c]
		if spelling == needsLook {
			break
		}
		escaped[length%(2*chunk)] = '\\' // which the byte itself replaces, if it needs none
		length += uint(spelling)
		escaped[length%(2*chunk)] = c
		length++
	}
	return append(b, escaped[:length]...), taken
}

// plainWords returns how many bytes at the start of s stand as they are, in whole words.
func plainWords[T string | []byte](s T) (length int) {
	for length+wordBytes <= len(s) && isAllAsItIs(binary.LittleEndian.Uint64([]byte(s[length:length+wordBytes]))) {
		length += wordBytes
	}
	return length
}

const wordBytes = 8

// isAllAsItIs tests eight bytes together. It agrees with spellings.
func isAllAsItIs(word uint64) bool {
	const eachByte = 0x0101010101010101
	// Only a byte below the limit gets its top bit from the subtraction.
	below := func(w, limit uint64) uint64 { return (w - limit*eachByte) &^ w }
	equal := func(c uint64) uint64 { return below(word^c*eachByte, 1) }
	found := below(word, ' ') | equal('"') | equal('\\') | equal(0x7F) | equal(0xC2)
	return found&(0x80*eachByte) == 0
}

// appendControl takes a character that begins with a byte that needs a look.
func appendControl[T string | []byte](b []byte, s T) (_ []byte, taken int) {
	const hex = "0123456789abcdef"
	c, taken := s[0], 1
	if c == 0xC2 {
		c, taken = s[1], 2
	}
	switch {
	case c >= 0xA0:
		return append(b, s[:taken]...), taken
	case c == '\n':
		return append(b, `\n`...), taken
	}
	return append(b, '\\', 'u', '0', '0', hex[c>>4], hex[c&15]), taken
}
