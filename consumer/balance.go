package consumer

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"math"
	"slices"
	"time"
	"uuid"

	"github.com/kfka-go/eventlog/consumer/internal/board"
	"github.com/kfka-go/eventlog/internal/core/backlog"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/store/contract"
)

// tidyInterval is how often a member that adds acks deletes those that the positions have passed.
const tidyInterval = 5 * time.Second

// standing is a member's place in its group.
type standing struct {
	// id is empty until the member has joined. formerID is an ID that it has given up, and has yet to remove from the group.
	id, formerID string
	role, term   string
	edits        int64
	isLeaving    bool
	// isStandby says that the consumer has a newer shape, which this member may replace once nobody runs that shape.
	isStandby      bool
	looked, tidied time.Time
	// lastCount is when the member last counted the deliveries left for remote workers, and lastOffer when it last added some.
	lastCount, lastOffer time.Time

	session  *session       // nil without partitions
	unstored *board.Changes // the changes that the last flush has failed to store
	stored   int64          // the Seq of the position that has been stored in this term
}

// forget drops all that the member has read and done, so that it joins afresh under a new ID.
// It is called whenever the member cannot tell what has been stored, because only the database can say where to go on.
func (m *member) forget() {
	m.lease.Store(nil)
	m.stopSession()
	m.board.Reset()
	if m.id != "" {
		m.formerID = m.id
	}
	m.id, m.unstored = "", nil
	m.noteArrival()
}

func (m *member) wantedRole() string {
	switch {
	case m.isLeaving:
		return m.c.digest + leavingRole
	case m.board.Load(m.c.lease).IsStalled:
		return m.c.digest + stalledRole
	}
	return m.c.digest
}

func (m *member) balanceIfDue(ctx context.Context) error {
	mayTakeOver := m.isStandby && time.Since(m.looked) >= m.c.lease/2
	wasAsked := m.mustLook.Swap(false)
	if !wasAsked && m.id != "" && m.role == m.wantedRole() && !mayTakeOver {
		return nil
	}
	err := m.balance(ctx)
	if err != nil {
		m.mustLook.Store(true)
	}
	return err
}

// outlook is what a member has found in its group.
type outlook struct {
	*group
	id, role, term string
	// mustEnd says that the session no longer fits, and isSettling that there is another step to take.
	mustEnd, isSettling bool
}

// balance brings the member's session into line with its group.
func (m *member) balance(ctx context.Context) error {
	for {
		var o outlook
		asked := time.Now()
		err := m.update(ctx, func(b contract.Book, g *group) (err error) {
			o, err = m.look(b, g)
			return err
		})
		if errors.Is(err, kfka.ErrOutcomeUnknown) && m.formerID == "" {
			m.formerID = o.id
		}
		if err != nil {
			return err
		}
		m.id, m.formerID = o.id, ""
		m.role, m.term = o.role, o.term
		m.looked = asked
		m.isStandby = o.def.digest() != m.c.digest
		m.lease.Store(&lease{member: o.id, end: asked.Add(m.c.lease)})
		m.revision.Store(o.Revision)
		m.round.Store(o.def.Round)
		if o.mustEnd {
			if err := m.endSession(ctx); err != nil {
				return err
			}
		}
		if !o.mustEnd && !o.isSettling {
			m.edits = o.Edits
			return m.tidy(ctx)
		}
	}
}

// update forgets everything if it cannot tell whether the change has been stored.
func (m *member) update(ctx context.Context, change bookFunc) error {
	err := m.c.ledger.update(ctx, func(b contract.Book, g *group) error {
		if m.id != "" && g.member(m.id) == nil {
			return ErrFenced
		}
		return change(b, g)
	})
	if errors.Is(err, kfka.ErrOutcomeUnknown) {
		m.forget()
	}
	return err
}

// look joins the group or renews the lease. Only a member without a session changes its partitions.
func (m *member) look(b contract.Book, g *group) (o outlook, err error) {
	o = outlook{group: g, id: m.id, role: m.wantedRole(), term: m.term}
	g.remove(m.formerID)
	g.removeExpired(m.id)
	if !m.isLeaving {
		if err := m.c.assertShape(g); err != nil {
			return o, err
		}
	}
	if o.id == "" {
		o.id = uuid.NewV7().String()
		g.Members = append(g.Members, contract.Member{ID: o.id})
	}
	self := g.member(o.id)
	if self.Role != o.role {
		g.Revision++
	}
	self.Role, self.Expires = o.role, g.Now.Add(m.c.lease)
	if m.session != nil {
		o.mustEnd = g.Edits != m.edits || !slices.Equal(g.attainable(o.id), m.session.partitions)
		switch {
		case !g.isUnawareOfRedrive(*self):
		case m.manner == offered:
			o.mustEnd = true // ending the session stores its loans
		default:
			o.term = rand.Text()
			self.Term = o.term
		}
		return o, nil
	}
	if g.def.isSettling() {
		g.assign(o.id, nil)
	}
	if g.def.isSettling() && g.def.digest() == m.c.digest && !m.isLeaving {
		o.isSettling, err = m.c.settleStep(b, g)
	}
	g.assign(o.id, g.attainable(o.id))
	o.term = rand.Text()
	self.Term = o.term
	return o, err
}

