package consumer

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/kfka-go/eventlog/internal/base/names"
	"github.com/kfka-go/eventlog/internal/base/retry"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/predicate"
	"github.com/kfka-go/eventlog/store/contract"
)

// shape is what the processes of a group must agree on.
type shape struct {
	Filter      predicate.Predicate `json:"filter"`
	Partitioner string              `json:"partitioner,omitempty"`
	Partitions  int                 `json:"partitions"`
}

func (s shape) String() string {
	if s.Partitioner == "" {
		return s.Filter.String()
	}
	return fmt.Sprintf("%v, in %d partitions by %s", s.Filter, s.Partitions, s.Partitioner)
}

// digestBytes is how much of a shape's hash is stored.
const digestBytes = 8

func (s shape) digest() string {
	sum := sha256.Sum256([]byte(s.String()))
	return hex.EncodeToString(sum[:digestBytes])
}

// definition is what is stored of a consumer besides its positions and deliveries.
type definition struct {
	shape
	Paused bool `json:"paused,omitempty"`
	// Round counts the seeks and redrives, after which a message can die once more.
	Round int64 `json:"round,omitempty"`
	// RedriveTerms are the members' terms at the last redrive. During those terms, a queue may have lent the keys that were redriven.
	RedriveTerms []string `json:"redrive_terms,omitempty"`

	// Superseded has the digests of the consumer's earlier shapes.
	// Active is when the consumer got its present shape, or last lost a member of that shape.
	Superseded []string  `json:"superseded,omitempty"`
	Active     time.Time `json:"active,omitzero"`
	Handover   *handover `json:"handover,omitempty"`
	Formers    []former  `json:"formers,omitempty"`

	// Nobody handles messages until these two are done. Clearing deletes what a seek has
	// outdated, and RekeyAfter is the Seq up to which deliveries are in their new lanes.
	Clearing   bool   `json:"clearing,omitempty"`
	RekeyAfter *int64 `json:"rekey_after,omitempty"`

	// Format1Through is the log's end when this release first opened the consumer, and nil until then.
	Format1Through *int64 `json:"format1_through,omitempty"`
}

// isSettling reports whether a change must be finished before messages can be handled.
func (d definition) isSettling() bool { return d.Handover != nil || d.Clearing || d.RekeyAfter != nil }

// group is a stored consumer.
type group struct {
	*contract.Group
	def definition
}

func parse(stored *contract.Group) (*group, error) {
	g := &group{Group: stored}
	if g.Definition == "" {
		return g, ErrNotFound
	}
	if err := json.Unmarshal([]byte(g.Definition), &g.def); err != nil {
		return g, fmt.Errorf("read the stored definition: %w", err)
	}
	want := g.def.Partitions
	if g.def.Handover != nil {
		want = g.def.Handover.From.Partitions
	}
	if len(g.Partitions) != want {
		return g, fmt.Errorf("%d of its %d positions are stored", len(g.Partitions), want)
	}
	// The first release stored a new consumer with a negative Excused, which accepts
	// the loss of its whole backlog. What had expired by then is not known, so no loss is accepted.
	for i := range g.Partitions {
		pos := &g.Partitions[i].Position
		pos.Excused = max(pos.Excused, 0)
	}
	return g, nil
}

func (g *group) encode() error {
	text, err := json.Marshal(g.def)
	g.Definition = string(text)
	return err
}

// slowest returns the position from which none of the partitions misses anything. A nil parts means all partitions.
func (g *group) slowest(parts []int) kfka.Position {
	var positions []kfka.Position
	for part := range g.Partitions {
		if parts == nil || slices.Contains(parts, part) {
			positions = append(positions, g.PositionOf(part))
		}
	}
	return slices.MinFunc(positions, func(a, b kfka.Position) int {
		return cmp.Or(cmp.Compare(a.Seq, b.Seq), cmp.Compare(a.Excused, b.Excused))
	})
}

// seqs returns how far each partition has come.
func (g *group) seqs() []int64 {
	seqs := make([]int64, len(g.Partitions))
	for part := range seqs {
		seqs[part] = g.PositionOf(part).Seq
	}
	return seqs
}

func allAt(pos kfka.Position, partitions int) []contract.Partition {
	return slices.Repeat([]contract.Partition{{Position: pos}}, partitions)
}

// ledger is a store's Ledger, bound to one consumer.
type ledger struct {
	contract.Ledger
	name string
}

