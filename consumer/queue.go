package consumer

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/kfka-go/eventlog/consumer/internal/board"
	"github.com/kfka-go/eventlog/internal/base/hidden"
	"github.com/kfka-go/eventlog/internal/core/backlog"
	"github.com/kfka-go/eventlog/internal/core/erase"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/store/contract"
)

// A queue's member has no workers of its own. It sets messages aside as remote workers need
// them, and from there any process can lease them out and settle them.

const (
	maxLease    = 1000 // messages
	defaultLoan = 30 * time.Second
	longestLoan = 12 * time.Hour
	// queueIdleFor is how long a process keeps its partitions after its last caller, who may have been its last worker.
	queueIdleFor = 3 * time.Second
)

// Queue serves a consumer's messages to workers in other programs, as package kfkahttp does.
// Any number of processes may serve one consumer, and a message may be settled through any of them.
// It is safe for concurrent use.
type Queue struct {
	m      *kfka.Manager
	ledger ledger
	turn   *semaphore.Weighted // lets one caller at a time wait for messages

	mu       sync.Mutex
	member   *member // nil while nobody leases
	idle     *time.Timer
	outage   board.Outage
	isClosed bool
}

// NewQueue returns the queue of a consumer, which must exist when it is used. Its partitioner may not be a [ByKey].
func NewQueue(m *kfka.Manager, name string) (*Queue, error) {
	l, err := ledgerOf(m, name)
	if err != nil {
		return nil, failed(name, "open", err)
	}
	return &Queue{m: m, ledger: l, turn: semaphore.NewWeighted(1), outage: board.Outage{Backoff: defaultBackoff}}, nil
}

// Close ends the process's part in the consumer. What it has leased out stays valid.
func (q *Queue) Close(ctx context.Context) error {
	q.mu.Lock()
	q.isClosed = true
	m := q.member
	if q.idle != nil {
		q.idle.Stop()
	}
	q.mu.Unlock()
	if m == nil {
		return nil
	}
	return m.c.Close(ctx)
}

