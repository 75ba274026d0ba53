package consumer

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/kfka-go/eventlog/internal/base/retry"
	"github.com/kfka-go/eventlog/internal/base/wake"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/store/contract"
)

const (
	// Acknowledgements that nobody waits for are stored together, this far apart.
	savePause = 10 * time.Millisecond
	// How often a consumer without messages moves past those it does not match.
	quietInterval = 500 * time.Millisecond
	// Handlers that outlast their session by this much are cancelled, so that one
	// that hangs cannot keep partitions from the rest of the group.
	handlerGrace = 30 * time.Second
)

// session is the time for which a member holds one set of partitions. One
// subscription feeds all its lanes. Any change ends it, and the next one starts
// from the stored positions.
type session struct {
	*member
	partitions []int
	group      group // as stored when the session began
	lanes      []*lane
	laneOf     map[int]int

	// feeding ends when no further handler may start, and held when the
	// partitions may be another's, which also cancels running handlers.
	feeding, held context.Context
	stopFeeding   context.CancelFunc
	lose          context.CancelFunc
	running       sync.WaitGroup
	dirty         wake.Signal

	saving *semaphore.Weighted
	saved  map[int]int64
}

func (m *member) startSession(ctx context.Context, g group, partitions []int) error {
	s := &session{
		member: m, partitions: partitions, group: g,
		laneOf: map[int]int{}, saved: map[int]int64{}, dirty: wake.New(), saving: semaphore.NewWeighted(1),
	}
	var own []contract.Partition
	for i, part := range partitions {
		if i < m.workers {
			s.lanes = append(s.lanes, newLane())
		}
		l := s.lanes[i%m.workers]
		l.partitions, s.laneOf[part], s.saved[part] = append(l.partitions, part), i%m.workers, g.Partitions[part].Position.Seq
		own = append(own, g.Partitions[part])
	}
	sub, err := m.c.m.SubscribeAt(ctx, m.c.def.Filter, slowest(own))
	if err != nil {
		return err
	}
	s.held, s.lose = context.WithCancel(m.handlers)
	s.feeding, s.stopFeeding = context.WithCancel(s.held)
	m.session.Store(s) // before the feed can end the first look
	m.changed.Raise()
	s.running.Go(func() {
		defer sub.Close()
		if err := s.feed(sub); s.feeding.Err() == nil {
			for _, l := range s.lanes {
				l.end(err)
			}
		}
	})
	s.running.Go(s.keepSaving)
	for i, l := range s.lanes {
		if m.work != nil {
			s.running.Go(func() { m.work(s, i, l) })
		}
	}
	return nil
}

// end waits for running handlers, and stores how far they came.
func (s *session) end() error {
	defer s.lose()
	defer time.AfterFunc(handlerGrace, s.lose).Stop()
	s.stopFeeding()
	s.running.Wait()
	ctx, cancel := context.WithTimeout(s.c.alive, s.c.lease)
	defer cancel()
	return s.save(ctx)
}

// abort ends the member with an error, and cancels the running handlers.
func (s *session) abort(cause error) {
	s.leave(cause)
	s.lose()
}

// stopped reports whether no further handler may start.
func (s *session) stopped() bool {
	if !s.leased() {
		s.lose()
	}
	return s.feeding.Err() != nil || s.stopping.Err() != nil
}

func (s *session) feed(sub *kfka.Subscription) (err error) {
	defer func() {
		if v := recover(); v != nil {
			err = fmt.Errorf("the partitioner panicked: %v", v)
		}
	}()
	quiet := time.NewTicker(quietInterval)
	defer quiet.Stop()
	deliveries := make([]delivery, len(s.lanes))
	for {
		batch, err := sub.Poll(s.feeding)
		if err != nil {
			return err
		}
		if err := s.distribute(sub, batch, deliveries); err != nil {
			return err
		}
		s.endFirstLook()
		if batch.Len() > 0 {
			continue
		}
		select {
		case <-sub.Ready():
		case <-quiet.C:
		case <-s.feeding.Done():
			return nil
		}
	}
}

// distribute adds each message to its lane. It unpacks a little at a time, because
// a read is bounded in stored bytes, which may unpack to a thousand times as many.
// At a message that cannot be read, the lanes' positions stop before it.
func (s *session) distribute(sub *kfka.Subscription, batch kfka.Batch, deliveries []delivery) error {
	unpacked := 0
	for i := range batch.Len() {
		before := sub.PositionAfter(batch.Seq(i) - 1)
		if unpacked >= deliveryBytes {
			if err := s.fillLanes(deliveries, before); err != nil {
				return err
			}
			unpacked = 0
		}
		msg, err := batch.Message(i)
		if err != nil {
			return errors.Join(err, s.fillLanes(deliveries, before))
		}
		part, wanted := s.c.awaits(s.group, msg)
		if lane, own := s.laneOf[part]; wanted && own {
			unpacked += deliveries[lane].add(msg, before)
		}
	}
	return s.fillLanes(deliveries, sub.Position())
}

// fillLanes empties the deliveries, which hold every message up to through, into their lanes.
func (s *session) fillLanes(deliveries []delivery, through kfka.Position) error {
	for i, l := range s.lanes {
		if err := l.push(s.feeding, deliveries[i], through); err != nil {
			return err
		}
		deliveries[i].reset()
	}
	s.dirty.Raise()
	return nil
}

func (s *session) keepSaving() {
	for failures := 0; ; {
		select {
		case <-s.dirty:
		case <-s.feeding.Done():
			return
		}
		pause := savePause
		switch err := s.save(s.held); {
		case err == nil:
			failures = 0
		case s.held.Err() != nil:
			return
		case isOutage(err): // the member's own queries report it
			pause = retry.Database.Delay(failures)
			failures++
			s.dirty.Raise()
		default:
			s.leave(fmt.Errorf("store the position: %w", err))
			return
		}
		_ = retry.Sleep(s.feeding, pause) // the select sees the end
	}
}

func (s *session) progress() contract.Progress {
	return contract.Progress{Name: s.c.name, Owner: s.id, Positions: map[int]kfka.Position{}}
}

// progressTo moves all of a lane's partitions to pos.
func (s *session) progressTo(l *lane, pos kfka.Position) contract.Progress {
	progress := s.progress()
	for _, part := range l.partitions {
		progress.Positions[part] = pos
	}
	return progress
}

// save stores the positions that have moved.
func (s *session) save(ctx context.Context) error {
	if err := s.saving.Acquire(ctx, 1); err != nil {
		return err
	}
	defer s.saving.Release(1)
	progress := s.progress()
	for _, l := range s.lanes {
		pos := l.position()
		for _, part := range l.partitions {
			if pos.Seq > s.saved[part] {
				progress.Positions[part] = pos
			}
		}
	}
	if len(progress.Positions) == 0 {
		return nil
	}
	err := s.c.store.Save(ctx, progress)
	if errors.Is(err, ErrFenced) {
		s.lose()
	}
	if err != nil {
		return err
	}
	for part, pos := range progress.Positions {
		s.saved[part] = pos.Seq
	}
	return nil
}
