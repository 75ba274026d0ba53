// Package partitioning turns a consumer's partitioning as people type it, in a URL or as flags, into options.
package partitioning

import (
	"errors"
	"fmt"
	"strings"

	"github.com/kfka-go/eventlog/consumer"
	"github.com/kfka-go/eventlog/internal/base/names"
)

// Choice is what has been typed.
type Choice struct {
	// By is empty, "key", "topic", "round-robin" or "property.NAME".
	By         string
	Partitions int // 0 is the default
	Redefine   bool
}

// Options returns the choice as options for [consumer.Open].
func (p Choice) Options() ([]consumer.Option, error) {
	if p.Partitions < 0 || p.Partitions > consumer.MaxPartitions {
		return nil, fmt.Errorf("%d partitions are outside 1 to %d", p.Partitions, consumer.MaxPartitions)
	}
	if p.Partitions > 1 && p.By == "" {
		return nil, errors.New("several partitions need something to partition by")
	}
	partitioner, err := parsePartitioner(p.By)
	opts := []consumer.Option{consumer.WithPartitioner(partitioner), consumer.WithPartitions(p.Partitions)}
	if p.Redefine {
		opts = append(opts, consumer.WithRedefine())
	}
	return opts, err
}

func parsePartitioner(text string) (consumer.Partitioner, error) {
	if property, isProperty := strings.CutPrefix(text, "property."); isProperty {
		return consumer.ByProperty(property), names.Require("property name", property)
	}
	switch text {
	case "":
		return consumer.Partitioner{}, nil
	case "key":
		return consumer.ByMessageKey(), nil
	case "topic":
		return consumer.ByTopic(), nil
	case "round-robin":
		return consumer.RoundRobin(), nil
	}
	return consumer.Partitioner{}, fmt.Errorf("cannot partition by %q; say key, topic, round-robin or property.NAME", text)
}
