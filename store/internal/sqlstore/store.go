package sqlstore

import (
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
	closed  atomic.Bool
}

var _ kfka.MessageStore = (*Store)(nil)

// Open migrates the log and returns its store. If it fails, it closes the engine.
func Open(ctx context.Context, engine Engine, cfg Config) (*Store, error) {
	s := &Store{engine: engine, cfg: cfg}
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
	switch s.engine.Classify(err) {
	case Duplicate:
		return fmt.Errorf("%w: %w", kfka.ErrDuplicateID, err)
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
			result, err := q.ExecContext(ctx, st.text, st.args...)
			if err == nil {
				n, err = result.RowsAffected()
			}
			return err
		})
	})
	return n, err
}

// execRepeatable is exec for a statement that does no harm twice. It rides out
// the deadlocks and lost connections that are normal between processes.
func (s *Store) execRepeatable(ctx context.Context, st statement) (int64, error) {
	for attempt := 1; ; attempt++ {
		n, err := s.exec(ctx, st)
		passing := errors.Is(err, kfka.ErrUnavailable) || errors.Is(err, kfka.ErrOutcomeUnknown)
		if !passing || attempt == maxAttempts || retry.Database.Wait(ctx, attempt) != nil {
			return n, err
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
	err := s.engine.Read(ctx, func(q Querier) error {
		rows, err := q.QueryContext(ctx, st.text, st.args...)
		if err != nil {
			return err
		}
		defer rows.Close()
		if err := scan(rows); err != nil {
			return errors.Join(err, rows.Err())
		}
		return rows.Err()
	})
	if err == nil {
		return nil
	}
	if ctx.Err() != nil {
		err = ctx.Err()
	}
	if fault := s.engine.Classify(err); fault == Passing || fault == Interrupted {
		return fmt.Errorf("%w: %w", kfka.ErrUnavailable, err)
	}
	return err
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
