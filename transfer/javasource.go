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
	"strings"
	"time"

	"github.com/klauspost/compress/gzip"

	"github.com/kfka-go/eventlog/kfka"
)

// javaSource sets up its sink once it knows the table's columns.
type javaSource struct {
	*TableSource
	from      string
	sink      *LogSink
	positions []string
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

func (s *javaSource) Next(ctx context.Context) (Batch, error) {
	batch, err := s.TableSource.Next(ctx)
	if batch.Position != "" {
		s.positions = append(s.positions, batch.Position)
	}
	return batch, err
}

// unpackJava recognises Java kfka's compression, which no column marks: a length
// of 4 bytes, and a gzip stream of just that length. Anything else is left as it is.
func unpackJava(stored []byte, limit int) ([]byte, error) {
	if len(stored) < 4 || !strings.HasPrefix(string(stored[4:min(len(stored), 7)]), "\x1f\x8b\x08") {
		return stored, nil
	}
	length := int64(binary.BigEndian.Uint32(stored))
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
