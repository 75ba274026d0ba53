package memory

import (
	"bytes"
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/kfka-go/eventlog/store/contract"
)

// deliveries are by their Seqs. A stored delivery is replaced, and never changed.
type deliveries map[int64]*contract.Delivery

// book implements [contract.Book].
type book struct {
	log    *Store
	stored *group
	group  contract.Group
	undo   []func()
}

func (b *book) Group() *contract.Group { return &b.group }

// put replaces a delivery, or deletes it if d is nil.
func (g *group) put(seq int64, d *contract.Delivery) {
	if old := g.bySeq[seq]; old != nil {
		delete(g.bySeq, seq)
		delete(g.byState[old.State], seq)
		delete(g.byLane[old.Lane], seq)
		if len(g.byLane[old.Lane]) == 0 {
			delete(g.byLane, old.Lane)
		}
	}
	if d == nil {
		return
	}
	if g.byState[d.State] == nil {
		g.byState[d.State] = deliveries{}
	}
	if g.byLane[d.Lane] == nil {
		g.byLane[d.Lane] = deliveries{}
	}
	g.bySeq[seq] = d
	g.byState[d.State][seq] = d
	g.byLane[d.Lane][seq] = d
}

func (b *book) put(seq int64, d *contract.Delivery) {
	old := b.stored.bySeq[seq]
	b.undo = append(b.undo, func() { b.stored.put(seq, old) })
	b.stored.put(seq, d)
}

// candidates returns sets that hold every match of q.
func (g *group) candidates(q contract.DeliveryQuery) (sets []deliveries) {
	switch {
	case q.Seqs != nil:
		set := deliveries{}
		for _, seq := range q.Seqs {
			if d := g.bySeq[seq]; d != nil {
				set[seq] = d
			}
		}
		return []deliveries{set}
	case q.Lanes != nil && slices.Contains(q.States, contract.Behind):
		for _, lane := range q.Lanes {
			sets = append(sets, g.byLane[lane])
		}
	case q.States != nil:
		for _, state := range q.States {
			sets = append(sets, g.byState[state])
		}
	default:
		return []deliveries{g.bySeq}
	}
	return sets
}

func (b *book) Deliveries(q contract.DeliveryQuery) (page []contract.Delivery, err error) {
	lanes := map[int64]bool{}
	for _, lane := range q.Lanes {
		lanes[lane] = true
	}
	var found []*contract.Delivery
	for _, set := range b.stored.candidates(q) {
		for _, d := range set {
			if (q.Lanes == nil || lanes[d.Lane]) && passes(d, q) {
				found = append(found, d)
			}
		}
	}
	slices.SortFunc(found, func(x, y *contract.Delivery) int {
		switch {
		case q.Lanes != nil && x.Lane != y.Lane:
			return cmp.Compare(x.Lane, y.Lane)
		case q.ByDue && !x.Due.Equal(y.Due):
			return x.Due.Compare(y.Due)
		}
		return cmp.Compare(x.Seq, y.Seq)
	})
	for _, d := range found[:min(len(found), cmp.Or(q.Limit, len(found)))] {
		brief := *d
		brief.Record, brief.Bytes = contract.Record{Seq: d.Seq, ID: d.ID, Topic: d.Topic}, d.Size()
		page = append(page, brief)
	}
	return page, nil
}

func passes(d *contract.Delivery, q contract.DeliveryQuery) bool {
	return d.Seq > q.After && (!q.HasFailed || d.Error != "") &&
		(q.States == nil || slices.Contains(q.States, d.State)) &&
		(q.DueBy.IsZero() || !d.Due.After(q.DueBy)) &&
		(q.Of == 0 || slices.Contains(q.Partitions, int(d.Spread%int64(q.Of)))) &&
		d.Matches(q.Filter)
}

func (b *book) Records(seqs []int64) (recs []contract.Record, err error) {
	for _, seq := range seqs {
		if d := b.stored.bySeq[seq]; d != nil {
			rec := d.Record
			rec.Payload = bytes.Clone(rec.Payload)
			recs = append(recs, rec)
		}
	}
	return recs, nil
}

func (b *book) Counts() (map[contract.DeliveryState]int64, error) {
	counts := map[contract.DeliveryState]int64{}
	for state, set := range b.stored.byState {
		counts[state] = int64(len(set))
	}
	return counts, nil
}

func (b *book) Add(added []contract.Delivery) error {
	causes, err := b.log.Causes(context.Background(), contract.SeqsOf(added))
	for _, d := range added {
		if causes[d.Seq] != contract.Erased {
			d.Payload = bytes.Clone(d.Payload)
			b.put(d.Seq, &d)
		}
	}
	return err
}

func (b *book) Change(changed []contract.Delivery) error {
	for _, d := range changed {
		if old := b.stored.bySeq[d.Seq]; old != nil {
			d.Record = old.Record
			b.put(d.Seq, &d)
		}
	}
	return nil
}

func (b *book) Remove(seqs []int64) error {
	for _, seq := range seqs {
		b.put(seq, nil)
	}
	return nil
}

func (b *book) Acks(through int64) ([]contract.Ack, error) {
	return slices.DeleteFunc(slices.Collect(maps.Values(b.stored.acks)), func(a contract.Ack) bool { return a.Last > through }), nil
}

func (b *book) AddAck(ack contract.Ack) error {
	b.stored.acks[ack.ID] = ack
	b.undo = append(b.undo, func() { delete(b.stored.acks, ack.ID) })
	return nil
}

func (b *book) RemoveAcks(ids []int64) error {
	for _, id := range ids {
		if ack, exists := b.stored.acks[id]; exists {
			delete(b.stored.acks, id)
			b.undo = append(b.undo, func() { b.stored.acks[id] = ack })
		}
	}
	return nil
}
