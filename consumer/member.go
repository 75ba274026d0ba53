package consumer

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/kfka-go/eventlog/consumer/internal/board"
	"github.com/kfka-go/eventlog/internal/base/hidden"
	"github.com/kfka-go/eventlog/internal/base/retry"
	"github.com/kfka-go/eventlog/internal/base/wake"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/store/contract"
)

const (
	// firstLookTime is how long after joining a Fetch may outlast its Wait, to learn
	// what there is. Without it, a short Wait would always find nothing at first.
	firstLookTime = 500 * time.Millisecond
	// stepPause is the rest between a member's steps, in which changes gather.
	stepPause = 2 * time.Millisecond
	// A member that is leaving hands its partitions over after quickExit, and cancels its handlers after handlerGrace.
	quickExit    = time.Second
	handlerGrace = 30 * time.Second
	// quitTimeout is how long a member tries to remove itself from its group.
	quitTimeout = time.Second
)

// manner is how a member's messages are handled.
type manner uint8

const (
	pushed manner = iota
	pushedInTransactions
	pulled
	offered // to remote workers
)

// isFetched reports whether callers come for the messages, and so wait for arrivals.
func (m manner) isFetched() bool { return m == pulled || m == offered }

// member is this process's part in a group. Its one goroutine keeps the board and the database in step.
type member struct {
	c      *Consumer
	manner manner
	board  *board.Board
	hub    *hub

	stopping context.Context // ends with the reason to leave
	leave    context.CancelCauseFunc
	done     chan struct{}
	unsaved  error // why the last acknowledgements are not stored; set before done

	// Other goroutines use these fields to speak to the member's goroutine.
	wake       wake.Signal
	lease      atomic.Pointer[lease]     // nil unless the member has joined
	revision   atomic.Int64              // the group's revision, as last seen
	mustLook   atomic.Bool               // the member must read its group again
	fencedID   atomic.Pointer[string]    // an ID under which nothing more may be stored
	dueAt      atomic.Pointer[time.Time] // when the first delivery is due, by this process's clock
	hasAcks    atomic.Bool               // acks have been stored, and will have to be deleted
	wantsOffer atomic.Bool               // a remote worker has got fewer messages than it asked for
	hurried    atomic.Int32              // counts the callers that wait for acknowledgements to be stored
	round      atomic.Int64              // the definition's Round, as last seen
	arrivals   wake.Signal               // raised when there may be more to fetch
	// firstLook ends when the member has read the log once or has found that it
	// cannot, and at the latest after firstLookTime.
	firstLook    context.Context
	endFirstLook context.CancelFunc

	// turn guards standing.
	turn *semaphore.Weighted
	standing
}

// lease is a member's ID, and until when by this process's clock nobody can take its place.
type lease struct {
	member string
	end    time.Time
}

func (l *lease) holds() bool { return l != nil && time.Until(l.end) > 0 }

func (l *lease) needsRenewal(length time.Duration) bool {
	return l != nil && time.Until(l.end) < length-length/renewalsPerLease
}

