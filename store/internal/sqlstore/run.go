package sqlstore

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/kfka-go/eventlog/internal/base/retry"
	"github.com/kfka-go/eventlog/store/contract"
)

// notOfDatabase carries an error out of a transaction, without being classified on the way.
type notOfDatabase struct{ error }

// writing runs a write, and gives its error the meaning that a Manager acts on.
func (s *Store) writing(ctx context.Context, write func() error) error {
	if s.closed.Load() {
		return errClosed
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	if s.writeTimedOut.Swap(false) {
		s.engine.Reconnect(ctx) // the idle connections may have died with the connection that timed out
	}
	err := write()
	if err == nil || errors.Is(err, contract.ErrInvalidMessage) {
		return err
	}
	if own, ok := errors.AsType[notOfDatabase](err); ok {
		return own.error
	}
	switch s.engine.Classify(err) {
	case BadRow:
		return fmt.Errorf("%w: %w", contract.ErrInvalidMessage, err)
	case Duplicate:
		return fmt.Errorf("%w: %w", contract.ErrDuplicateID, err)
	case Demoted:
		s.engine.Reconnect(ctx)
		fallthrough
	case Passing, Blocked:
		return unavailable(withEndOf(ctx, err))
	case Interrupted, Unexplained:
		s.writeTimedOut.Store(errors.Is(endOf(ctx), context.DeadlineExceeded))
		return fmt.Errorf("%w: %w", contract.ErrOutcomeUnknown, withEndOf(ctx, err))
	default:
		return err
	}
}

// endOf is ctx.Err for a call that has failed. A dial puts the deadline on its
// socket, whose timer can fire a moment before the context's own.
func endOf(ctx context.Context) error {
	deadline, hasDeadline := ctx.Deadline()
	if hasDeadline && !time.Now().Before(deadline) {
		<-ctx.Done()
	}
	return ctx.Err()
}

// withEndOf adds the context's error to an error that the driver has put in other words.
func withEndOf(ctx context.Context, err error) error {
	ended := endOf(ctx)
	if ended == nil || errors.Is(err, ended) {
		return err
	}
	return fmt.Errorf("%w: %w", ended, err)
}

// writingInTurn is writing for all but appends, which must always find a connection.
func (s *Store) writingInTurn(ctx context.Context, write func() error) error {
	if err := s.writeTurns.Acquire(ctx, 1); err != nil {
		return unavailable(err)
	}
	defer s.writeTurns.Release(1)
	return s.writing(ctx, write)
}

// exec runs one statement, and returns the number of rows that it changed.
func (s *Store) exec(ctx context.Context, st statement) (n int64, err error) {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	err = s.writingInTurn(ctx, func() error {
		return s.engine.Write(ctx, func(q Querier) error {
			n, err = st.exec(ctx, q)
			return err
		})
	})
	return n, err
}

// execRepeatable is exec for a statement that does no harm twice. It rides out
// the deadlocks and lost connections that are normal between processes.
func (s *Store) execRepeatable(ctx context.Context, st statement) (n int64, err error) {
	err = repeat(ctx, func() error {
		n, err = s.exec(ctx, st)
		return err
	})
	return n, err
}

func repeat(ctx context.Context, write func() error) (err error) {
	for try := range retry.Database.Tries(ctx) {
		err = write()
		mayPass := errors.Is(err, contract.ErrUnavailable) || errors.Is(err, contract.ErrOutcomeUnknown)
		lostRace := errors.Is(err, contract.ErrDuplicateID)
		if !mayPass && !lostRace || try == maxTries {
			break
		}
	}
	return err
}

// transact runs fn in a transaction of the store's own.
func (s *Store) transact(ctx context.Context, fn func(context.Context, Querier) error) error {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	return s.writingInTurn(ctx, func() error {
		return s.engine.Transact(ctx, func(tx Querier) error { return fn(ctx, tx) })
	})
}
