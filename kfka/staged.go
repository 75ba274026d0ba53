package kfka

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/kfka-go/eventlog/evict"
	"github.com/kfka-go/eventlog/internal/retry"
)

// stagedPatience is how long a read waits while no staged message moves. It outlasts
// the time for which a frozen writer can hold the log.
const stagedPatience = 10 * time.Second

// stagedBackoff spaces the looks of a read that waits for another process's moves.
var stagedBackoff = retry.Backoff{Min: 20 * time.Millisecond, Max: 200 * time.Millisecond}

// state returns the log as a read must see it: without what has expired since the
// last sweep, and with the messages of every transaction that has committed.
func (m *Manager) state(ctx context.Context) (evict.State, error) {
	st, err := m.evictor.View(ctx)
	if err != nil {
		return st, err
	}
	return m.awaitStaged(ctx, st)
}

// awaitStaged returns the state once all that is staged in st has entered the log.
// It does not wait for later transactions, which may never stop coming.
func (m *Manager) awaitStaged(ctx context.Context, st evict.State) (evict.State, error) {
	last := st.LastStaged
	lastMove := time.Now()
	for looks := 0; st.Staged && st.FirstStaged <= last; looks++ {
		if time.Since(lastMove) > stagedPatience {
			return st, fmt.Errorf("%w: messages of committed transactions have yet to enter the log: %s",
				ErrUnavailable, m.sequencer.obstacle().Error())
		}
		m.sequencer.awaitMove(ctx, stagedBackoff.Delay(looks))
		next, err := m.evictor.View(ctx)
		if err != nil {
			return next, err
		}
		if next.FirstStaged != st.FirstStaged {
			lastMove = time.Now()
		}
		st = next
	}
	return st, nil
}

// awaitMove asks for a move, and waits a while for one to end.
func (s *sequencer) awaitMove(ctx context.Context, patience time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	next := s.moves.Load() + 1
	s.wake.Raise()
	_ = s.moves.Wait(ctx, next) // the caller looks at the log either way
}

// obstacle says why staged messages may be standing still.
func (s *sequencer) obstacle() error {
	if s.outbox == nil {
		return errors.New("this process may not move them, and no other has; start one that may write")
	}
	if failure := s.failure.Load(); failure != nil {
		return *failure
	}
	return errors.New("another transaction holds the log, on SQLite perhaps the reader's own")
}
