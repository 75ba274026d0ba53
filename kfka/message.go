package kfka

import (
	"errors"
	"fmt"
	"time"
	"unicode/utf8"

	"github.com/kfka-go/eventlog/internal/base/names"
	"github.com/kfka-go/eventlog/store/contract"
)

// Limits on a message, and on a batch or a transaction. See also [WithMaxPayload].
const (
	MaxNameBytes      = names.MaxBytes // a topic, key, type, ID or property name
	MaxVersion        = 1<<53 - 1      // the largest integer that every reader of JSON gets exactly
	MaxProperties     = 64
	MaxPropertyBytes  = 16 << 10 // all names and values of one message
	DefaultMaxPayload = 4 << 20
	MaxBatchMessages  = contract.MaxBatchRecords
	MaxBatchBytes     = contract.MaxBatchBytes
)

// Message is one event. Only Topic is required.
//
// Publishing copies a message, and every reader gets a copy of its own, so both
// sides may change or reuse Payload and Properties. Empty ones are read as nil.
type Message struct {
	// Seq is the place in the log. It rises, and skips the numbers of failed
	// appends. Publishing sets it.
	Seq int64
	// ID is unique in the log; a UUIDv7 unless given. Give one to make a retry safe.
	ID    string
	Topic string
	// Key names the thing that the message is about, such as an order. It belongs to the topic.
	Key string
	// Version, unless 0, is accepted only directly after the key's version before it, or
	// as 1 for its first. Otherwise publishing fails with [ErrVersionConflict].
	Version int64
	// Tombstone says that the key's thing is gone.
	Tombstone bool
	Type      string
	// Time is now unless given, and is kept in UTC to the microsecond. It is
	// yours to use: order and retention do not depend on it.
	Time time.Time
	// Properties are what predicates can match besides the topic, the key and the type.
	Properties map[string]string
	Payload    []byte
	// Duplicate is set in what a publish returns, if the call has added nothing because the ID
	// had been published before. It is not stored.
	Duplicate bool
}

// size returns the bytes of all its fields, with the payload unpacked.
func (msg *Message) size() int {
	size := len(msg.ID) + len(msg.Topic) + len(msg.Key) + len(msg.Type) + len(msg.Payload)
	for name, value := range msg.Properties {
		size += len(name) + len(value)
	}
	return size
}

// check returns the size of msg, or the first limit that it breaks.
func (msg *Message) check(maxPayload int) (size int, err error) {
	if err := names.Require("topic", msg.Topic); err != nil {
		return 0, err
	}
	if err := msg.checkKey(); err != nil {
		return 0, err
	}
	if err := names.Check("type", msg.Type); err != nil {
		return 0, err
	}
	if err := names.Check("ID", msg.ID); err != nil {
		return 0, err
	}
	if year := msg.Time.UTC().Year(); year < 1 || year > 9999 {
		return 0, fmt.Errorf("time is in the year %d, outside 1 to 9999", year)
	}
	if len(msg.Payload) > maxPayload {
		return 0, fmt.Errorf("payload is %d bytes, over the limit of %d", len(msg.Payload), maxPayload)
	}
	if len(msg.Properties) > MaxProperties {
		return 0, fmt.Errorf("%d properties, over the limit of %d", len(msg.Properties), MaxProperties)
	}
	for name, value := range msg.Properties {
		if err := names.Require("property name", name); err != nil {
			return 0, err
		}
		if !utf8.ValidString(value) {
			return 0, fmt.Errorf("the value of property %q is not valid UTF-8", name)
		}
		size += len(name) + len(value)
	}
	if size > MaxPropertyBytes {
		return 0, fmt.Errorf("properties are %d bytes together, over the limit of %d", size, MaxPropertyBytes)
	}
	return size + len(msg.ID) + len(msg.Topic) + len(msg.Key) + len(msg.Type) + len(msg.Payload), nil
}

func (msg *Message) checkKey() error {
	switch {
	case msg.Version < 0 || msg.Version > MaxVersion:
		return fmt.Errorf("version is %d, outside 0 to %d", msg.Version, int64(MaxVersion))
	case msg.Key == "" && msg.Version > 0:
		return errors.New("a version needs a key")
	case msg.Key == "" && msg.Tombstone:
		return errors.New("a tombstone needs a key")
	}
	return names.Check("key", msg.Key)
}

// refuseVersion is for the ways of publishing whose caller cannot learn of a conflict.
func (msg *Message) refuseVersion(way string) error {
	if msg.Version == 0 {
		return nil
	}
	return fmt.Errorf("%w: %s cannot check a version; use Publish, PublishAll or PublishTx", ErrInvalidMessage, way)
}
