package sqlstore

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/kfka-go/eventlog/internal/retry"
	"github.com/kfka-go/eventlog/kfka"
)

// maxAttempts bounds the store's own retries, to about two seconds.
const maxAttempts = 10

// statementTimeout ends a statement whose answer will never come, as over a
// broken network. Every statement but DDL is built to take a fraction of it.
const statementTimeout = 30 * time.Second

// Store is a [kfka.MessageStore] on an [Engine].
type Store struct {
	engine  Engine
	cfg     Config
	indexes map[string]bool // by name; fixed after Open
	closed  *atomic.Bool
	via     Querier // if set, a transaction that all reads go through
}

var _ kfka.MessageStore = (*Store)(nil)

// Open migrates the log and returns its store. If it fails, it closes the engine.
func Open(ctx context.Context, engine Engine, cfg Config) (*Store, error) {
	s := &Store{engine: engine, cfg: cfg, closed: new(atomic.Bool)}
	err := s.migrate(ctx)
	if err == nil {
		err = engine.Prepare(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, engine.Close())
	}
	return s, nil
}

// Close releases the store's connections, but never a *sql.DB that it borrowed.
// Close the Managers on it first. It may be called again.
func (s *Store) Close() error {
	if s.closed.Swap(true) {
		return nil
	}
	return s.engine.Close()
}

var errClosed = fmt.Errorf("the store is %w", kfka.ErrClosed)

// Append implements [kfka.MessageStore].
func (s *Store) Append(ctx context.Context, recs []kfka.Record) (first int64, err error) {
	err = s.writing(ctx, func() error {
		first, err = s.engine.Append(ctx, recs)
		return err
	})
	return first, err
}

// verdict carries an error that is not the database's out of a transaction.
type verdict struct{ error }

// writing runs a write, and gives its error the meaning that a Manager acts on.
func (s *Store) writing(ctx context.Context, write func() error) error {
	if s.closed.Load() {
		return errClosed
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	err := write()
	if err == nil || errors.Is(err, kfka.ErrInvalidMessage) {
		return err
	}
	if own, ok := errors.AsType[verdict](err); ok {
		return own.error
	}
	switch s.engine.Classify(err) {
	case BadRow:
		return fmt.Errorf("%w: %w", kfka.ErrInvalidMessage, err)
	case Duplicate:
		return fmt.Errorf("%w: %w", kfka.ErrDuplicateID, err)
	case Demoted:
		s.engine.Reconnect(ctx)
		fallthrough
	case Passing:
		return fmt.Errorf("%w: %w", kfka.ErrUnavailable, err)
	case Interrupted:
		return fmt.Errorf("%w: %w", kfka.ErrOutcomeUnknown, err)
	default:
		return err
	}
}

// exec runs one statement, and returns the number of rows that it changed.
func (s *Store) exec(ctx context.Context, st statement) (n int64, err error) {
	ctx, cancel := context.WithTimeout(ctx, statementTimeout)
	defer cancel()
	err = s.writing(ctx, func() error {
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

func repeat(ctx context.Context, write func() error) error {
	for attempt := 1; ; attempt++ {
		err := write()
		passing := errors.Is(err, kfka.ErrUnavailable) || errors.Is(err, kfka.ErrOutcomeUnknown) || errors.Is(err, kfka.ErrDuplicateID)
		if !passing || attempt == maxAttempts || retry.Database.Wait(ctx, attempt) != nil {
			return err
		}
	}
}

// query hands the rows of one statement to scan, which must start afresh if called again.
func (s *Store) query(ctx context.Context, st statement, scan func(*sql.Rows) error) error {
	if s.closed.Load() {
		return errClosed
	}
	ctx, cancel := context.WithTimeout(ctx, statementTimeout)
	defer cancel()
	err := s.read(ctx, func(q Querier) error {
		rows, err := q.QueryContext(ctx, st.sql(), st.args...)
		if err != nil {
			return err
		}
		defer rows.Close()
		if err := scan(rows); err != nil {
			return cmp.Or(rows.Err(), err)
		}
		return rows.Err()
	})
	if err == nil {
		return nil
	}
	return s.readError(ctx, err)
}

func (s *Store) readError(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		err = ctx.Err()
	}
	switch fault := s.engine.Classify(err); {
	case errors.Is(err, kfka.ErrUnavailable), errors.Is(err, kfka.ErrClosed):
	case fault == Demoted && s.via == nil:
		s.engine.Reconnect(ctx)
		fallthrough
	case fault == Passing, fault == Interrupted, fault == Demoted, ctx.Err() != nil:
		return fmt.Errorf("%w: %w", kfka.ErrUnavailable, err)
	}
	return err
}

func (s *Store) read(ctx context.Context, fn func(Querier) error) error {
	if s.via != nil {
		return fn(s.via)
	}
	return s.engine.Read(ctx, fn)
}

// within returns a store whose queries run in tx.
func (s *Store) within(tx Querier) *Store {
	view := *s
	view.via = tx
	return &view
}

// transact runs fn in a transaction of the store's own.
func (s *Store) transact(ctx context.Context, fn func(context.Context, Querier) error) error {
	ctx, cancel := context.WithTimeout(ctx, statementTimeout)
	defer cancel()
	return s.writing(ctx, func() error { return s.engine.Transact(ctx, func(tx Querier) error { return fn(ctx, tx) }) })
}

// queryRow scans the only row of a statement.
func (s *Store) queryRow(ctx context.Context, st statement, dest ...any) error {
	return s.query(ctx, st, func(rows *sql.Rows) error {
		if !rows.Next() {
			return sql.ErrNoRows
		}
		return rows.Scan(dest...)
	})
}

// queryAll returns one value for each row of a statement.
func queryAll[T any](ctx context.Context, s *Store, st statement, scan func(*sql.Rows) (T, error)) (all []T, err error) {
	err = s.query(ctx, st, func(rows *sql.Rows) error {
		all = nil
		for rows.Next() {
			value, err := scan(rows)
			if err != nil {
				return err
			}
			all = append(all, value)
		}
		return nil
	})
	return all, err
}

func scanOne[T int64 | string](rows *sql.Rows) (value T, err error) {
	err = rows.Scan(&value)
	return value, err
}
