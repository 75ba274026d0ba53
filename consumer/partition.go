package consumer

import (
	"errors"
	"fmt"
	"hash/crc32"
	"hash/fnv"
	"strconv"
	"strings"

	"github.com/kfka-go/eventlog/internal/base/names"
	"github.com/kfka-go/eventlog/internal/base/props"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/store/contract"
)

// Partitioner gives each message a key. Messages with the same key are handled in order,
// and a message that fails holds up no other key.
type Partitioner struct {
	name string // stored, so that processes that disagree are refused
	// One of these two functions is set, except in the zero Partitioner.
	ofRecord  func(*contract.Record) string
	ofMessage func(kfka.Message) string
	err       error
}

const (
	roundRobin     = "round robin"
	propertyPrefix = "property "
)

// ByMessageKey keeps in order the messages that have the same Key.
func ByMessageKey() Partitioner {
	return Partitioner{name: "message key", ofRecord: func(r *contract.Record) string { return r.Key }}
}

// ByProperty keeps in order the messages that have the same value of a property.
// Messages without the property count as having the empty value.
func ByProperty(name string) Partitioner {
	value := func(r *contract.Record) string {
		value, _ := props.Get(r.Properties, name)
		return value
	}
	return Partitioner{name: propertyPrefix + strconv.Quote(name), ofRecord: value, err: names.Require("property name", name)}
}

// ByTopic keeps each topic in order.
func ByTopic() Partitioner {
	return Partitioner{name: "topic", ofRecord: func(r *contract.Record) string { return r.Topic }}
}

// ByKey keeps in order the messages for which key returns the same. key must
// depend on the message alone. Give it a new name when it changes.
func ByKey(name string, key func(kfka.Message) string) Partitioner {
	p := Partitioner{name: "key " + strconv.Quote(name), ofMessage: key}
	if key == nil {
		p.err = errors.New("the partitioner's function is nil")
	}
	return p
}

// RoundRobin gives each message a key of its own, and so keeps no order.
func RoundRobin() Partitioner {
	return Partitioner{name: roundRobin, ofRecord: func(r *contract.Record) string { return strconv.FormatInt(r.Seq, 10) }}
}

// partitionerNamed finds a partitioner by its stored name, among the built-in and the given partitioners.
func partitionerNamed(name string, given []Partitioner) (Partitioner, bool) {
	builtIn := []Partitioner{{}, ByMessageKey(), ByTopic(), RoundRobin()}
	if property, err := strconv.Unquote(strings.TrimPrefix(name, propertyPrefix)); err == nil {
		builtIn = append(builtIn, ByProperty(property))
	}
	for _, p := range append(builtIn, given...) {
		if p.name == name {
			return p, true
		}
	}
	return Partitioner{}, false
}

// decoder unpacks a record.
type decoder = func(*contract.Record) (kfka.Message, error)

// keyOf returns a message's key, and the number from which its partition follows.
func (p Partitioner) keyOf(r *contract.Record, decode decoder) (key string, spread int64, err error) {
	switch {
	case p.name == roundRobin:
		return p.ofRecord(r), r.Seq, nil
	case p.ofRecord != nil:
		key = p.ofRecord(r)
	case p.ofMessage != nil:
		key, err = p.keyOfMessage(r, decode)
	default:
		return "", 0, nil
	}
	// Stored positions depend on this hash, so it must never change.
	return key, int64(crc32.ChecksumIEEE([]byte(key))), err
}

func (p Partitioner) keyOfMessage(r *contract.Record, decode decoder) (key string, err error) {
	defer func() {
		if v := recover(); v != nil {
			err = fmt.Errorf("the partitioner panicked: %v", v)
		}
	}()
	msg, err := decode(r)
	if err != nil {
		return "", err
	}
	return p.ofMessage(msg), nil
}

// laneOf returns the number under which a consumer's key is stored, which is an FNV-1a hash.
func laneOf(consumer, key string) int64 {
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(consumer + "\n" + key)) // writing to a hash cannot fail
	return int64(hash.Sum64())
}

// storable returns the beginning of a text, as every database can keep it.
func storable(text string, maxBytes int) string {
	return strings.ReplaceAll(strings.ToValidUTF8(text[:min(len(text), maxBytes)], "?"), "\x00", "?")
}
