package kfka

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"

	"github.com/kfka-go/eventlog/predicate"
)

// Codec turns values into payloads and back. It is called concurrently.
type Codec[T any] interface {
	Marshal(value T) ([]byte, error)
	Unmarshal(payload []byte) (T, error)
}

// Event is a message with its payload as a value.
type Event[T any] struct {
	Message
	Value T
}

// Typed publishes and receives values of one type through a [Manager]. Its
// methods behave as the Manager's do. A payload that does not decode is an error
// that ends the read, so where a topic carries several types, filter by Type.
type Typed[T any] struct {
	m      *Manager
	codec  Codec[T]
	decode func(Message) (T, error) // nil if the codec decodes
}

// NewTyped returns a view of m whose payloads are JSON.
func NewTyped[T any](m *Manager) Typed[T] { return Typed[T]{m: m, codec: jsonCodec[T]{}} }

// WithCodec returns a view that uses codec instead.
func (t Typed[T]) WithCodec(codec Codec[T]) Typed[T] {
	t.codec = codec
	return t
}

// WithDecoder returns a view that reads values with decode instead of its codec. decode sees
// the whole message, so it can upgrade an old event by its type or its properties.
func (t Typed[T]) WithDecoder(decode func(Message) (T, error)) Typed[T] {
	t.decode = decode
	return t
}

// Encode returns msg with value as its payload.
func (t Typed[T]) Encode(msg Message, value T) (Message, error) {
	payload, err := t.codec.Marshal(value)
	if err != nil {
		return msg, fmt.Errorf("kfka: %w: encode %T: %w", ErrInvalidMessage, value, err)
	}
	msg.Payload = payload
	return msg, nil
}

// Decode returns msg with its payload as a value. A tombstone without a payload has the zero value.
func (t Typed[T]) Decode(msg Message) (Event[T], error) {
	var value T
	var err error
	switch {
	case msg.Tombstone && len(msg.Payload) == 0:
	case t.decode != nil:
		value, err = t.decode(msg)
	default:
		value, err = t.codec.Unmarshal(msg.Payload)
	}
	if err != nil {
		err = fmt.Errorf("kfka: decode message %d as %T: %w", msg.Seq, value, err)
	}
	return Event[T]{Message: msg, Value: value}, err
}

// Publish is [Manager.Publish] with value as the payload of msg.
func (t Typed[T]) Publish(ctx context.Context, msg Message, value T) (Event[T], error) {
	events, err := t.PublishAll(ctx, []Event[T]{{Message: msg, Value: value}})
	if events == nil {
		return Event[T]{}, err
	}
	return events[0], err
}

// PublishAll is [Manager.PublishAll]. Each event's Value replaces its Payload.
func (t Typed[T]) PublishAll(ctx context.Context, events []Event[T]) ([]Event[T], error) {
	msgs, err := t.encodeAll(events)
	if err != nil {
		return nil, err
	}
	err = t.m.publish(ctx, msgs, t.m.cfg.rules())
	published := make([]Event[T], len(events))
	for i := range events {
		published[i] = Event[T]{Message: msgs[i], Value: events[i].Value}
	}
	return published, err
}

// PublishTx is [Manager.PublishTx]. Each event's Value replaces its Payload.
func (t Typed[T]) PublishTx(ctx context.Context, tx Tx, events ...Event[T]) error {
	msgs, err := t.encodeAll(events)
	if err != nil {
		return err
	}
	return t.m.PublishTx(ctx, tx, msgs...)
}

func (t Typed[T]) encodeAll(events []Event[T]) ([]Message, error) {
	msgs := make([]Message, len(events))
	for i, e := range events {
		msg, err := t.Encode(e.Message, e.Value)
		if err != nil {
			return nil, err
		}
		msgs[i] = msg
	}
	return msgs, nil
}

// AddListener is [Manager.AddListener].
func (t Typed[T]) AddListener(ctx context.Context, p predicate.Predicate,
	handler func(context.Context, Event[T]) error,
) (*Listener, error) {
	if handler == nil {
		return t.m.AddListener(ctx, p, nil)
	}
	return t.m.AddListener(ctx, p, func(ctx context.Context, msg Message) error {
		event, err := t.Decode(msg)
		if err != nil {
			return err
		}
		return handler(ctx, event)
	})
}

// Follow is [Manager.Follow].
func (t Typed[T]) Follow(ctx context.Context, p predicate.Predicate) iter.Seq2[Event[T], error] {
	return t.decodeAll(t.m.Follow(ctx, p))
}

// Read is [Manager.Read].
func (t Typed[T]) Read(ctx context.Context, p predicate.Predicate) iter.Seq2[Event[T], error] {
	return t.decodeAll(t.m.Read(ctx, p))
}

// Get is [Manager.Get].
func (t Typed[T]) Get(ctx context.Context, id string) (Event[T], error) {
	msg, err := t.m.Get(ctx, id)
	if err != nil {
		return Event[T]{}, err
	}
	return t.Decode(msg)
}

func (t Typed[T]) decodeAll(msgs iter.Seq2[Message, error]) iter.Seq2[Event[T], error] {
	return func(yield func(Event[T], error) bool) {
		for msg, err := range msgs {
			var event Event[T]
			if err == nil {
				event, err = t.Decode(msg)
			}
			if !yield(event, err) || err != nil {
				return
			}
		}
	}
}

type jsonCodec[T any] struct{}

func (jsonCodec[T]) Marshal(value T) ([]byte, error) { return json.Marshal(value) }

func (jsonCodec[T]) Unmarshal(payload []byte) (value T, err error) {
	err = json.Unmarshal(payload, &value)
	return value, err
}
