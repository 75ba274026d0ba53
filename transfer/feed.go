package transfer

import (
	"context"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/kfka-go/eventlog/transfer/internal/data"
	"github.com/kfka-go/eventlog/transfer/internal/sink"
)

// stepsPerSecond spreads the rows of a task with a Rate evenly over each second.
const stepsPerSecond = 10

// step is rows that go to the sinks together.
type step struct {
	// size counts the rows as they came from the source. Each is in rows, for the sinks, or is unreadable, or has been dropped.
	size       int
	rows       []Row
	unreadable []rejection
	dropped    int
	position   string // to save afterwards, if not empty
}

// feed fixedSizes a source's batches into steps.
type feed struct {
	*run
	fixedSizes []int // the sizes that the first steps must have
	// joinsBatches puts several batches of small rows into one step, to save commits.
	joinsBatches bool
	// waiting has the rows that have been read, and are in no step yet.
	waiting Batch
	ended   error // of the source
}

// newFeed joins batches if the source never waits for rows, and only tables with keys would get a step again.
func newFeed(r *run) *feed {
	f := &feed{run: r, fixedSizes: slices.Clone(r.saved.BatchSizes)}
	switch r.Source.(type) {
	case *TableSource, *FileSource:
		f.joinsBatches = r.Rate == 0
	}
	for _, s := range r.Sinks {
		f.joinsBatches = f.joinsBatches && sink.IsKeyedTable(s)
	}
	return f
}

// next returns io.EOF after the last step.
func (f *feed) next(ctx context.Context) (step, error) {
	size, isExact := math.MaxInt, len(f.fixedSizes) > 0
	switch {
	case isExact:
		size, f.fixedSizes = f.fixedSizes[0], f.fixedSizes[1:]
	case f.Rate > 0:
		size = int(max(1, min(f.Rate/stepsPerSecond, data.BatchRows)))
	}
	var taken Batch
	bytes := 0
	wantsMore := func() bool {
		if isExact {
			return len(taken.Rows) < size
		}
		return f.joinsBatches && bytes < data.BatchBytes/2
	}
	if err := f.fill(ctx); err != nil {
		return step{}, err
	}
	for {
		n := min(len(f.waiting.Rows), size-len(taken.Rows))
		for _, row := range f.waiting.Rows[:n] {
			bytes += row.Size()
		}
		taken.Rows = append(taken.Rows, f.waiting.Rows[:n]...)
		taken.Position = ""
		f.waiting.Rows = f.waiting.Rows[n:]
		if len(f.waiting.Rows) == 0 {
			taken.Position = f.waiting.Position
		}
		hasMore := wantsMore() && f.fill(ctx) == nil // the next step meets the error again
		if !hasMore {
			return f.classify(taken), nil
		}
	}
}

// fill reads a batch unless rows are waiting.
func (f *feed) fill(ctx context.Context) error {
	if len(f.waiting.Rows) > 0 || f.ended != nil {
		return f.ended
	}
	f.waiting, f.ended = f.Source.Next(ctx)
	if f.ended != nil && f.ended != io.EOF { //nolint:errorlint // a wrapped io.EOF is a broken connection, not the end
		f.ended = fmt.Errorf("read %s: %w", f.schema.Origin, f.ended)
	}
	return f.ended
}

// classify ends the step at the first bad row, unless the task goes on there.
func (f *feed) classify(taken Batch) step {
	s := step{size: len(taken.Rows), rows: taken.Rows[:0], position: taken.Position}
	for _, row := range taken.Rows {
		keep, err := true, row.Err
		if err == nil && f.Transform != nil {
			keep, err = f.Transform(f.schema, row)
		}
		switch {
		case err != nil:
			s.unreadable = append(s.unreadable, rejection{Row: row, Cause: err})
		case keep:
			s.rows = append(s.rows, row)
		default:
			s.dropped++
		}
		if err != nil && f.atBadRow() == sink.Stop {
			break
		}
	}
	return s
}
