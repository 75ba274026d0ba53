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

// special marks the bytes that need a closer look: 0xC2 begins the C1 controls.
var special = func() (table [256]bool) {
	for c := range table {
		table[c] = c < ' ' || c == '"' || c == '\\' || c == 0x7F || c == 0xC2
	}
	return table
}()

// AppendString quotes valid UTF-8. It escapes every control character, so that
// the result is also harmless on a terminal.
func AppendString[T string | []byte](b []byte, s T) []byte {
	const hex = "0123456789abcdef"
	b = append(b, '"')
	plain := 0
	for i := 0; i < len(s); i++ {
		c := s[i]
		if !special[c] || c == 0xC2 && s[i+1] >= 0xA0 {
			continue
		}
		b = append(b, s[plain:i]...)
		switch c {
		case '"', '\\':
			b = append(b, '\\', c)
		case '\n':
			b = append(b, `\n`...)
		case 0xC2:
			i++
			c = s[i]
			fallthrough
		default:
			b = append(b, '\\', 'u', '0', '0', hex[c>>4], hex[c&15])
		}
		plain = i + 1
	}
	return append(append(b, s[plain:]...), '"')
}
