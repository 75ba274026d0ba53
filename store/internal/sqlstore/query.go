package sqlstore

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/kfka-go/eventlog/store/contract"
)

// readPatience is how long each try of a read may hear nothing from the server. The
// first is short, because a connection can die without a sign while new ones work.
// The others are for a server or a link that is only slow.
var readPatience = [...]time.Duration{4 * time.Second, 16 * time.Second, 64 * time.Second}

// sparePatience is how long a caller's transaction is kept waiting for a connection
// that was free a moment ago.
const sparePatience = 50 * time.Millisecond

// reads are queries on one connection. They must start afresh if called again.
type reads func(ctx context.Context, on *Store) error

// reading runs queries, and gives their error the meaning that a Manager acts on.
func (s *Store) reading(ctx context.Context, queries reads) (err error) {
	switch {
	case s.closed.Load():
		return errClosed
	case s.via != nil:
		return s.readError(ctx, queries(ctx, s))
	case s.fallback != nil:
		err = s.readOnce(ctx, sparePatience, queries)
		if errors.Is(err, contract.ErrUnavailable) {
			return s.within(s.fallback).reading(ctx, queries)
		}
		return err
	}
	for try, patience := range readPatience {
		err = s.readOnce(ctx, patience, func(ctx context.Context, on *Store) error {
			on.timeouts = try
			return queries(ctx, on)
		})
		if _, timedOut := errors.AsType[silence](err); !timedOut {
			break
		}
		s.engine.Reconnect(ctx) // the idle connections have probably died with this one
	}
	return err
}

func (s *Store) readOnce(ctx context.Context, patience time.Duration, queries reads) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := startWatchdog(patience, cancel)
	defer watchdog.stop()
	if err := s.readTurns.Acquire(ctx, 1); err != nil {
		return s.readError(ctx, err)
	}
	err := s.engine.Read(ctx, func(conn Querier) error {
		on := s.within(conn)
		on.watchdog = watchdog
		return queries(ctx, on)
	})
	s.readTurns.Release(1)
	if err != nil && s.engine.Classify(err) == Demoted {
		s.engine.Reconnect(ctx)
	}
	return s.readError(ctx, err)
}

func (s *Store) readError(ctx context.Context, err error) error {
	if err == nil || errors.Is(err, contract.ErrUnavailable) || errors.Is(err, contract.ErrClosed) || errors.Is(err, contract.ErrUnstaged) {
		return err
	}
	if quiet, timedOut := errors.AsType[silence](context.Cause(ctx)); timedOut {
		return unavailable(quiet)
	}
	if ended := endOf(ctx); ended != nil {
		return unavailable(ended)
	}
	if s.engine.Classify(err).isOutage() {
		return unavailable(err)
	}
	return err
}

// within returns a store whose queries run on one connection, or in one transaction.
func (s *Store) within(q Querier) *Store { return &Store{shared: s.shared, engine: s.engine, via: q} }

// result is the rows of a query, each of which shows that the connection is alive.
type result struct {
	*sql.Rows
	watchdog *watchdog
}

func (r result) Next() bool {
	more := r.Rows.Next()
	r.watchdog.feed()
	return more
}

// query hands the rows of one statement to scan, which must start afresh if called again.
func (s *Store) query(ctx context.Context, st statement, scan func(result) error) error {
	return s.reading(ctx, func(ctx context.Context, on *Store) error {
		rows, err := Send(ctx, s.engine, on.via.QueryContext, st.sql(), st.args) //nolint:rowserrcheck // it misses the checks below
		if err != nil {
			return err
		}
		defer rows.Close()
		if err := scan(result{rows, on.watchdog}); err != nil {
			return cmp.Or(rows.Err(), err)
		}
		return rows.Err()
	})
}

// queryRow scans the only row of a statement.
func (s *Store) queryRow(ctx context.Context, st statement, dest ...any) error {
	return s.query(ctx, st, func(rows result) error {
		if !rows.Next() {
			return sql.ErrNoRows
		}
		return rows.Scan(dest...)
	})
}

// queryHead is queryRow for a statement that selects from the head table.
func (s *Store) queryHead(ctx context.Context, st statement, dest ...any) error {
	err := s.queryRow(ctx, st, dest...)
	if errors.Is(err, sql.ErrNoRows) {
		return ErrNoHead
	}
	return err
}

// queryAll returns one value for each row of a statement.
func queryAll[T any](ctx context.Context, s *Store, st statement, scan func(*sql.Rows) (T, error)) (all []T, err error) {
	err = s.query(ctx, st, func(rows result) error {
		all = nil
		for rows.Next() {
			value, err := scan(rows.Rows)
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
