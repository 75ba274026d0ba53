package consumer

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/kfka-go/eventlog/consumer/internal/board"
	"github.com/kfka-go/eventlog/internal/core/backlog"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/store/contract"
)

// queueIdleFor is how long a process keeps its partitions after its last caller, who may have been its last worker.
const queueIdleFor = 3 * time.Second

// recountInterval is how often a member counts the deliveries left for remote workers, unless a lease asks it to.
const recountInterval = pulseInterval / 5

// Queue serves a consumer's messages to workers in other programs, as package kfkahttp does.
// Any number of processes may serve one consumer, and a message may be settled through any of them.
// It is safe for concurrent use.
type Queue struct {
	m       *kfka.Manager
	ledger  ledger
	id      string              // begins the holder of each lease that it gives
	holders atomic.Int64        // counts the holders that it has named
	turn    *semaphore.Weighted // lets one caller at a time wait for messages
	// isMemorysTurn says that deliveries have filled the last lease. The turn guards it.
	isMemorysTurn bool

	mu       sync.Mutex
	member   *member // nil while nobody leases
	idle     *time.Timer
	outage   board.Outage
	affinity affinity
	isClosed bool
}

// NewQueue returns the queue of a consumer, which must exist when it is used. Its partitioner may not be a [ByKey].
func NewQueue(m *kfka.Manager, name string) (*Queue, error) {
	l, err := ledgerOf(m, name)
	if err != nil {
		return nil, failed(name, "open", err)
	}
	return &Queue{m: m, ledger: l, id: rand.Text(), turn: semaphore.NewWeighted(1), outage: board.Outage{Backoff: defaultBackoff}}, nil
}

// Close ends the process's part in the consumer. What it has leased out stays valid.
func (q *Queue) Close(ctx context.Context) error {
	q.mu.Lock()
	q.isClosed = true
	m := q.member
	q.stopIdling()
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
	q.stopIdling()
	q.mu.Unlock()
	if isClosed {
		return nil, kfka.ErrClosed
	}
	if m != nil && m.stopping.Err() == nil {
		return m, nil
	}
	if m != nil {
		select {
		case <-m.done: // until then, only that member can settle what it has lent
		case <-ctx.Done():
			return nil, ctx.Err()
		}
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
	return q.member, err
}

// beginIdling follows the last use of what join has returned.
func (q *Queue) beginIdling() {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.member != nil && !q.isClosed {
		q.idle = time.AfterFunc(queueIdleFor, q.member.stop)
	}
}

// stopIdling needs the mutex.
func (q *Queue) stopIdling() {
	if q.idle != nil {
		q.idle.Stop()
	}
}

// offer sets more messages aside if remote workers have run out of them. Messages that could only
// wait behind others are added at a slow pace, in case there are other keys among them.
func (m *member) offer(ctx context.Context) error {
	if m.board.IsLending() || !m.board.Load(0).HasOpen || m.unstored != nil {
		return nil
	}
	wasAsked := m.wantsOffer.Swap(false)
	if !wasAsked && time.Since(m.lastCount) < recountInterval { // a lease in another process cannot ask
		return nil
	}
	m.lastCount = time.Now()
	var ready, behind []contract.Delivery
	err := m.c.ledger.view(ctx, func(b contract.Book, g *group) (err error) {
		behind, err = b.Deliveries(contract.DeliveryQuery{States: backlog.Only(contract.Behind), Limit: MaxLoanCount})
		if err == nil {
			due := contract.DeliveryQuery{States: backlog.Only(contract.Due), ByDue: true, DueBy: g.Now, Limit: MaxLoanCount}
			ready, err = b.Deliveries(due)
		}
		return err
	})
	isShort := len(ready) < MaxLoanCount && len(behind) < MaxLoanCount
	isStarved := len(ready) == 0 && m.c.shape.Partitioner != "" && time.Since(m.lastOffer) >= pulseInterval
	if err == nil && (isShort || isStarved) {
		m.lastOffer = time.Now()
		m.board.Offer(MaxLoanCount)
	}
	return err
}