// join starts a member. The caller holds c.mu.
func (c *Consumer) join(manner manner, cfg board.Config) *member {
	cfg.OneLane = c.partitioner.name == ""
	cfg.Remote = manner == offered
	m := &member{
		c: c, manner: manner, board: board.New(cfg), wake: wake.New(), arrivals: wake.New(),
		done: make(chan struct{}), turn: semaphore.NewWeighted(1),
	}
	m.stopping, m.leave = context.WithCancelCause(c.open)
	m.firstLook, m.endFirstLook = context.WithTimeout(m.stopping, firstLookTime)
	var detach func()
	m.hub, detach = attach(m)
	c.member = m
	go func() {
		defer close(m.done)
		defer detach()
		defer context.AfterFunc(hidden.In(c.m).Open(), func() { m.leave(kfka.ErrClosed) })()
		defer context.AfterFunc(m.stopping, m.board.Close)()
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

// isOutage reports whether an error of the store should be waited out.
func isOutage(err error) bool {
	return errors.Is(err, kfka.ErrUnavailable) || errors.Is(err, kfka.ErrOutcomeUnknown)
}

// notePulse takes what the hub has seen of the group.
func (m *member) notePulse(p contract.Pulse, exists bool, err error) {
	if l := m.lease.Load(); l != nil && !l.holds() && m.manner == pushed {
		m.board.Interrupt() // another process may be handling the same keys by now
	}
	switch {
	case isOutage(err):
		return
	case err != nil || !exists || p.HasExpired || p.Revision != m.revision.Load():
		m.mustLook.Store(true)
	case p.DueIn == nil:
		return
	}
	if p.DueIn != nil {
		m.noteDue(*p.DueIn)
	}
	m.wake.Raise()
}

func (m *member) noteDue(in time.Duration) {
	due := time.Now().Add(in)
	if earlier := m.dueAt.Load(); earlier == nil || due.Before(*earlier) {
		m.dueAt.Store(&due)
	}
	if m.manner == offered && in <= 0 {
		m.noteArrival()
	}
}

func (m *member) noteArrival() { m.arrivals.Raise() }

func (m *member) noteRenewal(id string, asked time.Time) {
	if l := m.lease.Load(); l != nil && l.member == id {
		m.lease.CompareAndSwap(l, &lease{member: id, end: asked.Add(m.c.lease)})
	}
}

// noteFenced says that nothing more may be stored under an ID.
func (m *member) noteFenced(id string) {
	if l := m.lease.Load(); l != nil && l.member == id { // late news of a former ID must not replace news of the present ID
		m.fencedID.Store(&id)
		m.wake.Raise()
	}
}

func (m *member) run() {
	var warner retry.Warner
	for failures := 0; m.stopping.Err() == nil; {
		err := m.inTurn(m.stopping, m.step)
		switch {
		case err == nil || m.stopping.Err() != nil:
			failures = 0
			m.await(m.stopping)
		case errors.Is(err, ErrFenced):
		case isOutage(err):
			warner.Warn(m.c.m.Logger().With("consumer", m.c.name), "a consumer cannot reach the database", err)
			m.endFirstLook()
			_ = retry.Database.Wait(m.stopping, failures) // the loop sees the end
			failures++
		default:
			m.leave(err)
		}
	}
	m.board.Close()
	m.unsaved = m.exit()
	m.lease.Store(nil)
}

// inTurn runs work while it holds the member's turn. The statements of work outlast ctx,
// because a statement that is cut off has an unknown outcome.
func (m *member) inTurn(ctx context.Context, work func(context.Context) error) error {
	if err := m.turn.Acquire(ctx, 1); err != nil {
		return err
	}
	defer m.turn.Release(1)
	if id := m.fencedID.Swap(nil); id != nil && *id == m.id {
		m.forget()
	}
	err := work(m.c.alive)
	if errors.Is(err, ErrFenced) {
		m.forget()
	}
	return err
}

func (m *member) step(ctx context.Context) error {
	m.board.Review()
	if err := m.balanceIfDue(ctx); err != nil {
		return err
	}
	if m.manner == offered {
		if err := m.offer(ctx); err != nil {
			return err
		}
	}
	if err := m.flush(ctx, false); err != nil {
		return err
	}
	if err := m.board.Exhausted(); err != nil && m.manner != pulled {
		return err
	}
	return m.tidyIfDue(ctx)
}

// await returns when there may be something to do.
func (m *member) await(ctx context.Context) {
	_ = retry.Sleep(ctx, stepPause) // the select sees the end
	wait := m.c.lease / 2
	if load := m.board.Load(m.c.lease); load.HasMessages && m.manner != pulled {
		wait = board.ReviewInterval
	} else if load.HasMessages {
		wait = pulseInterval
	}
	if due := m.dueAt.Load(); due != nil && time.Until(*due) > 0 {
		wait = min(wait, time.Until(*due))
	} else if room, _ := m.board.Room(); due != nil && room > 0 {
		return
	}
	timer := time.NewTimer(wait)
	defer timer.Stop()
	select {
	case <-m.board.Changed:
	case <-m.wake:
	case <-timer.C:
	case <-ctx.Done():
	}
}

// exit waits for the running handlers, stores how far they came, and leaves the group.
func (m *member) exit() (err error) {
	m.board.Suspend()
	start := time.Now()
	for m.board.Load(0).Calls > 0 && m.c.alive.Err() == nil {
		m.await(m.c.alive)
		if time.Since(start) > handlerGrace {
			m.board.Interrupt()
		}
		if time.Since(start) > quickExit {
			_ = m.inTurn(m.c.alive, m.stepWhileLeaving) // what fails is tried again below
		}
	}
	ctx, cancel := context.WithTimeout(m.c.alive, m.c.lease)
	defer cancel()
	for range retry.Database.Tries(ctx) {
		err = m.inTurn(context.Background(), func(context.Context) error { return m.quit(ctx) })
		if !isOutage(err) {
			break
		}
	}
	if errors.Is(err, ErrFenced) || errors.Is(err, ErrNotFound) {
		return nil
	}
	return err
}

func (m *member) stepWhileLeaving(ctx context.Context) error {
	if m.id == "" {
		return nil
	}
	m.isLeaving = true
	if err := m.balanceIfDue(ctx); err != nil {
		return err
	}
	return m.flush(ctx, false)
}

func (m *member) quit(ctx context.Context) error {
	err := m.endSession(ctx)
	if isOutage(err) || m.id == "" && m.formerID == "" {
		return err
	}
	m.lease.Store(nil)
	ctx, cancel := context.WithTimeout(ctx, quitTimeout)
	defer cancel()
	_ = m.c.ledger.update(ctx, func(_ contract.Book, g *group) error { // otherwise the lease runs out
		g.remove(m.id)
		g.remove(m.formerID)
		return nil
	})
	return err
}
