package data

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"unicode/utf8"

	"github.com/kfka-go/eventlog/internal/app/wire"
)

// Nulls says what becomes of an [Absent] value in JSON.
type Nulls bool

// The choices.
const (
	AbsentStaysOut Nulls = false
	AbsentIsNull   Nulls = true
)

// AppendJSON adds a row as an object on one line. Numbers keep all their digits, times are
// RFC 3339, and bytes are base64. A log's payload is text where it can be, so that
// such a line is what kfka publish reads.
func AppendJSON(b []byte, columns []Column, row Row, nulls Nulls) ([]byte, error) {
	b = append(b, '{')
	start := len(b)
	for i := range columns {
		c, v := &columns[i], row.Values[i]
		name, kind := c.Name, row.KindAt(i, c)
		if v == nil && (c.Optional || kind == Absent && nulls == AbsentStaysOut) {
			continue
		}
		isPayload := kind == Bytes && c.Comment == payloadComment
		if isPayload && utf8.Valid(v) {
			kind = Text
		} else if isPayload {
			name += "_base64"
		}
		if kind != Bytes && !utf8.Valid(v) {
			return nil, fmt.Errorf("column %q is not valid UTF-8", name)
		}
		if len(b) > start {
			b = append(b, ',')
		}
		b = append(wire.AppendString(b, name), ':')
		b = AppendJSONValue(b, v, kind)
	}
	return append(b, '}'), nil
}

// AppendJSONValue adds one value. It is a string if it is not spelled as its kind says.
func AppendJSONValue(b []byte, v Value, kind Kind) []byte {
	switch {
	case v == nil:
		return append(b, "null"...)
	case kind == Bytes:
		return append(base64.StdEncoding.AppendEncode(append(b, '"'), v), '"')
	case kind == Bool && string(v) == "0":
		return append(b, "false"...)
	case kind == Bool && string(v) == "1":
		return append(b, "true"...)
	case kind == JSON && bytes.ContainsAny(v, "\r\n") && json.Valid(v):
		out := bytes.NewBuffer(b)
		_ = json.Compact(out, v) // it is valid
		return out.Bytes()
	case (kind == JSON || kind == Bool || kind.IsNumber()) && json.Valid(v):
		return append(b, v...)
	case kind == DateTime && isDateTime(v):
		return wire.AppendString(b, withT(v))
	case kind == Instant && isDateTime(v):
		return wire.AppendString(b, withT(v)+"Z")
	}
	return wire.AppendString(b, []byte(v))
}

func isDateTime(v Value) bool {
	return len(v) >= dateTimeLength && v[dateLength] == ' ' && len(bytes.Trim(v[dateTimeLength:], ".0123456789")) == 0
}

// withT puts the T of RFC 3339 between the date and the time.
func withT(dateTime Value) string {
	return string(dateTime[:dateLength]) + "T" + string(dateTime[dateLength+1:])
}
