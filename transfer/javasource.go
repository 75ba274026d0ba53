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
	"github.com/kfka-go/eventlog/transfer/internal/data"
	"github.com/kfka-go/eventlog/transfer/internal/source"
)

// javaSource sets up its sink once it knows the table's columns.
type javaSource struct {
	*TableSource
	from  string
	names map[string]string // of properties, by column
	to    *LogSink

	timeAt, payloadAt int      // the places of these columns in a row
	positions         []string // after each batch
	unsent            Batch    // what Next has read from the table and not yet returned
}

func (s *javaSource) Open(ctx context.Context, _ string) (Schema, error) {
	schema, err := source.Describe(ctx, s.TableSource)
	if err != nil {
		return Schema{}, err
	}
	own, err := data.FindAll(schema, []string{"timestamp", "payload", "topic", "type"})
	counter, noCounter := schema.Find("id")
	id, noID := schema.Find("message_id")
	if err != nil || noCounter != nil && noID != nil {
		return Schema{}, fmt.Errorf("it is not a table of Java kfka: %w", cmp.Or(err, noID))
	}
	s.timeAt, s.payloadAt = own[0], own[1]
	if noID != nil { // up to 0.5
		id = counter
	}
	order := counter // up to 1.2
	if noCounter != nil || slices.Equal(schema.Key, []string{schema.Columns[id].Name}) && schema.Columns[id].Kind == Bytes {
		order = id
	}
	s.Key = []string{schema.Columns[order].Name}
	s.to.Mapping = Mapping{TopicColumn: "topic", TypeColumn: "type", IDColumn: schema.Columns[id].Name, PayloadColumn: "payload"}
	for i, c := range schema.Columns {
		if i != id && i != order && !slices.Contains(own, i) {
			s.to.Mapping.PropertyColumns = append(s.to.Mapping.PropertyColumns, c.Name)
		}
	}
	if err := s.checkNames(); err != nil {
		return Schema{}, err
	}
	return s.TableSource.Open(ctx, s.from)
}

func (s *javaSource) checkNames() error {
	columns := s.to.Mapping.PropertyColumns
	for column := range s.names {
		if !slices.Contains(columns, column) {
			return fmt.Errorf("the table has no column %q for a property, only %q", column, columns)
		}
	}
	var names []string
	for _, column := range columns {
		name := cmp.Or(s.names[column], column)
		if slices.Contains(names, name) {
			return fmt.Errorf("two properties would be called %q", name)
		}
		names = append(names, name)
	}
	return nil
}

func (s *javaSource) timeOf(row Row) (time.Time, error) {
	millis, err := strconv.ParseInt(string(row.Values[s.timeAt]), 10, 64)
	if err != nil {
		return time.Time{}, fmt.Errorf("%w: the timestamp %q is not in milliseconds", kfka.ErrInvalidMessage, row.Values[s.timeAt])
	}
	return time.UnixMilli(millis), nil
}

// finish gives a row's message what the mapping cannot.
func (s *javaSource) finish(row Row, msg *kfka.Message) (err error) {
	msg.Time, err = s.timeOf(row)
	if err != nil {
		return err
	}
	named := make(map[string]string, len(msg.Properties))
	for column, value := range msg.Properties {
		named[cmp.Or(s.names[column], column)] = value
	}
	msg.Properties = named
	msg.Payload, err = unpackJava(msg.Payload, s.to.Manager.MaxPayload())
	return err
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
	n := batch.Len(rows, data.BatchRows, data.BatchBytes, func(row *Row) int {
		length, _ := javaLength(row.Values[s.payloadAt])
		return int(min(length, data.BatchBytes))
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

// A payload that Java kfka has packed begins with its unpacked length, and goes on with a gzip stream.
const (
	javaLengthBytes = 4
	gzipMagic       = "\x1f\x8b\x08"
)

// javaLength returns the length that a payload claims to unpack to, if it looks packed.
func javaLength(stored []byte) (length int64, packed bool) {
	if len(stored) < javaLengthBytes || !bytes.HasPrefix(stored[javaLengthBytes:], []byte(gzipMagic)) {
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
	r, err := gzip.NewReader(bytes.NewReader(stored[javaLengthBytes:]))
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
