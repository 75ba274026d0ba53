package wire

import (
	"bufio"
	"bytes"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"io"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxValueBytes bounds one JSON value of a stream. It has room for the default
// largest payload with every byte escaped.
const MaxValueBytes = 32 << 20

// maxBufferBytes bounds the read buffer for a text that is in memory already.
const maxBufferBytes = 4096

// Text reads r as UTF-8, or as what its byte order mark says.
func Text(r io.Reader) io.Reader { return transform.NewReader(r, utf8OrMarked()) }

func utf8OrMarked() transform.Transformer { return unicode.BOMOverride(transform.Nop) }

// Objects reads one JSON object, an array of them, or JSON Lines.
type Objects struct {
	input      *bufio.Reader
	line, next int // where the last object began, and where reading is
	inArray    bool

	// The decoder is handed one whole object at a time. Left to find them itself
	// it knows no line, and has no limit.
	object bytes.Buffer
}

// NewObjects returns a reader that holds one object at a time.
func NewObjects(r io.Reader) *Objects { return newObjects(bufio.NewReader(Text(r))) }

// ObjectsIn is [NewObjects] for text in memory, without its 12 KiB of buffers.
func ObjectsIn(text []byte) (*Objects, error) {
	text, _, err := transform.Bytes(utf8OrMarked(), text)
	return newObjects(bufio.NewReaderSize(bytes.NewReader(text), min(len(text), maxBufferBytes))), err
}

func newObjects(input *bufio.Reader) *Objects { return &Objects{input: input, next: 1} }

// Line is where the last object began.
func (o *Objects) Line() int { return o.line }

// Next calls field with each member of the next object, as [Members] does. It
// returns io.EOF at the end; other errors name the line.
func (o *Objects) Next(field func(name, value []byte) error) error {
	object, err := o.NextObject()
	if err != nil {
		return err
	}
	return o.Explain(Members(object, field))
}

// NextObject returns the text of the next object, up to its closing brace. The text is valid until the next call.
func (o *Objects) NextObject() ([]byte, error) {
	for {
		c, err := o.input.ReadByte()
		o.line = o.next
		switch {
		case errors.Is(err, io.EOF) && !o.inArray:
			return nil, io.EOF
		case err != nil:
			return nil, o.Explain(err)
		case c == '\n':
			o.next++
		case c == '[' && !o.inArray, c == ']' && o.inArray:
			o.inArray = !o.inArray
		case c == '{':
			err := o.readObject()
			return o.object.Bytes(), o.Explain(err)
		case c != ' ' && c != '\t' && c != '\r' && c != ',':
			return nil, o.Explain(fmt.Errorf("not JSON, or not an object: it begins with %q", c))
		}
	}
}

// readObject reads up to the brace that closes the opening brace just read.
func (o *Objects) readObject() error {
	o.object.Reset()
	o.object.WriteByte('{')
	var quoted, escaped bool
	for depth := 1; depth > 0; {
		chunk, err := o.input.ReadSlice('}')
		if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return err
		}
		o.object.Write(chunk)
		if o.object.Len() > MaxValueBytes {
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

// Explain adds the last object's line to an error, and leaves nil alone.
func (o *Objects) Explain(err error) error {
	if err == nil {
		return nil
	}
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		err = fmt.Errorf("%s: %w", strings.TrimSuffix("not JSON in "+string(syntax.JSONPointer), " in "), syntax.Err)
	} else if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = errors.New("the JSON ends too early")
	}
	return fmt.Errorf("line %d: %w", o.line, err)
}
