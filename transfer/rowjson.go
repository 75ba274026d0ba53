package transfer

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"unicode/utf8"

	"github.com/kfka-go/eventlog/internal/app/wire"
)

// appendJSON adds a row as an object. Numbers keep all their digits, times are
// RFC 3339, and bytes are base64. A log's payload is text where it can be, so that
// such a line is what kfka publish reads.
func (s Schema) appendJSON(b []byte, row Row) ([]byte, error) {
	b = append(b, '{')
	for i, c := range s.Columns {
		v := row.Values[i]
		if c.optional && v == nil {
			continue
		}
		if c.Comment == payloadColumn.Comment && c.Kind == Bytes && utf8.Valid(v) {
			c.Kind = Text
		} else if c.Comment == payloadColumn.Comment && c.Kind == Bytes {
			c.Name += "_base64"
		}
		b = append(wire.AppendString(b, c.Name), ':')
		switch {
		case v == nil:
			b = append(b, "null"...)
		case c.Kind == Bytes:
			b = append(base64.StdEncoding.AppendEncode(append(b, '"'), v), '"')
		case !utf8.Valid(v):
			return nil, fmt.Errorf("%s: column %q is not valid UTF-8", s.describe(row), c.Name)
		case c.Kind == Bool && len(v) == 1 && (v[0] == '0' || v[0] == '1'):
			b = append(b, [...]string{"false", "true"}[v[0]-'0']...)
		case c.Kind == JSON && bytes.ContainsAny(v, "\r\n") && json.Valid(v):
			out := bytes.NewBuffer(b)
			_ = json.Compact(out, v) // it is valid
			b = out.Bytes()
		case (c.Kind == JSON || c.Kind >= Bool && c.Kind <= Float) && json.Valid(v):
			b = append(b, v...)
		case (c.Kind == DateTime || c.Kind == Instant) && len(v) >= 19 && v[10] == ' ' && len(bytes.Trim(v[19:], ".0123456789")) == 0:
			text := string(v[:10]) + "T" + string(v[11:])
			if c.Kind == Instant {
				text += "Z"
			}
			b = wire.AppendString(b, text)
		default:
			b = wire.AppendString(b, []byte(v))
		}
		b = append(b, ',')
	}
	b[len(b)-1] = '}'
	return b, nil
}

func (s Schema) jsonLines(rows []Row) (lines []byte, err error) {
	for _, row := range rows {
		if lines, err = s.appendJSON(lines, row); err != nil {
			return nil, err
		}
		lines = append(lines, '\n')
	}
	return lines, nil
}
