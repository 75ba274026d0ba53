package kfka

import (
	"bytes"
	"fmt"
	"maps"
	"time"

	"github.com/kfka-go/eventlog/internal/base/names"
	"github.com/kfka-go/eventlog/internal/base/props"
	"github.com/kfka-go/eventlog/internal/core/write"
	"github.com/kfka-go/eventlog/store/contract"
)

// batch checks msgs, and returns what the write side needs of them. Making its records
// gives them their IDs and times.
func (c *config) batch(msgs []Message, maxPayload int) (write.Batch, error) {
	size, err := checkAll(msgs, maxPayload)
	if err != nil {
		return write.Batch{}, err
	}
	b := write.Batch{
		Size: size, Generated: make([]bool, len(msgs)), Unique: !c.ownIDs,
		Records: func() ([]contract.Record, error) { return c.encodeAll(msgs) },
	}
	for i := range msgs {
		b.Generated[i] = msgs[i].ID == ""
		b.Unique = b.Unique && b.Generated[i]
	}
	return b, nil
}

// checkAll returns the memory that msgs will take as records, or the first
// limit that one of them, or the batch, breaks.
func checkAll(msgs []Message, maxPayload int) (int, error) {
	if len(msgs) > MaxBatchMessages {
		return 0, fmt.Errorf("%w: a batch of %d messages is over the limit of %d", ErrInvalidMessage, len(msgs), MaxBatchMessages)
	}
	total := 0
	for i := range msgs {
		size, err := msgs[i].check(maxPayload)
		if err != nil && len(msgs) > 1 {
			err = fmt.Errorf("index %d: %w", i, err)
		}
		if err != nil {
			return 0, fmt.Errorf("%w: %w", ErrInvalidMessage, err)
		}
		total += size
	}
	if total > MaxBatchBytes {
		return 0, fmt.Errorf("%w: a batch of %d bytes is over the limit of %d", ErrInvalidMessage, total, MaxBatchBytes)
	}
	return total + len(msgs)*contract.RecordOverhead, nil
}

// encodeAll gives checked messages their IDs and times, and returns them as
// records that share no memory with them.
func (c *config) encodeAll(msgs []Message) ([]contract.Record, error) {
	now := time.Now()
	recs := make([]contract.Record, len(msgs))
	for i := range msgs {
		rec, err := c.encode(&msgs[i], now)
		if err != nil {
			return nil, err
		}
		recs[i] = rec
	}
	return recs, nil
}

func (c *config) encode(msg *Message, now time.Time) (contract.Record, error) {
	if msg.ID == "" {
		msg.ID = c.newID()
		if c.ownIDs {
			if err := names.Require("generated ID", msg.ID); err != nil {
				return contract.Record{}, fmt.Errorf("%w: %w", ErrInvalidMessage, err)
			}
		}
	}
	if msg.Time.IsZero() {
		msg.Time = now
	}
	msg.Seq, msg.Duplicate = 0, false
	msg.Time = asStored(msg.Time)
	encoding, payload, err := c.pack(msg.Payload)
	if err != nil {
		return contract.Record{}, fmt.Errorf("compress with %s: %w", encoding, err)
	}
	return contract.Record{
		ID: msg.ID, Topic: msg.Topic, Key: msg.Key, Version: msg.Version, Tombstone: msg.Tombstone, Type: msg.Type, Time: msg.Time,
		Properties: props.Encode(msg.Properties), Encoding: encoding, Payload: payload,
	}, nil
}

// asStored returns t as every store keeps it: in UTC, to the microsecond.
func asStored(t time.Time) time.Time { return time.UnixMicro(t.UnixMicro()).UTC() }

func (c *config) pack(payload []byte) (encoding string, stored []byte, err error) {
	if c.compressor != nil && len(payload) > 0 {
		packed, err := c.compressor.Compress(payload)
		if err != nil || len(packed) < len(payload) {
			// The copy drops the spare capacity that compressors leave.
			return c.compressor.Name(), bytes.Clone(packed), err
		}
	}
	return "", bytes.Clone(payload), nil
}

// decode returns r as a message. If r is shared, the message gets a payload of its own.
func (c *config) decode(r *contract.Record, shared bool) (Message, error) {
	payload, err := c.unpack(r)
	switch {
	case err != nil:
		return Message{}, err
	case len(payload) == 0:
		payload = nil
	case shared && r.Encoding == "":
		payload = bytes.Clone(payload)
	}
	msg := headerOf(r)
	msg.Properties, msg.Payload = props.Decode(r.Properties), payload
	return msg, nil
}

func headerOf(r *contract.Record) Message {
	return Message{Seq: r.Seq, ID: r.ID, Topic: r.Topic, Key: r.Key, Version: r.Version, Tombstone: r.Tombstone, Type: r.Type, Time: r.Time}
}

func (c *config) unpack(r *contract.Record) ([]byte, error) {
	if r.Encoding == "" {
		return r.Payload, nil
	}
	compressor, ok := c.decoders[r.Encoding]
	if !ok {
		return nil, fmt.Errorf("message %d is compressed with %q; give that compressor to WithDecompression", r.Seq, r.Encoding)
	}
	payload, err := compressor.Decompress(r.Payload)
	if err != nil {
		return nil, fmt.Errorf("decompress message %d with %s: %w", r.Seq, r.Encoding, err)
	}
	return payload, nil
}

// sameMessage returns nil if retry repeats stored, and otherwise what differs.
func (c *config) sameMessage(stored, retry *contract.Record) error {
	var field string
	switch {
	case stored.Topic != retry.Topic:
		field = "topic"
	case stored.Key != retry.Key:
		field = "key"
	case stored.Version != retry.Version:
		field = "version"
	case stored.Tombstone != retry.Tombstone:
		field = "value of Tombstone"
	case stored.Type != retry.Type:
		field = "type"
	case !sameProperties(stored.Properties, retry.Properties):
		field = "set of properties"
	default:
		a, err := c.unpack(stored)
		if err != nil {
			return err
		}
		b, err := c.unpack(retry)
		if err != nil || bytes.Equal(a, b) {
			return err
		}
		field = "payload"
	}
	return fmt.Errorf("%w: %q was published with another %s", ErrIDConflict, retry.ID, field)
}

// sameProperties compares all but the properties that a retry may change.
func sameProperties(a, b string) bool {
	if a == b {
		return true
	}
	x, y := props.Decode(a), props.Decode(b)
	for _, name := range []string{TraceProperty, TraceStateProperty, write.SpillProperty} {
		delete(x, name)
		delete(y, name)
	}
	return maps.Equal(x, y)
}
