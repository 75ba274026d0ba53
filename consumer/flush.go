package consumer

import (
	"context"
	"errors"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/kfka-go/eventlog/consumer/internal/board"
	"github.com/kfka-go/eventlog/internal/base/hidden"
	"github.com/kfka-go/eventlog/internal/core/backlog"
	"github.com/kfka-go/eventlog/store/contract"
)

const (
	// leasedFollowers is about how many deliveries are leased together with the heads of their lanes.
	leasedFollowers = 1000
	maxKeyBytes     = 255
)

// flush stores the board's changes, and leases the deliveries that are due. While nothing
// fails or waits, the only change is a position, which the hub stores with the positions of other members.
func (m *member) flush(ctx context.Context, isUrgent bool) error {
	if m.id == "" {
		return ErrFenced
	}
	if m.unstored == nil {
		m.unstored = m.board.Changes()
	}
	changes := m.unstored
	if err := changes.DropErased(ctx); err != nil {
		return err
	}
	progress := contract.Progress{Name: m.c.name, Member: m.id, Lease: m.c.lease, Term: m.term, Ack: backlog.NewAck(changes.Passed, false)}
	if changes.Position.Seq > m.stored {
		progress.Position = changes.Position
		progress.Position.Replay = contract.Replay{}
	}
	room, withFollowers := m.board.Room()
	due := m.dueAt.Load()
	isDue := room > 0 && due != nil && time.Until(*due) <= 0
	f := flushing{member: m, changes: changes, progress: progress, room: room, withFollowers: withFollowers}
	var err error
	switch {
	case len(changes.Writes) > 0 || len(changes.Blocked) > 0 || isDue:
		err = m.update(ctx, f.write)
	case progress.Position.Seq > 0 || progress.Ack.Last > 0:
		err = m.hub.store(ctx, m, progress, isUrgent || m.hurried.Load() > 0)
	}
	if err != nil {
		return err
	}
	m.unstored, m.stored = nil, max(m.stored, changes.Position.Seq)
	if progress.Ack.Last > 0 {
		m.hasAcks.Store(true)
	}
	f.finish()
	return nil
}

// flushAll also stores what has changed since a flush that failed.
func (m *member) flushAll(ctx context.Context) error {
	if m.unstored != nil {
		if err := m.flush(ctx, true); err != nil {
			return err
		}
	}
	return m.flush(ctx, true)
}

// flushing is one flush that has deliveries to write or to lease.
type flushing struct {
	*member
	changes       *board.Changes
	progress      contract.Progress
	room          int
	withFollowers bool

	emptyLanes []int64
	leased     []contract.Delivery
	hasLooked  bool           // the flush has looked for deliveries that are due
	dueIn      *time.Duration // how long until the first delivery that was not leased is due
}

func (f *flushing) write(b contract.Book, g *group) error {
	f.leased, f.dueIn = nil, nil // an earlier try of this update may have been rolled back
	f.round.Store(g.def.Round)
	if self := g.member(f.id); f.progress.Position.Seq > self.Position.Seq {
		self.Position = f.progress.Position
	}
	if f.progress.Ack.Last > 0 {
		if err := b.AddAck(f.progress.Ack); err != nil {
			return err
		}
	}
	lanes, err := f.writeDeliveries(b, g.Now)
	if err != nil {
		return err
	}
	f.emptyLanes, err = backlog.Advance(b, append(lanes, f.changes.Blocked...))
	f.hasLooked = f.room > 0 && f.session != nil
	if err != nil || !f.hasLooked || g.Edits != f.edits {
		return err
	}
	return f.lease(b, g.Now)
}

