package transfer

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/predicate"
	"github.com/kfka-go/eventlog/store/ledger"
)

// movable is a store whose log can be moved whole.
type movable interface {
	kfka.MessageStore
	kfka.Mover
	ledger.Store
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
	from, fromOK := source.Manager.Store().(movable)
	to, toOK := sink.Manager.Store().(movable)
	if !fromOK || !toOK {
		return false, nil
	}
	stats, statsErr := source.Manager.Stats(ctx) // sequences what is staged
	origin, originErr := from.State(ctx)
	target, targetErr := to.State(ctx)
	if err := errors.Join(statsErr, originErr, targetErr); err != nil {
		return true, err
	}
	if target.Head > 0 && target.LogID != origin.LogID {
		return false, nil
	}
	had, hadErr := source.Manager.IDAt(ctx, min(target.Head, origin.Head))
	has, hasErr := sink.Manager.IDAt(ctx, target.Head)
	if err := errors.Join(hadErr, hasErr); err != nil {
		return true, err
	}
	if target.Head > origin.Head || had != has && had != "" && has != "" {
		return true, errors.New("the target began as a copy of this log, but has been published to since")
	}
	r.report.Total, r.report.Sinks[0].Name = stats.Count, "log, as an exact copy"
	target.LogID = origin.LogID
	if err := to.Adopt(ctx, target); err != nil {
		return true, err
	}
	return true, r.moveLog(ctx, from, to, target.Head)
}

func (r *run) moveLog(ctx context.Context, from, to movable, after int64) error {
	groups, err := from.Groups(ctx, "") // before the head, so that none is past it
	if err != nil {
		return err
	}
	st, err := from.State(ctx)
	for version := int64(-1); err == nil && version != st.Horizon.Version; { // again if eviction has taken rows meanwhile
		copied := st
		for version = st.Horizon.Version; err == nil && after < copied.Head; {
			var rows []kfka.StoredRecord
			if rows, err = from.Export(ctx, after, copied.Head); len(rows) == 0 {
				break
			}
			if err = to.Import(ctx, rows); err == nil {
				after = rows[len(rows)-1].Seq
				r.report.Read += int64(len(rows))
				r.report.Sinks[0].Written = r.report.Read
				r.tell()
			}
		}
		if err == nil {
			if st, err = from.State(ctx); err == nil && version == st.Horizon.Version {
				err = to.Adopt(ctx, copied)
			}
		}
	}
	for _, g := range groups {
		for i := range g.Partitions {
			g.Partitions[i].Owner = ""
		}
		if err == nil {
			err = to.Rewrite(ctx, g.Name, func(stored *ledger.Group) error { *stored = g; return nil })
		}
	}
	if err != nil {
		r.report.Sinks[0].Error = err.Error()
		return fmt.Errorf("copy the log: %w", err)
	}
	return nil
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