// endSession stores all that has been done, and drops what has only been read.
// Calls go on, and the database keeps their keys from other members.
func (m *member) endSession(ctx context.Context) error {
	m.mustLook.Store(true)
	m.board.Suspend()
	if m.session != nil {
		m.session.stopFeeding()
	}
	m.board.HoldRunning()
	if err := m.flushAll(ctx); err != nil {
		return err
	}
	m.stopSession()
	m.board.Forget()
	m.mustLook.Store(false)
	return nil
}

func (m *member) stopSession() {
	if m.session != nil {
		m.session.stopFeeding()
	}
	m.session, m.stored = nil, 0
}

func (m *member) tidyIfDue(ctx context.Context) error {
	if m.session == nil || time.Since(m.tidied) < tidyInterval || !m.hasAcks.Swap(false) {
		return nil
	}
	return m.tidy(ctx)
}

// tidy frees the deliveries that nobody has in hand, and starts a session if the member has partitions but no session.
// It is an update of its own, so that it sees every transaction of a member that the previous update has removed.
func (m *member) tidy(ctx context.Context) error {
	var inHand map[int64]bool // nil while the member's own deliveries are beyond doubt
	if m.session == nil {
		inHand = m.board.InHand()
		for seq := range cmp.Or(m.unstored, &board.Changes{}).Writes {
			inHand[seq] = true
		}
	}
	var own map[int64]bool
	var next *session
	err := m.update(ctx, func(b contract.Book, g *group) (err error) {
		next = nil // an earlier try of this update may have been rolled back
		g.dropPassedFormers()
		own, err = m.free(b, g, inHand)
		if parts := g.owned(m.id); err == nil && m.session == nil && parts != nil && g.Edits == m.edits {
			next, err = m.c.newSession(b, g, parts)
		}
		return err
	})
	if err != nil {
		return err
	}
	m.tidied = time.Now()
	m.noteDue(0)
	if m.session != nil {
		return nil
	}
	m.board.Retain(own)
	if next == nil {
		m.endFirstLook()
		return nil
	}
	return m.start(ctx, next)
}

// free deletes the held deliveries that a transaction has acknowledged, requeues the held deliveries that nobody
// has in hand, and deletes the acks that all positions have passed. It returns the Seqs that the member holds.
func (m *member) free(b contract.Book, g *group, inHand map[int64]bool) (own map[int64]bool, err error) {
	held, err := b.Deliveries(contract.DeliveryQuery{States: backlog.Only(contract.Held)})
	if err != nil {
		return nil, err
	}
	passed := g.slowest(nil).Seq
	if h := g.def.Handover; h != nil {
		passed = min(passed, h.Start.Seq)
	}
	through := passed
	if len(held) > 0 {
		through = math.MaxInt64
	}
	acks, err := b.Acks(through)
	if err != nil {
		return nil, err
	}
	done, err := backlog.Union(finalAcks(acks))
	if err != nil {
		return nil, err
	}
	own = map[int64]bool{}
	var finished, orphans []contract.Delivery
	for _, d := range held {
		isOwn := d.Holder == m.id
		own[d.Seq] = isOwn
		switch {
		case done.Has(d.Seq):
			finished = append(finished, d)
		case g.member(d.Holder) == nil, isOwn && inHand != nil && !inHand[d.Seq]:
			orphans = append(orphans, d)
		}
	}
	var outdated []int64
	for _, ack := range acks {
		if ack.Last <= passed {
			outdated = append(outdated, ack.ID)
		}
	}
	if err := errors.Join(b.Remove(contract.SeqsOf(finished)), b.RemoveAcks(outdated)); err != nil {
		return nil, err
	}
	if err := backlog.Requeue(b, orphans); err != nil {
		return nil, err
	}
	_, err = backlog.Advance(b, backlog.LanesOf(finished))
	return own, err
}

func finalAcks(acks []contract.Ack) []contract.Ack {
	return slices.DeleteFunc(slices.Clone(acks), func(a contract.Ack) bool { return !a.Final })
}
