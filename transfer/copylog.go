package transfer

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/kfka-go/eventlog/predicate"
	"github.com/kfka-go/eventlog/transfer/internal/logcopy"
)

// copyLog moves a whole log as it is, if that is all the task asks for and the
// target is empty or an earlier such copy. It reports whether it has taken on the task.
func (r *run) copyLog(ctx context.Context) (bool, error) {
	from, isLog := r.Source.(*LogSource)
	to, toLog := r.Sinks[0].(*LogSink)
	isPlain := len(r.Sinks) == 1 && r.Transform == nil && !r.DryRun && r.Rate == 0
	if !isLog || !toLog || !isPlain || !isWholeLog(from) || !to.Mapping.IsZero() {
		return false, nil
	}
	exact, err := logcopy.Plan(ctx, from.Manager, to.Manager)
	if exact == nil || err != nil {
		return false, err
	}
	r.report.Total, r.report.Sinks[0].Name = exact.Total, "log, as an exact copy"
	err = exact.Run(ctx, func(copied int) {
		r.report.Read += int64(copied)
		r.report.Sinks[0].Written = r.report.Read
		r.reportProgress()
	})
	if err != nil {
		r.report.Sinks[0].Error = err.Error()
		return true, fmt.Errorf("copy the log: %w", err)
	}
	return true, nil
}

func isWholeLog(l *LogSource) bool {
	hasOwnColumns := len(l.Properties)+len(l.Fields)+len(l.Columns) > 0
	return l.Filter.MatchesAll() && l.Filter.Start().Kind <= predicate.FromStart && !l.Follow && !hasOwnColumns
}

// refuseLoop keeps a task from following what it publishes.
func (r *run) refuseLoop(ctx context.Context) error {
	from, isLog := r.Source.(*LogSource)
	for _, s := range r.Sinks {
		to, toLog := s.(*LogSink)
		if !isLog || !toLog || !from.Follow {
			continue
		}
		origin, originErr := from.Manager.Store().State(ctx)
		target, targetErr := to.Manager.Store().State(ctx)
		if err := errors.Join(originErr, targetErr); err != nil || origin.LogID == target.LogID {
			return cmp.Or(err, errors.New("the source and a sink are the same log, or copies of one"))
		}
	}
	return nil
}
