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
