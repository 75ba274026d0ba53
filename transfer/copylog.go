package transfer

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/kfka-go/eventlog/predicate"
)

// copyLog moves a whole log as it is, if that is all the task asks for and the
// target is empty or an earlier such copy. It reports whether that was so.
func (r *run) copyLog(ctx context.Context) (bool, error) {
	source, isLog := r.Source.(*LogSource)
	sink, toLog := r.Sinks[0].(*LogSink)
	isPlain := len(r.Sinks) == 1 && r.Transform == nil && !r.DryRun && r.Rate == 0
	if !isLog || !toLog || !isPlain || !source.isWholeLog() || !sink.Mapping.isZero() {
		return false, nil
	}
	from, fromOK := asMovable(source.Manager)
	to, toOK := asMovable(sink.Manager)
	if !fromOK || !toOK {
		return false, nil
	}
	origin, originErr := from.state(ctx)
	target, targetErr := to.Store().State(ctx)
	if err := errors.Join(originErr, targetErr); err != nil {
		return true, err
	}
	isEmpty := target.Last == 0 && target.NextDue.IsZero() && !target.Staged()
	if !isEmpty && target.LogID != origin.LogID {
		return false, nil
	}
	c := &logCopy{run: r, from: from, to: to, origin: origin, target: target}
	if err := c.checkTarget(ctx); err != nil {
		return true, err
	}
	r.report.Total, r.report.Sinks[0].Name = origin.Count(), "log, as an exact copy"
	if err := c.all(ctx); err != nil {
		r.report.Sinks[0].Error = err.Error()
		return true, fmt.Errorf("copy the log: %w", err)
	}
	return true, nil
}

func (l *LogSource) isWholeLog() bool {
	hasOwnColumns := len(l.Properties)+len(l.Fields)+len(l.Columns) > 0
	return l.Filter.MatchesAll() && l.Filter.Start().Kind <= predicate.FromStart && !l.Follow && !hasOwnColumns
}

// refuseLoop keeps a task from following what it publishes.
func (r *run) refuseLoop(ctx context.Context) error {
	source, isLog := r.Source.(*LogSource)
	for _, sink := range r.Sinks {
		if sink, toLog := sink.(*LogSink); isLog && toLog && source.Follow {
			from, fromErr := source.Manager.Store().State(ctx)
			to, toErr := sink.Manager.Store().State(ctx)
			if err := errors.Join(fromErr, toErr); err != nil || from.LogID == to.LogID {
				return cmp.Or(err, errors.New("the source and a sink are the same log, or copies of one"))
			}
		}
	}
	return nil
}
