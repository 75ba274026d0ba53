package transfer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kfka-go/eventlog/internal/base/retry"
	"github.com/kfka-go/eventlog/transfer/internal/sink"
)

// stepsInFlight lets a step be sent while the step before it commits. Meanwhile a third is being prepared, and a fourth read.
const stepsInFlight = 2

// pump moves the rows. The batches that came before an error of the source are still stored.
func (r *run) pump(ctx context.Context) error {
	steps, ctx := errgroup.WithContext(ctx)
	steps.SetLimit(stepsInFlight)
	f := newFeed(r)
	var due time.Time
	turn := make(chan struct{})
	close(turn)
	for {
		s, err := f.next(ctx)
		if err == nil && r.Rate > 0 {
			err = retry.Sleep(ctx, time.Until(due))
			due = time.Now().Add(time.Duration(float64(len(s.rows)) / r.Rate * float64(time.Second)))
		}
		if err == io.EOF { //nolint:errorlint // a wrapped io.EOF is a broken connection, not the end
			return steps.Wait()
		}
		err = cmp.Or(err, ctx.Err())
		if err != nil {
			return cmp.Or(steps.Wait(), err)
		}
		jobs := r.prepare(s)
		own, next := turn, make(chan struct{})
		steps.Go(func() error {
			err := r.store(ctx, s, jobs, own)
			if err == nil {
				close(next)
			}
			return err
		})
		turn = next
		if len(s.unreadable) > 0 && r.atBadRow() == sink.Stop {
			return steps.Wait()
		}
	}
}

// prepare returns a job for each sink, or none if there are no rows.
func (r *run) prepare(s step) (jobs []sink.Job) {
	for _, to := range r.Sinks {
		if len(s.rows) > 0 {
			jobs = append(jobs, sink.Prepare(to, s.rows, r.atBadRow()))
		}
	}
	return jobs
}

// store touches the report and the checkpoint only in its turn.
func (r *run) store(ctx context.Context, s step, jobs []sink.Job, turn sink.Turn) error {
	if r.keepsBatchSizes() {
		if err := r.noteBatchSize(ctx, s, turn); err != nil {
			return err
		}
	}
	outcomes, errs := make([]sink.Outcome, len(jobs)), make([]error, len(jobs))
	var running sync.WaitGroup
	for i, job := range jobs {
		running.Go(func() { outcomes[i], errs[i] = job(ctx, turn) })
	}
	running.Wait()
	if err := turn.Await(ctx); err != nil && !turn.HasCome() { // what has been stored is counted also after ctx has ended
		return err
	}
	err := r.account(s, outcomes, errs)
	r.reportProgress()
	if err != nil || s.position == "" {
		return err
	}
	r.saved.Position = []byte(s.position)
	r.saved.BatchSizes = r.saved.BatchSizes[min(r.sent, len(r.saved.BatchSizes)):]
	r.saved.Rejected += r.unsavedRejections
	r.sent, r.unsavedRejections = 0, 0
	return r.save()
}

// noteBatchSize saves the size of a step before it is sent, unless an earlier run has.
func (r *run) noteBatchSize(ctx context.Context, s step, turn sink.Turn) error {
	if err := turn.Await(ctx); err != nil || s.size == 0 {
		return err
	}
	r.sent++
	if r.sent <= len(r.saved.BatchSizes) {
		return nil
	}
	r.saved.BatchSizes = append(r.saved.BatchSizes, s.size)
	return r.save()
}

func (r *run) account(s step, outcomes []sink.Outcome, errs []error) error {
	r.report.Read += int64(len(s.rows) + len(s.unreadable) + s.dropped)
	r.report.Dropped += int64(s.dropped)
	var bad []rejection
	for i, outcome := range outcomes {
		report := &r.report.Sinks[i]
		report.Written += int64(outcome.Written)
		for _, rejected := range outcome.Rejected {
			bad = append(bad, rejection{rejected, r.Sinks[i]})
		}
		if errs[i] != nil {
			report.Error = errs[i].Error()
			errs[i] = fmt.Errorf("write to %v: %w", r.Sinks[i], errs[i])
		} else if len(outcome.Rejected) > 0 && r.atBadRow() == sink.Stop {
			report.Error = outcome.Rejected[0].Cause.Error()
		}
	}
	bad = append(bad, s.unreadable...)
	slices.SortStableFunc(bad, func(a, b rejection) int { return cmp.Compare(a.Row.Number, b.Row.Number) })
	r.unsavedRejections += int64(len(bad))
	return errors.Join(append(errs, r.reject(bad))...)
}
