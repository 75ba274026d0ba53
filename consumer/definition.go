package consumer

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/predicate"
	"github.com/kfka-go/eventlog/store/contract"
)

// definition is what all processes of a group must agree on.
type definition struct {
	Filter      predicate.Predicate `json:"filter"`
	Partitioner string              `json:"partitioner,omitempty"`
	Partitions  int                 `json:"partitions"`
}

func (d definition) String() string {
	if d.Partitioner == "" {
		return d.Filter.String()
	}
	return fmt.Sprintf("%v, in %d partitions by %s", d.Filter, d.Partitions, d.Partitioner)
}

// group is a stored consumer.
type group struct {
	contract.Group
	def definition
}

func parse(g contract.Group) (group, error) {
	parsed := group{Group: g}
	if g.Definition == "" {
		return parsed, ErrNotFound
	}
	if err := json.Unmarshal([]byte(g.Definition), &parsed.def); err != nil {
		return parsed, fmt.Errorf("read the stored definition: %w", err)
	}
	if len(g.Partitions) != parsed.def.Partitions {
		return parsed, fmt.Errorf("%d of its %d positions are stored", len(g.Partitions), parsed.def.Partitions)
	}
	// The first release stored a new consumer with a negative Excused, which accepts
	// the loss of its whole backlog. What had expired by then is not known, so none is excused.
	for i := range parsed.Partitions {
		pos := &parsed.Partitions[i].Position
		pos.Excused = max(pos.Excused, 0)
	}
	return parsed, nil
}

func load(ctx context.Context, m *kfka.Manager, name string) (group, error) {
	store, err := ledgerOf(m, name)
	if err != nil {
		return group{}, err
	}
	groups, err := store.Groups(ctx, name)
	if err != nil {
		return group{}, err
	}
	return parse(append(groups, contract.Group{})[0])
}

// load also checks that the consumer is still the one that was opened.
func (c *Consumer) load(ctx context.Context) (group, error) {
	g, err := load(ctx, c.m, c.name)
	if err == nil && g.def.String() != c.def.String() {
		err = fmt.Errorf("%w: it is stored as (%v), not (%v); WithRedefine replaces that", ErrDefinitionChanged, g.def, c.def)
	}
	return g, err
}

// slowest returns the position from which no partition misses anything.
func slowest(partitions []contract.Partition) kfka.Position {
	return slices.MinFunc(partitions, func(a, b contract.Partition) int {
		return cmp.Or(cmp.Compare(a.Position.Seq, b.Position.Seq), cmp.Compare(a.Position.Excused, b.Position.Excused))
	}).Position
}

func allAt(pos kfka.Position, partitions int) []contract.Partition {
	return slices.Repeat([]contract.Partition{{Position: pos}}, partitions)
}

// resolve turns a start position into one that can be stored. It excuses what
// has expired by now and nothing later. The subscription's own Position would go on
// accepting loss, and a partition that never acknowledges would keep that for ever.
func resolve(ctx context.Context, m *kfka.Manager, p predicate.Predicate) (kfka.Position, error) {
	sub, err := m.Subscribe(ctx, p)
	if err != nil {
		return kfka.Position{}, err
	}
	defer sub.Close()
	pos := sub.PositionAfter(sub.Position().Seq)
	return kfka.Position{Seq: pos.Seq, Excused: pos.Excused, Latest: pos.Latest, Compacted: pos.Compacted}, nil
}

func (c *Consumer) define(ctx context.Context, p predicate.Predicate) error {
	_, err := c.load(ctx)
	isNew := errors.Is(err, ErrNotFound)
	if !isNew && (!c.redefine || !errors.Is(err, ErrDefinitionChanged)) {
		return err
	}
	text, err := json.Marshal(c.def)
	if err != nil {
		return err
	}
	if p.Start().Kind == predicate.Live || !isNew {
		p = p.FromStart()
	}
	start, err := resolve(ctx, c.m, p)
	if err != nil {
		return err
	}
	err = c.store.Rewrite(ctx, c.name, func(g *contract.Group) error {
		stored, err := parse(*g)
		switch {
		case errors.Is(err, ErrNotFound):
			g.Definition, g.Partitions, err = string(text), allAt(start, c.def.Partitions), nil
		case err == nil && c.redefine && stored.def.String() != c.def.String():
			g.Definition = string(text)
			g.Partitions, err = stored.carriedOver(c.def)
		}
		return err
	})
	if err == nil {
		_, err = c.load(ctx) // another process may have created it first
	}
	return err
}

// carriedOver returns the positions under a new definition, with no owners.
func (g group) carriedOver(def definition) ([]contract.Partition, error) {
	partitions := slices.Clone(g.Partitions)
	level := true
	for i := range partitions {
		partitions[i].Owner = ""
		if def.Filter.String() != g.def.Filter.String() {
			partitions[i].Position.Excused = 0 // it counts the old filter's topics, and could hide a loss in the new one's
		}
		level = level && partitions[i].Position.Seq == partitions[0].Position.Seq
	}
	switch {
	case g.def.Partitioner == def.Partitioner && g.def.Partitions == def.Partitions:
		return partitions, nil
	case !level:
		return nil, fmt.Errorf("%w: its partitions are at different positions, so new ones would repeat messages; let it catch up, or Seek", ErrDefinitionChanged)
	}
	return allAt(slowest(partitions), def.Partitions), nil
}
