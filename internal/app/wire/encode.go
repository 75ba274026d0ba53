// Package wire is a message as JSON, for HTTP, the command line and files.
package wire

import (
	"encoding/base64"
	"slices"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/kfka-go/eventlog/kfka"
)

// Append adds msg to b as one line of JSON, without the line's end. It is
// written out by hand because encoding/json would be the bottleneck of a replay.
func Append(b []byte, msg kfka.Message) []byte {
	return appendFields(strconv.AppendInt(append(b, `{"seq":`...), msg.Seq, 10), msg)
}

// AppendScheduled is [Append] with the due time in the place of the Seq.
func AppendScheduled(b []byte, msg kfka.ScheduledMessage) []byte {
	b = msg.Due.AppendFormat(append(b, `{"due":"`...), time.RFC3339Nano)
	return appendFields(append(b, '"'), msg.Message)
}

// AppendLeased is [Append] with what a remote worker needs besides.
func AppendLeased(b []byte, msg kfka.Message, receipt string, try int) []byte {
	b = AppendString(append(b, `{"receipt":`...), receipt)
	b = strconv.AppendInt(append(b, `,"try":`...), int64(try), 10)
	return appendFields(strconv.AppendInt(append(b, `,"seq":`...), msg.Seq, 10), msg)
}

// AppendDead is [Append] with how the message became a dead letter.
func AppendDead(b []byte, msg kfka.Message, tries int, cause string, died time.Time) []byte {
	b = strconv.AppendInt(append(b, `{"seq":`...), msg.Seq, 10)
	b = strconv.AppendInt(append(b, `,"tries":`...), int64(tries), 10)
	b = AppendString(append(b, `,"error":`...), cause)
	b = died.AppendFormat(append(b, `,"died":"`...), time.RFC3339Nano)
	return appendFields(append(b, '"'), msg)
}

// AppendRejected is [Append] with the reason, and with the message's number among the rejected in the place of the Seq.
func AppendRejected(b []byte, msg kfka.RejectedMessage) []byte {
	b = strconv.AppendInt(append(b, `{"number":`...), msg.Seq, 10)
	b = AppendString(append(b, `,"reason":`...), msg.Reason)
	return appendFields(b, msg.Message)
}

func appendFields(b []byte, msg kfka.Message) []byte {
	b = AppendString(append(b, `,"id":`...), msg.ID)
	b = AppendString(append(b, `,"topic":`...), msg.Topic)
	if msg.Key != "" {
		b = appendKey(b, msg)
	}
	b = AppendString(append(b, `,"type":`...), msg.Type)
	b = msg.Time.AppendFormat(append(b, `,"time":"`...), time.RFC3339Nano)
	b = append(b, `","properties":{`...)
	names := make([]string, 0, 8)
	for name := range msg.Properties {
		names = append(names, name)
	}
	slices.Sort(names)
	for i, name := range names {
		if i > 0 {
			b = append(b, ',')
		}
		b = AppendString(append(AppendString(b, name), ':'), msg.Properties[name])
	}
	if utf8.Valid(msg.Payload) {
		return append(AppendString(append(b, `},"payload":`...), msg.Payload), '}')
	}
	return append(base64.StdEncoding.AppendEncode(append(b, `},"payload_base64":"`...), msg.Payload), `"}`...)
}

func appendKey(b []byte, msg kfka.Message) []byte {
	b = AppendString(append(b, `,"key":`...), msg.Key)
	if msg.Version != 0 {
		b = strconv.AppendInt(append(b, `,"version":`...), msg.Version, 10)
	}
	if msg.Tombstone {
		b = append(b, `,"tombstone":true`...)
	}
	return b
}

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
		var taken int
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
	const chunk = 128
	var escaped [2 * chunk]byte
	var length uint
	s = s[:min(len(s), chunk)]
	for ; taken < len(s); taken++ {
		c := s[taken]
		spelling := spellings[c]
		if spelling == needsLook {
			break
		}
		escaped[uint8(length)] = '\\' // which the byte itself replaces, if it needs none
		length += uint(spelling)
		escaped[uint8(length)] = c
		length++
	}
	return append(b, escaped[:length]...), taken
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