// writeDeliveries adds the new deliveries, and changes only the stored ones that the member still holds. It returns their lanes.
func (f *flushing) writeDeliveries(b contract.Book, now time.Time) (lanes []int64, err error) {
	var added, changed []contract.Delivery
	var held, removed []int64
	for _, seq := range slices.Sorted(maps.Keys(f.changes.Writes)) {
		w := f.changes.Writes[seq]
		lanes = append(lanes, w.Lane)
		if !w.IsNew {
			held = append(held, seq)
		} else if !w.IsGone() {
			d := w.Delivery
			d.OrderKey, d.Since = storable(d.OrderKey, maxKeyBytes), now
			added = append(added, f.apply(w, d, now))
		}
	}
	stored, err := backlog.Find(b, held)
	if err != nil {
		return nil, err
	}
	for _, d := range stored {
		switch w := f.changes.Writes[d.Seq]; {
		case d.Holder != f.id:
		case w.IsGone():
			removed = append(removed, d.Seq)
		default:
			changed = append(changed, f.apply(w, d, now))
		}
	}
	if len(added) > 0 && b.Group().Edits != f.edits { // an operator may have skipped one of them
		acks, err := b.Acks(math.MaxInt64)
		if err != nil {
			return nil, err
		}
		done, err := backlog.Union(finalAcks(acks))
		if err != nil {
			return nil, err
		}
		added = slices.DeleteFunc(added, func(d contract.Delivery) bool { return done.Has(d.Seq) })
	}
	if err := b.Add(added); err != nil {
		return nil, err
	}
	return append(lanes, backlog.LanesOf(stored)...), errors.Join(b.Change(changed), b.Remove(removed))
}

// apply returns a delivery in the state that the write gives it.
func (f *flushing) apply(w *board.Write, d contract.Delivery, now time.Time) contract.Delivery {
	backlog.Set(&d, w.State)
	d.Tries, d.Error = w.Tries, w.Error
	switch w.State {
	case contract.Due:
		d.Holder, d.Due = w.Holder, now.Add(time.Until(w.DueAt))
	case contract.Held:
		d.Holder = f.id
	case contract.Dead:
		d.Since = now
	case contract.Behind:
	}
	return d
}

// lease takes the heads that are due, and the followers of the heads that have not failed.
func (f *flushing) lease(b contract.Book, now time.Time) error {
	due := f.session.only(contract.DeliveryQuery{States: backlog.Only(contract.Due), ByDue: true, DueBy: now, Limit: f.room})
	wanted, err := b.Deliveries(due)
	if err != nil {
		return err
	}
	healthy := backlog.LanesOf(slices.DeleteFunc(slices.Clone(wanted), func(d contract.Delivery) bool { return d.Error != "" }))
	if f.withFollowers && len(healthy) > 0 {
		followers, err := backlog.Followers(b, healthy, max(1, leasedFollowers/len(healthy)))
		if err != nil {
			return err
		}
		wanted = append(wanted, followers...)
	}
	f.leased, err = backlog.Load(b, wanted, pageBytes)
	if err != nil {
		return err
	}
	for i := range f.leased {
		backlog.Set(&f.leased[i], contract.Held)
		f.leased[i].Holder = f.id
	}
	if err := b.Change(f.leased); err != nil {
		return err
	}
	due.DueBy, due.Limit = time.Time{}, 1
	next, err := b.Deliveries(due)
	if len(next) > 0 {
		f.dueIn = new(next[0].Due.Sub(now))
	}
	return err
}

// finish tells the board what has been stored.
func (f *flushing) finish() {
	reader := hidden.In(f.c.m).Reader()
	screen := &screen{read: reader.ScreenOfCopies(), seqs: slices.Sorted(slices.Values(contract.SeqsOf(f.leased)))}
	items := make([]board.Item, len(f.leased))
	for i, d := range f.leased {
		past := board.Past{Tries: d.Tries, Error: d.Error}
		items[i] = board.Item{Record: d.Record, Lane: d.Lane, Spread: d.Spread, OrderKey: d.OrderKey, Screen: screen, Past: past}
	}
	f.board.Stored(f.changes, f.emptyLanes, items)
	if f.hasLooked {
		f.dueAt.Store(nil)
	} else if len(f.changes.Writes) > 0 {
		f.noteDue(0)
	}
	if f.dueIn != nil {
		f.noteDue(*f.dueIn)
	}
	if len(items) > 0 || len(f.emptyLanes) > 0 && f.manner.isFetched() {
		f.noteArrival()
	}
}
