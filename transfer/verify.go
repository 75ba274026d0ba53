package transfer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/kfka-go/eventlog/transfer/internal/sink"
)

// Verify writes nothing. It compares each sink, row by row, with what the source's rows would make of it, and
// fails with [ErrDifferent] unless they agree. Tables and files are compared by way of a temporary file,
// with about 8 bytes for each value. An HTTP endpoint, and a sink of your own, cannot be read back.
func (t Task) Verify(ctx context.Context) (Report, error) {
	t.DryRun, t.Rate = true, 0
	return t.perform(ctx, (*run).verify)
}

func (r *run) verify(ctx context.Context) error {
	if log, isLog := r.Source.(*LogSource); isLog && log.Follow {
		return errors.New("a log that is followed has no end at which to compare")
	}
	if err := r.openSource(ctx, ""); err != nil {
		return err
	}
	if err := r.openSinks(ctx, Start{Resumed: true, DryRun: true}); err != nil {
		return err
	}
	var comparers []sink.Comparer
	for _, s := range r.Sinks {
		c, err := sink.NewComparer(ctx, s)
		if err != nil {
			return fmt.Errorf("read %v back: %w", s, err)
		}
		comparers = append(comparers, c)
		r.opened = append(r.opened, c)
	}
	if err := r.compareRows(ctx, comparers); err != nil {
		return err
	}
	var differences []error
	for i, c := range comparers {
		found, err := c.Finish(ctx)
		if err != nil {
			return fmt.Errorf("read %v back: %w", r.Sinks[i], err)
		}
		r.report.Sinks[i].Comparison = &found
		if len(found.First) > 0 {
			first := found.First[0]
			differences = append(differences, fmt.Errorf("%w: in %v, %s %s", ErrDifferent, r.Sinks[i], first.Row, first.Problem))
		}
	}
	return cmp.Or(errors.Join(differences...), r.rejectionError())
}

func (r *run) compareRows(ctx context.Context, comparers []sink.Comparer) error {
	f := feed{run: r}
	for {
		s, err := f.next(ctx)
		if err == io.EOF { //nolint:errorlint // a wrapped io.EOF is a broken connection, not the end
			return nil
		}
		if err != nil {
			return err
		}
		for i, c := range comparers {
			if err := c.Add(ctx, s.rows); err != nil {
				return fmt.Errorf("compare with %v: %w", r.Sinks[i], err)
			}
		}
		if err := r.account(s, nil, nil); err != nil {
			return err
		}
		r.reportProgress()
	}
}
