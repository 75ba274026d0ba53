package transfer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kfka-go/eventlog/internal/base/retry"
)

// write stores rows that have been prepared for one sink.
type write func(context.Context) error

// preparer is a [Sink] whose Write has a part that needs no database. That part
// runs while the batch before is stored, so that the sink's server need not wait for it.
type preparer interface {
	prepare(rows []Row) (write, error)
}

// prepareAndWrite is Write for a preparer.
func prepareAndWrite(ctx context.Context, p preparer, rows []Row) error {
	store, err := p.prepare(rows)
	if err != nil {
		return err
	}
	return store(ctx)
}

// step is rows that are ready for the sinks.
type step struct {
	rows, dropped int
	writes        []write // one for each sink, unless there are no rows
	position      string  // to save afterwards, if not empty
}

// pump reads and prepares ahead while the sinks write. What was read before an error is still written.
func (r *run) pump(ctx context.Context) error {
	reading, stop := context.WithCancel(ctx)
	steps := make(chan step)
	var reader errgroup.Group
	reader.Go(func() error {
		defer close(steps)
		return r.read(reading, steps)
	})
	defer func() { stop(); _ = reader.Wait() }() // a sink's error comes first
	var due time.Time
	for s := range steps {
		if r.Rate > 0 {
			if err := retry.Sleep(ctx, time.Until(due)); err != nil {
				return err
			}
			due = time.Now().Add(time.Duration(float64(s.rows) / r.Rate * float64(time.Second)))
		}
		if err := r.store(ctx, s); err != nil {
			return err
		}
	}
	return reader.Wait()
}

func (r *run) read(ctx context.Context, steps chan<- step) error {
	for {
		batch, err := r.Source.Next(ctx)
		if err == io.EOF { //nolint:errorlint // a wrapped one is a broken connection, not the end
			return nil
		}
		if err != nil {
			return fmt.Errorf("read %s: %w", r.schema.Origin, err)
		}
		rows, err := r.transform(batch.Rows)
		if err != nil {
			return err
		}
		size := len(rows)
		if r.Rate > 0 {
			size = int(max(1, min(r.Rate/10, batchRows)))
		}
		for dropped, last := len(batch.Rows)-len(rows), false; !last; dropped = 0 {
			s := r.prepare(rows[:min(size, len(rows))])
			if rows, s.dropped = rows[s.rows:], dropped; len(rows) == 0 {
				s.position, last = batch.Position, true
			}
			select {
			case steps <- s:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	}
}

func (r *run) transform(rows []Row) ([]Row, error) {
	if r.Transform == nil {
		return rows, nil
	}
	kept := rows[:0]
	for _, row := range rows {
		keep, err := r.Transform(r.schema, row)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", r.schema.describe(row), err)
		}
		if keep {
			kept = append(kept, row)
		}
	}
	return kept, nil
}

// prepare leaves a sink's objection to its write, so that the other sinks still get the rows.
func (r *run) prepare(rows []Row) step {
	s := step{rows: len(rows)}
	if len(rows) == 0 {
		return s
	}
	for _, sink := range r.Sinks {
		store := func(ctx context.Context) error { return sink.Write(ctx, slices.Clip(rows)) }
		switch sink.(type) {
		case *TableSink, *LogSink: // by name, since a user's sink that embeds one has a Write of its own
			var err error
			if store, err = sink.(preparer).prepare(rows); err != nil {
				store = func(context.Context) error { return err }
			}
		}
		s.writes = append(s.writes, store)
	}
	return s
}

func (r *run) store(ctx context.Context, s step) error {
	r.report.Read, r.report.Dropped = r.report.Read+int64(s.rows+s.dropped), r.report.Dropped+int64(s.dropped)
	failures := make([]error, len(s.writes))
	var wg sync.WaitGroup
	for i, store := range s.writes {
		wg.Go(func() {
			if err := store(ctx); err != nil {
				failures[i], r.report.Sinks[i].Error = fmt.Errorf("write to %v: %w", r.Sinks[i], err), err.Error()
			} else {
				r.report.Sinks[i].Written += int64(s.rows)
			}
		})
	}
	wg.Wait()
	r.tell()
	if err := errors.Join(failures...); err != nil || s.position == "" {
		return err
	}
	return r.save(s.position)
}
