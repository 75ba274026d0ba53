package wire

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxValueBytes bounds one JSON value of a stream. It has room for the default
// largest payload with every byte escaped.
const MaxValueBytes = 32 << 20

// Text reads r as UTF-8, or as what its byte order mark says.
func Text(r io.Reader) io.Reader { return transform.NewReader(r, utf8OrMarked()) }

func utf8OrMarked() transform.Transformer { return unicode.BOMOverride(transform.Nop) }

// Objects reads one JSON object, an array of them, or JSON Lines.
type Objects struct {
	input      *bufio.Reader
	line, next int // where the last object began, and where reading is
	inArray    bool

	// The decoder is handed one whole object at a time. Left to find them itself
	// it knows no line, has no limit, and takes quadratic time over white space.
	object  bytes.Buffer
	decoder *json.Decoder
}

// NewObjects returns a reader that holds one object at a time.
func NewObjects(r io.Reader) *Objects { return newObjects(bufio.NewReader(Text(r))) }

// ObjectsIn is [NewObjects] for text in memory, without its 12 KiB of buffers.
func ObjectsIn(text []byte) (*Objects, error) {
	text, _, err := transform.Bytes(utf8OrMarked(), text)
	return newObjects(bufio.NewReaderSize(bytes.NewReader(text), min(len(text), 4096))), err
}

func newObjects(input *bufio.Reader) *Objects {
	o := &Objects{input: input, next: 1}
	o.decoder = json.NewDecoder(&o.object)
	o.decoder.DisallowUnknownFields()
	return o
}

// Line is where the last object began.
func (o *Objects) Line() int { return o.line }

// Next decodes the next object into what dest points to. It returns io.EOF at
// the end; other errors name the line.
func (o *Objects) Next(dest any) error {
	for {
		c, err := o.input.ReadByte()
		switch o.line = o.next; {
		case errors.Is(err, io.EOF) && !o.inArray:
			return io.EOF
		case err != nil:
			return o.explain(err)
		case c == '\n':
			o.next++
		case c == '[' && !o.inArray, c == ']' && o.inArray:
			o.inArray = !o.inArray
		case c == '{':
			if err := o.readObject(); err != nil {
				return o.explain(err)
			}
			return o.explain(o.decoder.Decode(dest))
		case c != ' ' && c != '\t' && c != '\r' && c != ',':
			return o.explain(fmt.Errorf("not JSON, or not an object: it begins with %q", c))
		}
	}
}

// readObject reads up to the brace that closes the one just read.
func (o *Objects) readObject() error {
	o.object.Reset()
	o.object.WriteByte('{')
	for depth, quoted, escaped := 1, false, false; depth > 0; {
		chunk, err := o.input.ReadSlice('}')
		if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return err
		}
		if o.object.Write(chunk); o.object.Len() > MaxValueBytes {
			return fmt.Errorf("the entry is over the limit of %d bytes", MaxValueBytes)
		}
		for _, c := range chunk {
			switch {
			case c == '\n' && quoted:
				return errors.New("not JSON: a string is not closed")
			case c == '\n':
				o.next++
			case escaped:
				escaped = false
			case c == '"':
				quoted = !quoted
			case quoted:
				escaped = c == '\\'
			case c == '{':
				depth++
			case c == '}':
				depth--
			}
		}
	}
	return nil
}

func (o *Objects) explain(err error) error {
	if err == nil {
		return nil
	}
	if wrongType, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		err = fmt.Errorf("%s may not be a JSON %s", wrongType.Field, wrongType.Value)
	} else if _, ok := errors.AsType[*json.SyntaxError](err); ok {
		err = fmt.Errorf("not JSON: %w", err)
	} else if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = errors.New("the JSON ends too early")
	}
	return fmt.Errorf("line %d: %w", o.line, err)
}

// String returns a JSON string's content, any other value's own text, and "" for
// null. Unlike encoding/json it refuses text that it could only replace.
func String(raw json.RawMessage) (string, error) {
	switch {
	case !utf8.Valid(raw):
		return "", errors.New("is not valid UTF-8")
	case len(raw) == 0 || raw[0] == 'n':
		return "", nil
	case raw[0] != '"':
		return string(raw), nil
	case bytes.IndexByte(raw, '\\') < 0:
		return string(raw[1 : len(raw)-1]), nil
	}
	var s string
	if err := json.Unmarshal(raw, &s); err != nil {
		return "", err
	}
	const replacement = string(utf8.RuneError)
	if n := strings.Count(s, replacement); n > 0 && n > bytes.Count(raw, []byte(replacement))+bytes.Count(bytes.ToLower(raw), []byte(`\ufffd`)) {
		return "", errors.New("holds half of a UTF-16 surrogate pair")
	}
	return s, nil
}
