package consumer

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"github.com/kfka-go/eventlog/internal/base/retry"
	"github.com/kfka-go/eventlog/internal/base/wake"
	"github.com/kfka-go/eventlog/kfka"
)

// balanceInterval is how often a member looks for others that have come or gone.
const balanceInterval = 250 * time.Millisecond

// firstLookTime is how long after joining a Fetch may outlast its Wait, to learn
// what there is. Without it, a short Wait would always find nothing at first.
const firstLookTime = 500 * time.Millisecond

// member is this process's part in a group.
//
// There is no leader. Each member derives the same shares from the sorted list of
// leases, gives up what is not in its share, and takes what is once it is free.
// Safety does not rest on timing: only a partition's owner can store its position.
type member struct {
	c       *Consumer
	id      string // sorts by age, so that a newcomer displaces nobody needlessly
	workers int
	work    func(s *session, worker int, l *lane) // nil when pulling

	stopping context.Context // ends with the reason to leave
	leave    context.CancelCauseFunc
	handlers context.Context
	leaseEnd atomic.Pointer[time.Time] // on this host's clock, before the database's

	session atomic.Pointer[session]
	changed wake.Signal // raised when the session is replaced

	// firstLook ends when the member has read the log once or has found that it
	// cannot, and at the latest after firstLookTime.
	firstLook    context.Context
	endFirstLook context.CancelFunc

	done    chan struct{}
	unsaved error // why the last acknowledgements are not stored; set before done
}

// memberKey marks a handler's context with its member.
type memberKey struct{}

// join starts a member. The caller holds c.mu.
func (c *Consumer) join(values context.Context, workers int, work func(*session, int, *lane)) *member {
	m := &member{c: c, id: uuid.Must(uuid.NewV7()).String(), workers: workers, work: work, changed: wake.New(), done: make(chan struct{})}
	m.stopping, m.leave = context.WithCancelCause(c.open)
	m.firstLook, m.endFirstLook = context.WithTimeout(m.stopping, firstLookTime)
	handlers, cancel := context.WithCancel(context.WithValue(context.WithoutCancel(values), memberKey{}, m))
	m.handlers = handlers
	m.leaseEnd.Store(&time.Time{})
	c.member = m
	go func() {
		defer close(m.done)
		defer cancel()
		defer context.AfterFunc(c.alive, cancel)()
		m.run()
	}()
	return m
}

func (m *member) stop() { m.leave(nil) }

// failure returns why the member has left, if it was not asked to.
func (m *member) failure() error {
	cause := context.Cause(m.stopping)
	if cause == context.Canceled { //nolint:errorlint // an error that only wraps it is a failure
		return nil
	}
	return cause
}

// isOutage reports whether an error of the store is one to wait out.
func isOutage(err error) bool {
	return errors.Is(err, kfka.ErrUnavailable) || errors.Is(err, kfka.ErrOutcomeUnknown)
}

func (m *member) leased() bool { return time.Now().Before(*m.leaseEnd.Load()) }

func (m *member) renew(ctx context.Context) error {
	end := time.Now().Add(m.c.lease)
	ctx, cancel := context.WithDeadline(ctx, end)
	defer cancel()
	if err := m.c.store.Renew(ctx, m.c.name, m.id, m.c.lease); err != nil {
		return err
	}
	if s := m.session.Load(); s != nil && !m.leased() {
		s.lose() // the lease had a gap, in which another may have worked
	}
	m.leaseEnd.Store(&end)
	return nil
}

func (m *member) run() {
	c := m.c
	// The lease is renewed apart from the rest, which may wait long for a handler.
	renewing, stopRenewing := context.WithCancel(c.alive)
	var renewer sync.WaitGroup
	renewer.Go(func() {
		for retry.Sleep(renewing, c.lease/4) == nil {
			_ = m.renew(renewing) // balance reports a lease that has run out
		}
	})

	var warner retry.Warner
	for m.stopping.Err() == nil {
		err := m.balance(m.stopping)
		switch {
		case err == nil || m.stopping.Err() != nil:
		case !isOutage(err):
			m.leave(err)
		default:
			warner.Warn(c.m.Logger().With("consumer", c.name), "a consumer cannot reach the database", err)
		}
		if m.session.Load() == nil {
			m.endFirstLook()
		}
		_ = retry.Sleep(m.stopping, balanceInterval) // the loop sees the end
	}

	if s := m.session.Swap(nil); s != nil {
		if err := s.end(); !errors.Is(err, ErrFenced) {
			m.unsaved = err
		}
	}
	stopRenewing()
	renewer.Wait()
	ctx, cancel := context.WithTimeout(c.alive, time.Second)
	defer cancel()
	_ = c.store.Renew(ctx, c.name, m.id, 0) // otherwise the lease runs out
}

// balance brings the session into line with the group.
func (m *member) balance(ctx context.Context) error {
	if !m.leased() {
		if s := m.session.Load(); s != nil {
			s.lose()
		}
		if err := m.renew(ctx); err != nil {
			return err
		}
	}
	g, err := m.c.load(ctx)
	if err != nil {
		return err
	}
	held, attainable := m.share(g)
	s := m.session.Load()
	if s == nil && len(held)+len(attainable) == 0 || s != nil && s.held.Err() == nil && slices.Equal(s.partitions, held) && slices.Equal(held, attainable) {
		return nil
	}
	if s != nil {
		if !slices.Equal(s.partitions, held) {
			s.lose()
		}
		m.session.Store(nil)
		if err := s.end(); err != nil && !errors.Is(err, ErrFenced) {
			return err
		}
	}
	if err := m.c.store.Claim(ctx, m.c.name, m.id, attainable); err != nil {
		return err
	}
	if g, err = m.c.load(ctx); err != nil {
		return err
	}
	if held, _ = m.share(g); len(held) == 0 {
		return nil
	}
	return m.startSession(ctx, g, held)
}

// share returns the partitions that the member holds, and those of its share
// that no other member still holds.
func (m *member) share(g group) (held, attainable []int) {
	rank := slices.Index(g.Members, m.id)
	for i, p := range g.Partitions {
		if p.Owner == m.id {
			held = append(held, i)
		}
		if rank >= 0 && i%len(g.Members) == rank && (p.Owner == m.id || !slices.Contains(g.Members, p.Owner)) {
			attainable = append(attainable, i)
		}
	}
	return held, attainable
}