// join returns a member that has the consumer's present definition, and keeps it until beginIdling.
func (q *Queue) join(ctx context.Context) (*member, error) {
	q.mu.Lock()
	m, isClosed := q.member, q.isClosed
	q.mu.Unlock()
	if isClosed {
		return nil, kfka.ErrClosed
	}
	if m != nil && m.stopping.Err() == nil {
		q.idle.Stop()
		return m, nil
	}
	g, err := q.ledger.load(ctx)
	if err != nil {
		return nil, err
	}
	p, isKnown := partitionerNamed(g.def.Partitioner, nil)
	if !isKnown {
		return nil, fmt.Errorf("%w: only the program that has its partitioner, %s, can read it", errors.ErrUnsupported, g.def.Partitioner)
	}
	c, err := newConsumer(context.Background(), q.m, g.Name, g.def.Filter, []Option{WithPartitioner(p), WithPartitions(g.def.Partitions)})
	if err != nil {
		return nil, err
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.isClosed {
		return nil, kfka.ErrClosed
	}
	q.member, err = c.runningMember(offered, board.Config{})
	if err != nil {
		return nil, err
	}
	q.idle = time.AfterFunc(queueIdleFor, q.member.stop)
	q.idle.Stop()
	return q.member, nil
}

// beginIdling follows the last use of what join has returned.
func (q *Queue) beginIdling() {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.idle != nil && !q.isClosed {
		q.idle.Reset(queueIdleFor)
	}
}

// offer sets more messages aside if remote workers have run out of them. What could only
// wait behind others is added at a slow pace, in case there are other keys among it.
func (m *member) offer(ctx context.Context) error {
	if !m.board.Load(0).HasOpen || m.unstored != nil {
		return nil
	}
	if !m.wantsOffer.Swap(false) && time.Since(m.lastCount) < pulseInterval/5 { // a lease in another process cannot ask
		return nil
	}
	m.lastCount = time.Now()
	var ready, behind []contract.Delivery
	err := m.c.ledger.view(ctx, func(b contract.Book, g *group) (err error) {
		behind, err = b.Deliveries(contract.DeliveryQuery{States: backlog.Only(contract.Behind), Limit: maxLease})
		if err == nil {
			ready, err = b.Deliveries(contract.DeliveryQuery{States: backlog.Only(contract.Due), ByDue: true, DueBy: g.Now, Limit: maxLease})
		}
		return err
	})
	isShort := len(ready) < maxLease && len(behind) < maxLease
	isStarved := len(ready) == 0 && m.c.shape.Partitioner != "" && time.Since(m.lastOffer) >= pulseInterval
	if err == nil && (isShort || isStarved) {
		m.lastOffer = time.Now()
		m.board.Offer(maxLease)
	}
	return err
}

// Loan says what to lease.
type Loan struct {
	// MaxCount is the most messages, up to 1,000; 1 if zero. They have different keys, and about 4 MiB at most.
	MaxCount int
	// For is how long the worker has to settle them, up to 12 hours; 30 seconds if zero.
	For time.Duration
	// Wait is how long to wait if there are none.
	Wait time.Duration
}

// Leased is a message in the hands of a remote worker.
type Leased struct {
	kfka.Message
	Receipt string
	Try     int // from 1
}

// Lease hands out messages. One that is not settled in time comes again, which counts as a try.
func (q *Queue) Lease(ctx context.Context, loan Loan) ([]Leased, error) {
	leased, err := q.lease(ctx, loan)
	return leased, failed(q.ledger.name, "lease", err)
}

func (q *Queue) lease(ctx context.Context, loan Loan) ([]Leased, error) {
	loan.MaxCount, loan.For = cmp.Or(loan.MaxCount, 1), cmp.Or(loan.For, defaultLoan)
	if loan.MaxCount < 0 || loan.MaxCount > maxLease || loan.For < 0 || loan.For > longestLoan {
		return nil, fmt.Errorf("a loan is of 1 to %d messages, for up to %v", maxLease, longestLoan)
	}
	waiting, cancel := context.WithTimeout(ctx, max(loan.Wait, firstLookTime))
	defer cancel()
	if q.turn.Acquire(waiting, 1) != nil {
		return nil, ctx.Err()
	}
	defer q.turn.Release(1)
	defer q.beginIdling()
	for deadline := time.Now().Add(loan.Wait); ; {
		m, err := q.join(ctx)
		if err != nil {
			return nil, err
		}
		isOffering := m.firstLook.Err() == nil || m.board.Load(0).HasOpen
		leased, err := q.take(ctx, loan)
		if len(leased) < loan.MaxCount {
			m.wantsOffer.Store(true)
			m.wake.Raise()
		}
		if err != nil || len(leased) > 0 || waiting.Err() != nil || !isOffering && time.Until(deadline) <= 0 {
			return leased, err
		}
		select {
		case <-m.arrivals:
		case <-waiting.Done():
			return nil, ctx.Err()
		case <-m.stopping.Done():
			if err := m.failure(); err != nil && !errors.Is(err, ErrDefinitionChanged) {
				return nil, err
			}
		}
	}
}

// allowed returns how many messages may be leased now.
func (q *Queue) allowed(wanted int) int {
	q.mu.Lock()
	defer q.mu.Unlock()
	switch {
	case !q.outage.IsOn():
		return wanted
	case q.outage.MayProbe(true):
		return 1
	}
	return 0
}

var errAbandoned = errors.New("it was not settled in time")

func (q *Queue) take(ctx context.Context, loan Loan) (leased []Leased, err error) {
	count := q.allowed(loan.MaxCount)
	if count == 0 {
		return nil, nil
	}
	holder := rand.Text()
	var taken []contract.Delivery
	err = q.ledger.update(ctx, func(b contract.Book, g *group) (err error) {
		leased = nil // a try before this one has been rolled back
		if g.def.Paused || g.def.isSettling() {
			return nil
		}
		taken, err = backlog.LoadPage(b, contract.DeliveryQuery{States: backlog.Only(contract.Due), ByDue: true, DueBy: g.Now, Limit: count}, pageBytes)
		if err != nil {
			return err
		}
		for i, bytes := 0, 0; i < len(taken) && bytes < pageBytes; i++ {
			d := &taken[i]
			if d.Holder != "" {
				d.Tries++
				d.Error = errAbandoned.Error()
			}
			d.Holder, d.Due = holder, g.Now.Add(loan.For)
			msg, err := hidden.In(q.m).Config().Decode(&d.Record)
			if err != nil {
				return err
			}
			leased = append(leased, Leased{Message: msg, Receipt: fmt.Sprint(d.Seq, ".", holder), Try: d.Tries + 1})
			bytes += len(msg.Payload)
		}
		return b.Change(taken[:len(leased)])
	})
	if err != nil {
		return nil, err
	}
	// A member may have copied a message from its memory after that had been erased.
	erased, err := hidden.In(q.m).Reader().Erased(ctx, contract.SeqsOf(taken[:len(leased)]))
	if err == nil && len(erased) > 0 {
		err = erase.DropDeliveries(ctx, q.ledger, q.ledger.name, erased)
	}
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(leased, func(l Leased) bool { return slices.Contains(erased, l.Seq) }), nil
}

// Outcome is what a remote worker says of a message. Without Err or Extend it acknowledges.
type Outcome struct {
	Receipt string
	// Err is as a handler's: it may be [Permanent] or [RetryAfter].
	Err error
	// Extend keeps the message with the worker for this long from now, up to 12 hours.
	Extend time.Duration
}

// Settle stores up to 1,000 outcomes. It returns the receipts that no longer count, because
// their messages have been settled, leased again or removed.
func (q *Queue) Settle(ctx context.Context, outcomes []Outcome) (stale []string, err error) {
	if len(outcomes) > maxLease {
		return nil, failed(q.ledger.name, "settle", fmt.Errorf("%d outcomes are over the limit of %d", len(outcomes), maxLease))
	}
	var s settlement
	err = q.ledger.update(ctx, func(b contract.Book, g *group) error {
		s = settlement{Queue: q, now: g.Now}
		return s.store(b, outcomes)
	})
	if err != nil {
		return nil, failed(q.ledger.name, "settle", err)
	}
	if hook := q.m.Hooks().DeadLetter; hook != nil {
		for range s.deaths {
			hook(q.ledger.name)
		}
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.member != nil {
		q.member.noteArrival()
	}
	return s.stale, nil
}

// settlement is one call of Settle.
type settlement struct {
	*Queue
	now     time.Time
	changed []contract.Delivery
	removed []int64
	stale   []string
	deaths  int
}

func (s *settlement) store(b contract.Book, outcomes []Outcome) error {
	var seqs []int64
	for _, o := range outcomes {
		number, _, _ := strings.Cut(o.Receipt, ".")
		seq, _ := strconv.ParseInt(number, 10, 64) // no delivery has a 0
		seqs = append(seqs, seq)
	}
	found, err := backlog.Find(b, seqs)
	if err != nil {
		return err
	}
	byReceipt := map[string]contract.Delivery{}
	for _, d := range found {
		if d.Holder != "" && d.State == contract.Due {
			byReceipt[fmt.Sprint(d.Seq, ".", d.Holder)] = d
		}
	}
	// Acknowledgements go first, since one shows that the failures beside it are no outage.
	for _, isAck := range []bool{true, false} {
		for _, o := range outcomes {
			if isAck == (o.Err == nil && o.Extend == 0) {
				s.add(byReceipt, o)
			}
		}
	}
	if err := errors.Join(b.Change(s.changed), b.Remove(s.removed)); err != nil {
		return err
	}
	_, err = backlog.Advance(b, backlog.LanesOf(found))
	return err
}

func (s *settlement) add(byReceipt map[string]contract.Delivery, o Outcome) {
	d, isLeased := byReceipt[o.Receipt]
	delete(byReceipt, o.Receipt)
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case !isLeased:
		s.stale = append(s.stale, o.Receipt)
		return
	case o.Err != nil:
		fate := fateOf(board.Past{Tries: d.Tries}, o.Err, 0, defaultBackoff, func() bool { return s.outage.NoteFailure(d.Lane, d.Tries) })
		d.Holder, d.Tries, d.Error, d.Due = "", fate.Tries, fate.Error, s.now.Add(fate.Pause)
		if fate.IsDead {
			backlog.Set(&d, contract.Dead)
			d.Since = s.now
			s.deaths++
		}
	case o.Extend != 0:
		d.Due = s.now.Add(min(max(o.Extend, 0), longestLoan))
	default:
		s.outage.NoteSuccess()
		s.removed = append(s.removed, d.Seq)
		return
	}
	s.changed = append(s.changed, d)
}
