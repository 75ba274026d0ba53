package sqlstore

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/kfka-go/eventlog/internal/retry"
	"github.com/kfka-go/eventlog/kfka"
)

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

func repeat(ctx context.Context, write func() error) (err error) {
	for try := range retry.Database.Tries(ctx) {
		err = write()
		passing := errors.Is(err, kfka.ErrUnavailable) || errors.Is(err, kfka.ErrOutcomeUnknown) || errors.Is(err, kfka.ErrDuplicateID)
		if !passing || try == maxTries {
			break
		}
	}
	return err
}

// query hands the rows of one statement to scan, which must start afresh if called again.
func (s *Store) query(ctx context.Context, st statement, scan func(*sql.Rows) error) error {
	return s.reading(ctx, func(ctx context.Context, q Querier) error {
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
}

// reading runs queries, and gives their error the meaning that a Manager acts on.
func (s *Store) reading(ctx context.Context, queries func(context.Context, Querier) error) (err error) {
	if s.closed.Load() {
		return errClosed
	}
	ctx, cancel := context.WithTimeout(ctx, statementTimeout)
	defer cancel()
	if s.via != nil {
		err = queries(ctx, s.via)
	} else {
		err = s.engine.Read(ctx, func(q Querier) error { return queries(ctx, q) })
	}
	if err == nil {
		return nil
	}
	return s.readError(ctx, err)
}

func (s *Store) readError(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		err = ctx.Err()
	}
	fault := s.engine.Classify(err)
	if fault == Demoted && s.via == nil {
		s.engine.Reconnect(ctx)
	}
	switch {
	case errors.Is(err, kfka.ErrUnavailable), errors.Is(err, kfka.ErrClosed):
	case fault == Passing, fault == Interrupted, fault == Demoted, ctx.Err() != nil:
		return fmt.Errorf("%w: %w", kfka.ErrUnavailable, err)
	}
	return err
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
