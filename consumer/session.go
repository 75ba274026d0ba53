package consumer

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/kfka-go/eventlog/consumer/internal/board"
	"github.com/kfka-go/eventlog/internal/base/hidden"
	"github.com/kfka-go/eventlog/internal/core/backlog"
	"github.com/kfka-go/eventlog/internal/core/read"
	"github.com/kfka-go/eventlog/store/contract"
)

const (
	// quietInterval is how often a consumer without messages moves past the messages that it does not match.
	quietInterval = 500 * time.Millisecond
	// A board is given this many messages at a time.
	feedItems = 256
	// pageBytes bounds what one query loads of deliveries.
	pageBytes = 4 << 20
)

// session is the time for which a member has one set of partitions, and feeds its board from the log.
type session struct {
	partitions []int
	owns       []bool // by partition
	sieve      *sieve
	waiting    []int64 // the lanes that had deliveries at its start

	cancel  context.CancelFunc
	feeding sync.WaitGroup
}

func (c *Consumer) newSession(b contract.Book, g *group, partitions []int) (s *session, err error) {
	s = &session{partitions: partitions, owns: make([]bool, len(g.Partitions))}
	for _, part := range partitions {
		s.owns[part] = true
	}
	s.sieve, err = newSieve(c.m, b, g, c.partitioners)
	if err != nil {
		return nil, err
	}
	for _, state := range backlog.Heads {
		heads, err := b.Deliveries(s.only(contract.DeliveryQuery{States: backlog.Only(state), ByDue: true}))
		if err != nil {
			return nil, err
		}
		s.waiting = append(s.waiting, backlog.LanesOf(heads)...)
	}
	return s, nil
}

// only narrows a query to the session's partitions.
func (s *session) only(q contract.DeliveryQuery) contract.DeliveryQuery {
	q.Partitions, q.Of = s.partitions, len(s.owns)
	return q
}

func (s *session) stopFeeding() {
	s.cancel()
	s.feeding.Wait()
}

// start leases what is due before it reads, so that the due messages come first.
func (m *member) start(ctx context.Context, s *session) error {
	scan, err := hidden.In(m.c.m).Reader().StartAt(m.stopping, m.c.shape.Filter, s.sieve.slowest(s.partitions))
	if err != nil {
		return err
	}
	sub, err := scan.Follow()
	if err != nil {
		return err
	}
	feeding, cancel := context.WithCancel(m.stopping)
	s.cancel = cancel
	m.session = s
	m.board.Start(s.waiting)
	m.dueAt.Store(nil)
	if s.waiting != nil {
		m.noteDue(0)
		err = m.flush(ctx, false)
	}
	s.waiting = nil
	s.feeding.Go(func() {
		defer sub.Close()
		if err := m.feed(feeding, s, sub); feeding.Err() == nil {
			m.board.End(err)
			m.noteArrival()
		}
	})
	return err
}

func (m *member) feed(ctx context.Context, s *session, sub *read.Subscription) error {
	quiet := time.NewTicker(quietInterval)
	defer quiet.Stop()
	for {
		batch, err := sub.Poll(ctx)
		if err != nil {
			return err
		}
		if err := m.add(ctx, s, sub, batch); err != nil {
			return err
		}
		m.endFirstLook()
		if len(batch.Records) > 0 {
			continue
		}
		select {
		case <-sub.Ready():
		case <-quiet.C:
		case <-ctx.Done():
			return nil
		}
	}
}

// add puts a batch's messages on the board. The position stops before a message that cannot be read.
func (m *member) add(ctx context.Context, s *session, sub *read.Subscription, batch read.Batch) error {
	screen := newScreen(batch.Screen, batch.Records)
	var items []board.Item
	put := func(through contract.Position) error {
		err := m.board.Add(ctx, items, through)
		if len(items) > 0 && m.manner.isFetched() {
			m.noteArrival()
		}
		items = nil
		return err
	}
	for i := range batch.Records {
		r := &batch.Records[i]
		if len(items) == feedItems {
			if err := put(sub.PositionAfter(r.Seq - 1)); err != nil {
				return err
			}
		}
		out, err := s.sieve.sift(r)
		if err != nil {
			return cmp.Or(put(sub.PositionAfter(r.Seq-1)), err)
		}
		if !out.isAwaited || !s.owns[out.spread%int64(len(s.owns))] {
			continue
		}
		if items == nil {
			items = make([]board.Item, 0, min(feedItems, len(batch.Records)-i))
		}
		items = append(items, board.Item{
			Record: *r, Lane: laneOf(m.c.name, out.key), Spread: out.spread, OrderKey: out.key,
			Before: sub.PositionAfter(r.Seq - 1), Screen: screen,
		})
	}
	return put(sub.Position())
}

// screen knows which of some messages that were read together have been erased since.
type screen struct {
	mu   sync.Mutex
	read read.Screen
	seqs []int64 // in order
}

func newScreen(s read.Screen, recs []contract.Record) *screen {
	seqs := make([]int64, len(recs))
	for i := range recs {
		seqs[i] = recs[i].Seq
	}
	return &screen{read: s, seqs: seqs}
}

// Hides implements [board.Screen].
func (s *screen) Hides(ctx context.Context, seq int64) (bool, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	err := s.read.Refresh(ctx, len(s.seqs), func(i int) int64 { return s.seqs[i] })
	return s.read.Hides(seq), err
}