func ledgerOf(m *kfka.Manager, name string) (ledger, error) {
	store := m.Store().Abilities().Ledger
	if store == nil {
		return ledger{}, contract.Lacks(m.Store(), "Ledger")
	}
	return ledger{store, name}, names.Require("consumer name", name)
}

// bookFunc works on a consumer that exists.
type bookFunc = func(b contract.Book, g *group) error

// update stores what change does to the consumer, and to its definition.
func (l ledger) update(ctx context.Context, change bookFunc) error {
	return l.Update(ctx, l.name, func(b contract.Book) error {
		g, err := parse(b.Group())
		if err == nil {
			err = change(b, g)
		}
		if err != nil {
			return err
		}
		return g.encode()
	})
}

// view shows the consumer as it would be if any handover ended now.
func (l ledger) view(ctx context.Context, look bookFunc) error {
	return l.View(ctx, l.name, func(b contract.Book) error {
		g, err := parse(b.Group())
		if err != nil {
			return err
		}
		g.finishHandover()
		return look(b, g)
	})
}

func (l ledger) load(ctx context.Context) (loaded *group, err error) {
	err = l.view(ctx, func(_ contract.Book, g *group) error {
		loaded = g
		return nil
	})
	return loaded, err
}

// update calls [ledger.update] for the named consumer.
func update(ctx context.Context, m *kfka.Manager, name string, change bookFunc) error {
	l, err := ledgerOf(m, name)
	if err != nil {
		return err
	}
	return l.update(ctx, change)
}

// resolve turns a start position into a Position that can be stored, which accepts the loss of what
// has expired by now and nothing later. The subscription's own Position would go on
// accepting loss, and a partition that never acknowledges would keep such a Position for ever.
func resolve(ctx context.Context, m *kfka.Manager, p predicate.Predicate) (kfka.Position, error) {
	sub, err := m.Subscribe(ctx, p)
	if err != nil {
		return kfka.Position{}, err
	}
	defer sub.Close()
	pos := sub.PositionAfter(sub.Position().Seq)
	return kfka.Position{Seq: pos.Seq, Excused: pos.Excused, Latest: pos.Latest, Compacted: pos.Compacted}, nil
}

// define creates the consumer, or makes sure that this process may run it.
func (c *Consumer) define(ctx context.Context, p predicate.Predicate) error {
	g, err := c.ledger.load(ctx)
	isNew := errors.Is(err, ErrNotFound)
	switch {
	case err != nil && !isNew:
		return err
	case !isNew && g.def.digest() == c.digest && g.def.Format1Through != nil:
		return c.checkPartitioners(g)
	case !isNew && g.def.digest() != c.digest && !c.redefines:
		return c.errDiffers(g)
	case !isNew:
		p = predicate.All()
	case p.Start().Kind == predicate.Live:
		p = p.FromStart()
	}
	start, err := resolve(ctx, c.m, p) // for a consumer that exists, the log's end
	if err != nil {
		return err
	}
	return retryIdempotent(ctx, func() error {
		return c.ledger.Update(ctx, c.name, func(b contract.Book) error { return c.defineIn(b, start, isNew) })
	})
}

// retryIdempotent repeats a write a few times while its outcome is unknown. The write must do no harm twice.
func retryIdempotent(ctx context.Context, write func() error) (err error) {
	const mostTries = 5
	for try := range retry.Database.Tries(ctx) {
		err = write()
		if try == mostTries || !errors.Is(err, kfka.ErrOutcomeUnknown) {
			break
		}
	}
	return err
}

func (c *Consumer) defineIn(b contract.Book, start kfka.Position, isNew bool) error {
	g, err := parse(b.Group())
	if isNew && errors.Is(err, ErrNotFound) {
		g.def = definition{shape: c.shape, Format1Through: new(int64(0))}
		g.Partitions = allAt(start, c.shape.Partitions)
		g.Revision = g.Now.UnixMicro()
		g.Redriven = allAdopted
		return g.encode()
	}
	if err != nil {
		return err
	}
	if g.def.Format1Through == nil {
		g.def.Format1Through = &start.Seq
	}
	g.removeExpired("")
	if err := c.assertShape(g); err != nil {
		return err
	}
	return g.encode()
}

func (c *Consumer) errDiffers(g *group) error {
	return fmt.Errorf("%w: it is stored as (%v), not (%v); WithRedefine replaces that", ErrDefinitionChanged, g.def.shape, c.shape)
}
