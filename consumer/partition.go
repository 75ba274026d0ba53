package consumer

import (
	"errors"
	"hash/crc32"
	"strconv"

	"github.com/kfka-go/eventlog/internal/base/names"
	"github.com/kfka-go/eventlog/kfka"
)

// Partitioner assigns each message to a partition, and so to a worker.
type Partitioner struct {
	name string // stored, so that processes that disagree are refused
	of   func(kfka.Message) uint64
	err  error
}

// ByProperty keeps in order the messages that have the same value of a property.
// Those without it count as having the empty value.
func ByProperty(name string) Partitioner {
	p := ByKey("", func(msg kfka.Message) string { return msg.Properties[name] })
	p.name, p.err = "property "+strconv.Quote(name), names.Require("property name", name)
	return p
}

// ByTopic keeps each topic in order.
func ByTopic() Partitioner {
	p := ByKey("", func(msg kfka.Message) string { return msg.Topic })
	p.name = "topic"
	return p
}

// ByMessageKey keeps in order the messages that have the same Key.
func ByMessageKey() Partitioner {
	p := ByKey("", func(msg kfka.Message) string { return msg.Key })
	p.name = "message key"
	return p
}

// ByKey keeps in order the messages for which key returns the same. key must
// depend on the message alone, and not change it. Give it a new name when it changes.
func ByKey(name string, key func(kfka.Message) string) Partitioner {
	// Stored positions depend on this hash, so it must never change.
	p := Partitioner{name: "key " + strconv.Quote(name), of: func(msg kfka.Message) uint64 { return uint64(crc32.ChecksumIEEE([]byte(key(msg)))) }}
	if key == nil {
		p.err = errors.New("the partitioner's function is nil")
	}
	return p
}

// RoundRobin deals the messages out by Seq, and keeps no order between them.
func RoundRobin() Partitioner {
	return Partitioner{name: "round robin", of: func(msg kfka.Message) uint64 { return uint64(msg.Seq) }}
}

func (c *Consumer) partitionOf(msg kfka.Message) int {
	if c.def.Partitions == 1 {
		return 0
	}
	return int(c.partitioner.of(msg) % uint64(c.def.Partitions))
}

// awaits reports whether the group has yet to handle a match, and its partition.
func (c *Consumer) awaits(g group, msg kfka.Message) (int, bool) {
	part := c.partitionOf(msg)
	return part, msg.Seq > g.Partitions[part].Position.Seq && g.concerns(msg)
}
