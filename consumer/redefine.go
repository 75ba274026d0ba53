package consumer

import (
	"errors"
	"fmt"
	"slices"

	"github.com/kfka-go/eventlog/internal/base/hidden"
	"github.com/kfka-go/eventlog/internal/core/backlog"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/store/contract"
)

// A new shape is stored at once, with a handover. The members of the old shape then store how
// far they have come, and give up their partitions. The new partitions all begin at the slowest
// of those positions, and pass over what the former partitions had already done.

// keptShapes is how many superseded shapes a consumer remembers.
const keptShapes = 20

// handover says that the stored partitions are still those of an earlier shape.
type handover struct {
	From shape `json:"from"`
	// Start is where the partitions stood when the handover began. A new filter counts from there.
	Start kfka.Position `json:"start"`
}

// former is an earlier shape, with how far each of its partitions had come.
type former struct {
	shape
	Seqs []int64 `json:"seqs"`
}

func (f former) isLevel() bool { return slices.Min(f.Seqs) == slices.Max(f.Seqs) }

// assertShape makes the consumer's shape this process's if it may. It returns nil also
// if the process is to stand by.
func (c *Consumer) assertShape(g *group) error {
	switch {
	case g.def.digest() == c.digest:
		return c.checkPartitioners(g)
	case !c.redefines:
		return c.errDiffers(g)
	case slices.Contains(g.def.Superseded, c.digest) && (g.hasMemberOfItsShape() || g.Now.Sub(g.def.Active).Abs() < c.lease):
		return nil // the process is older than the processes that run the consumer
	}
	old := g.def.shape
	if g.def.Handover == nil {
		g.def.Handover = &handover{From: old, Start: g.slowest(nil)}
	}
	if old.Partitioner != c.shape.Partitioner || old.Filter.String() != c.shape.Filter.String() {
		g.def.RekeyAfter = new(int64(0))
	}
	earlier := slices.DeleteFunc(g.def.Superseded, func(digest string) bool { return digest == c.digest })
	g.def.Superseded = slices.Concat(earlier[max(0, len(earlier)-keptShapes):], []string{old.digest()})
	g.def.shape, g.def.Active = c.shape, g.Now
	backlog.Edit(g.Group)
	if !g.hasOwners() {
		g.finishHandover()
	}
	return c.checkPartitioners(g)
}

func (g *group) hasOwners() bool {
	return slices.ContainsFunc(g.Partitions, func(p contract.Partition) bool { return g.member(p.Owner) != nil })
}

// finishHandover replaces the partitions by those of the new shape.
func (g *group) finishHandover() {
	h := g.def.Handover
	if h == nil {
		return
	}
	start := g.slowest(nil)
	if h.From.Filter.String() != g.def.Filter.String() {
		start = h.Start
		start.Excused = 0 // it counts the old filter's topics, and could hide a loss in the new filter's topics
	}
	g.def.Formers = append(g.def.Formers, former{shape: h.From, Seqs: g.seqs()})
	g.def.Handover = nil
	g.Partitions = allAt(start, g.def.Partitions)
	g.dropPassedFormers()
	g.Revision++
}

func (g *group) dropPassedFormers() {
	if g.def.Handover == nil {
		passed := g.slowest(nil).Seq
		g.def.Formers = slices.DeleteFunc(g.def.Formers, func(f former) bool { return slices.Max(f.Seqs) <= passed })
	}
}

// checkPartitioners fails if this process could not tell what a former shape has done.
func (c *Consumer) checkPartitioners(g *group) error {
	var needed []string
	for _, f := range g.def.Formers {
		if !f.isLevel() {
			needed = append(needed, f.Partitioner)
		}
	}
	if h := g.def.Handover; h != nil && h.From.Partitions > 1 {
		needed = append(needed, h.From.Partitioner)
	}
	for _, name := range needed {
		if _, known := partitionerNamed(name, c.partitioners); !known {
			return fmt.Errorf("%w: it has been partitioned by %s, without which messages would repeat; pass that to WithRedefine",
				ErrDefinitionChanged, name)
		}
	}
	return nil
}

// settleStep takes one short step towards the end of a handover, a seek or a change of keys.
// It reports whether there is another step that this process can take now.
func (c *Consumer) settleStep(b contract.Book, g *group) (more bool, err error) {
	switch {
	case g.def.Handover != nil && g.hasOwners():
		return false, nil
	case g.def.Handover != nil:
		g.finishHandover()
	case g.def.Clearing:
		err = clearStep(b, g)
	case g.def.RekeyAfter != nil:
		err = c.rekeyStep(b, g)
	}
	return g.def.isSettling(), err
}

// rekeyStep puts some deliveries into the lanes of the present partitioner, and drops
// those that the filter no longer matches. Dead letters stay.
func (c *Consumer) rekeyStep(b contract.Book, g *group) error {
	page, err := backlog.LoadPage(b, contract.DeliveryQuery{After: *g.def.RekeyAfter, Limit: backlog.Page}, pageBytes)
	if err != nil || len(page) == 0 {
		g.def.RekeyAfter = nil
		g.Revision++
		return err
	}
	g.def.RekeyAfter = new(page[len(page)-1].Seq)
	lanes := backlog.LanesOf(page)
	var kept []contract.Delivery
	var dropped []int64
	for _, d := range page {
		if d.State != contract.Dead && !d.Matches(g.def.Filter) {
			dropped = append(dropped, d.Seq)
			continue
		}
		key, spread, err := c.partitioner.keyOf(&d.Record, hidden.In(c.m).Config().Decode)
		if err != nil {
			return err
		}
		if lane := laneOf(c.name, key); lane != d.Lane {
			d.Lane, d.Spread = lane, spread
			d.OrderKey = storable(key, maxKeyBytes)
			if d.State == contract.Due && d.Holder == "" {
				backlog.Set(&d, contract.Behind)
			}
			kept = append(kept, d)
		}
	}
	if err := errors.Join(b.Remove(dropped), b.Change(kept)); err != nil {
		return err
	}
	_, err = backlog.Advance(b, append(lanes, backlog.LanesOf(kept)...))
	return err
}
