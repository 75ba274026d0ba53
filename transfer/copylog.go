package transfer

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/kfka-go/eventlog/internal/base/hidden"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/predicate"
	"github.com/kfka-go/eventlog/store/contract"
)

// movable is a log that can be moved whole.
type movable struct {
	*kfka.Manager
	contract.Copier
	contract.Ledger
}

func asMovable(m *kfka.Manager) (movable, bool) {
	abilities := m.Store().Abilities()
	return movable{m, abilities.Copier, abilities.Ledger}, abilities.Copier != nil && abilities.Ledger != nil
}

func (m movable) state(ctx context.Context) (contract.State, error) {
	return hidden.In(m.Manager).State(ctx)
}

// copyLog moves a whole log as it is, if that is all the task asks for and the
// target is empty or an earlier such copy. It reports whether that was so.
func (r *run) copyLog(ctx context.Context) (bool, error) {
	source, isLog := r.Source.(*LogSource)
	sink, toLog := r.Sinks[0].(*LogSink)
	if !isLog || !toLog || len(r.Sinks) > 1 || r.Transform != nil || r.DryRun || r.Rate > 0 || !sink.Mapping.isZero() || source.Follow ||
		!source.Filter.MatchesAll() || source.Filter.Start().Kind > predicate.FromStart || len(source.Properties)+len(source.Fields)+len(source.Columns) > 0 {
		return false, nil
	}
	from, fromOK := asMovable(source.Manager)
	to, toOK := asMovable(sink.Manager)
	if !fromOK || !toOK {
		return false, nil
	}
	origin, originErr := from.state(ctx)
	target, targetErr := to.state(ctx)
	if err := errors.Join(originErr, targetErr); err != nil {
		return true, err
	}
	if target.Last > 0 && target.LogID != origin.LogID {
		return false, nil
	}
	had, hadErr := from.IDAt(ctx, min(target.Last, origin.Settled.Seq))
	has, hasErr := to.IDAt(ctx, target.Last)
	if err := errors.Join(hadErr, hasErr); err != nil {
		return true, err
	}
	// Where the source has no such message, it must have evicted it. Otherwise that number is a hole there.
	_, evicted := origin.Horizon.Bounds(predicate.All())
	if target.Last > origin.Settled.Seq || has != "" && had != has && (had != "" || target.Last > evicted) {
		return true, errors.New("the target began as a copy of this log, but has been published to since")
	}
	r.report.Total, r.report.Sinks[0].Name = origin.Count(), "log, as an exact copy"
	target.LogID = origin.LogID
	if err := to.Adopt(ctx, target); err != nil {
		return true, err
	}
	if err := r.moveLog(ctx, from, to, target.Last); err != nil {
		r.report.Sinks[0].Error = err.Error()
		return true, fmt.Errorf("copy the log: %w", err)
	}
	return true, nil
}

func (r *run) moveLog(ctx context.Context, from, to movable, after int64) error {
	groups, err := from.Groups(ctx, "") // before the state, so that none is past its end
	if err != nil {
		return err
	}
	copied, err := r.moveUntilStable(ctx, from, to, after)
	if err != nil {
		return err
	}
	if err := to.Adopt(ctx, copied); err != nil {
		return err
	}
	for _, g := range groups {
		for i := range g.Partitions {
			g.Partitions[i].Owner = ""
		}
		replace := func(stored *contract.Group) error {
			*stored = g
			return nil
		}
		if err := to.Rewrite(ctx, g.Name, replace); err != nil {
			return err
		}
	}
	return nil
}

// moveUntilStable goes on while eviction takes rows during the copy, and returns the state that it has copied.
func (r *run) moveUntilStable(ctx context.Context, from, to movable, after int64) (contract.State, error) {
	st, err := from.state(ctx)
	for err == nil {
		copied := st
		if err := r.moveRows(ctx, from, to, after, copied.Settled.Seq); err != nil {
			return st, err
		}
		after = copied.Settled.Seq
		st, err = from.state(ctx)
		if err == nil && st.Horizon.Version == copied.Horizon.Version {
			return copied, nil
		}
	}
	return st, err
}

func (r *run) moveRows(ctx context.Context, from, to movable, after, through int64) error {
	for {
		rows, err := from.Export(ctx, after, through)
		if err != nil || len(rows) == 0 {
			return err
		}
		if err := to.Import(ctx, rows); err != nil {
			return err
		}
		after = rows[len(rows)-1].Seq
		r.report.Read += int64(len(rows))
		r.report.Sinks[0].Written = r.report.Read
		r.tell()
	}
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
