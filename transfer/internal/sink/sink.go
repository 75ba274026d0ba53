// Package sink has the sinks of a transfer: tables, logs, files and HTTP endpoints.
//
// Each splits its work on a batch in two. Preparing needs no database, and runs while earlier
// batches are stored. It gives a [Job], which stores the good rows and names the bad ones.
package sink

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/kfka-go/eventlog/internal/base/batch"
	"github.com/kfka-go/eventlog/transfer/internal/data"
)

// Rejection is a row that could not be stored.
type Rejection struct {
	Row   data.Row
	Cause error
}

// Outcome is what has become of a batch.
type Outcome struct {
	Written  int
	Rejected []Rejection
}

// Job stores a batch. It commits nothing before the [Turn] has come.
type Job func(ctx context.Context, turn Turn) (Outcome, error)

// Turn is closed once all earlier batches are stored.
type Turn <-chan struct{}

// Await fails if ctx ends first.
func (t Turn) Await(ctx context.Context) error {
	select {
	case <-t:
		return ctx.Err()
	case <-ctx.Done():
		return ctx.Err()
	}
}

// HasCome does not wait.
func (t Turn) HasCome() bool {
	select {
	case <-t:
		return true
	default:
		return false
	}
}

// AtBadRow says whether a sink stops or goes on at a bad row.
type AtBadRow bool

// The choices.
const (
	Stop AtBadRow = false
	GoOn AtBadRow = true
)

// builtIn is what this package's sinks have besides the methods of a [data.Sink].
type builtIn interface {
	data.Sink
	prepare(rows []data.Row, policy AtBadRow) Job
	// comparer follows an Open for a dry run.
	comparer(ctx context.Context) (Comparer, error)
	// passesOverRepeats reports whether a row that comes again changes nothing.
	passesOverRepeats(ctx context.Context) (bool, error)
}

// asBuiltIn goes by the type's name, since a user's sink that embeds a built-in sink has a Write of its own.
func asBuiltIn(s data.Sink) (builtIn, bool) {
	switch s := s.(type) {
	case *Table:
		return s, true
	case *Log:
		return s, true
	case *File:
		return s, true
	case *HTTP:
		return s, true
	}
	return nil, false
}

// Prepare returns the job for rows, of which there is at least one, on any sink.
func Prepare(s data.Sink, rows []data.Row, policy AtBadRow) Job {
	if own, ok := asBuiltIn(s); ok {
		return own.prepare(rows, policy)
	}
	return func(ctx context.Context, turn Turn) (Outcome, error) {
		if err := turn.Await(ctx); err != nil {
			return Outcome{}, err
		}
		if err := s.Write(ctx, slices.Clip(rows)); err != nil {
			return Outcome{}, err
		}
		return Outcome{Written: len(rows)}, nil
	}
}

// PassesOverRepeats reports whether an open sink may be given rows that it has had.
func PassesOverRepeats(ctx context.Context, s data.Sink) (bool, error) {
	if own, ok := asBuiltIn(s); ok {
		return own.passesOverRepeats(ctx)
	}
	return false, nil
}

// write is Write for a sink of this package.
func write(ctx context.Context, s builtIn, schema data.Schema, rows []data.Row) error {
	if len(rows) == 0 {
		return nil
	}
	now := make(chan struct{})
	close(now)
	outcome, err := s.prepare(rows, Stop)(ctx, now)
	if err == nil && len(outcome.Rejected) > 0 {
		first := outcome.Rejected[0]
		err = fmt.Errorf("%s: %w", data.Describe(schema, first.Row), first.Cause)
	}
	return err
}

// item is a row in the form that a sink stores.
type item[T any] struct {
	row  *data.Row
	form T
}

func formsOf[T any](items []item[T]) []T {
	forms := make([]T, len(items))
	for i := range items {
		forms[i] = items[i].form
	}
	return forms
}

// converted is a batch in a sink's form.
type converted[T any] struct {
	items    []item[T]
	rejected []Rejection
	policy   AtBadRow
}

func convert[T any](rows []data.Row, policy AtBadRow, toForm func(data.Row) (T, error)) converted[T] {
	c := converted[T]{items: make([]item[T], 0, len(rows)), policy: policy}
	for i := range rows {
		form, err := toForm(rows[i])
		if err == nil {
			c.items = append(c.items, item[T]{&rows[i], form})
			continue
		}
		c.rejected = append(c.rejected, Rejection{rows[i], err})
		if policy == Stop {
			break
		}
	}
	return c
}

var errStopped = errors.New("a bad row has been met")

// storeInTurn waits for the turn, and calls try with all items, and with ever smaller parts of what fails for a row's fault.
func (c converted[T]) storeInTurn(
	ctx context.Context, turn Turn, try func([]item[T]) error, isRowFault func(error) bool,
) (out Outcome, err error) {
	if err := turn.Await(ctx); err != nil || len(c.items) == 0 {
		return Outcome{Rejected: c.rejected}, err
	}
	err = batch.Bisect(c.items, func(part []item[T]) (refused []item[T], err error) {
		err = try(part)
		switch {
		case err == nil:
			out.Written += len(part)
			return nil, nil
		case !isRowFault(err):
			return nil, err
		case len(part) > 1:
			return part, nil
		}
		out.Rejected = append(out.Rejected, Rejection{*part[0].row, err})
		if c.policy == Stop {
			return nil, errStopped
		}
		return nil, nil
	})
	if errors.Is(err, errStopped) { // at a row before any that could not be converted
		return out, nil
	}
	out.Rejected = append(out.Rejected, c.rejected...)
	return out, err
}

func noRowFault(error) bool { return false }

// jsonLines converts rows for a sink of JSON objects.
func jsonLines(schema data.Schema, rows []data.Row, policy AtBadRow) converted[[]byte] {
	var buffer []byte
	return convert(rows, policy, func(row data.Row) (line []byte, err error) {
		buffer, err = data.AppendJSON(buffer[:0], schema.Columns, row, data.AbsentStaysOut)
		return bytes.Clone(buffer), err
	})
}
