package transfer

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"slices"
	"strconv"
	"time"

	"github.com/klauspost/compress/gzip"

	"github.com/kfka-go/eventlog/internal/base/batch"
	"github.com/kfka-go/eventlog/kfka"
)

// javaSource sets up its sink once it knows the table's columns.
type javaSource struct {
	*TableSource
	from      string
	sink      *LogSink
	positions []string
	payloadAt int   // the payload's place in a row
	unsent    Batch // what Next has read from the table and not yet returned
}

func (s *javaSource) Open(ctx context.Context, _ string) (Schema, error) {
	if err := s.describe(ctx); err != nil {
		return Schema{}, err
	}
	at, err := s.schema.findAll([]string{"timestamp", "payload", "topic", "type"})
	counter, noCounter := s.schema.Find("id")
	id, noID := s.schema.Find("message_id")
	if err != nil || noCounter != nil && noID != nil {
		return Schema{}, fmt.Errorf("it is not a table of Java kfka: %w", cmp.Or(err, noID))
	}
	s.payloadAt = at[1]
	if noID != nil { // up to 0.5
		id = counter
	}
	order := counter // up to 1.2
	if noCounter != nil || slices.Equal(s.schema.Key, []string{s.schema.Columns[id].Name}) && s.schema.Columns[id].Kind == Bytes {
		order = id
	}
	s.Key = []string{s.schema.Columns[order].Name}
	s.sink.Mapping = Mapping{TopicColumn: "topic", TypeColumn: "type", IDColumn: s.schema.Columns[id].Name, PayloadColumn: "payload"}
	for i, c := range s.schema.Columns {
		if i != id && i != order && !slices.Contains(at, i) {
			s.sink.Mapping.PropertyColumns = append(s.sink.Mapping.PropertyColumns, c.Name)
		}
	}
	s.sink.finish = func(row Row, msg *kfka.Message) error {
		millis, err := strconv.ParseInt(string(row.Values[at[0]]), 10, 64)
		if err != nil {
			return fmt.Errorf("the timestamp %q is not in milliseconds", row.Values[at[0]])
		}
		msg.Time = time.UnixMilli(millis)
		msg.Payload, err = unpackJava(msg.Payload, s.sink.Manager.MaxPayload())
		return err
	}
	return s.TableSource.Open(ctx, s.from)
}

// Next cuts the table's batches by their unpacked size, since the sink unpacks a whole batch at once.
func (s *javaSource) Next(ctx context.Context) (Batch, error) {
	if len(s.unsent.Rows) == 0 {
		read, err := s.TableSource.Next(ctx)
		if err != nil {
			return Batch{}, err
		}
		s.unsent = read
	}
	rows := s.unsent.Rows
	n := batch.Len(rows, batchRows, batchBytes, func(row *Row) int {
		length, _ := javaLength(row.Values[s.payloadAt])
		return int(min(length, batchBytes))
	})
	s.unsent.Rows = rows[n:]
	if n < len(rows) {
		return Batch{Rows: rows[:n:n]}, nil
	}
	if s.unsent.Position != "" {
		s.positions = append(s.positions, s.unsent.Position)
	}
	return Batch{Rows: rows, Position: s.unsent.Position}, nil
}

// javaLength returns the length that a payload claims to unpack to, if it looks packed.
func javaLength(stored []byte) (length int64, packed bool) {
	if len(stored) < 4 || !bytes.HasPrefix(stored[4:], []byte("\x1f\x8b\x08")) {
		return 0, false
	}
	return int64(binary.BigEndian.Uint32(stored)), true
}

// unpackJava recognises Java kfka's compression, which no column marks: a length
// of 4 bytes, and a gzip stream of just that length. Anything else is left as it is.
func unpackJava(stored []byte, limit int) ([]byte, error) {
	length, packed := javaLength(stored)
	if !packed {
		return stored, nil
	}
	var payload []byte
	r, err := gzip.NewReader(bytes.NewReader(stored[4:]))
	if err == nil {
		payload, err = io.ReadAll(io.LimitReader(r, min(length, int64(limit))+1))
	}
	switch {
	case err == nil && len(payload) > limit && length > int64(limit):
		return nil, fmt.Errorf("%w: the payload unpacks to %d bytes, over the limit of %d", kfka.ErrInvalidMessage, length, limit)
	case err == nil && int64(len(payload)) == length:
		return payload, nil
	}
	return stored, nil
}
