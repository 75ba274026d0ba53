package transfer

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/kfka-go/eventlog/internal/base/connstr"
)

// Task is one source and its sinks. It holds a few batches of up to 4 MiB at a time.
type Task struct {
	Source Source
	Sinks  []Sink
	// Transform, if set, may change a row's values, or return false to drop it.
	// It runs ahead of the sinks, on another goroutine.
	Transform func(schema Schema, row Row) (keep bool, err error)
	// Rate limits the rows a second; 0 is no limit.
	Rate float64
	// Progress, if set, is called after each batch.
	Progress func(Report)
	// Checkpoint is a file that keeps the position, so that the task can be run again after any end.
	Checkpoint string
	// DryRun reads and checks everything, and changes nothing.
	DryRun bool

	settings string // what a checkpoint must also agree on
}

// Report counts the rows of one run.
type Report struct {
	Read    int64 `json:"read"`
	Dropped int64 `json:"dropped"`
	// Total is the source's estimate, or 0.
	Total int64        `json:"total"`
	Sinks []SinkReport `json:"sinks"`
}

// SinkReport counts the rows that a sink has taken, or had already.
type SinkReport struct {
	Name    string `json:"name"`
	Written int64  `json:"written"`
	Error   string `json:"error,omitempty"`
}

// Run transfers until the source ends. If a sink fails, the others finish that
// batch and the task stops with the error.
func (t Task) Run(ctx context.Context) (Report, error) {
	r := run{Task: t}
	for _, sink := range t.Sinks {
		r.report.Sinks = append(r.report.Sinks, SinkReport{Name: sink.String()})
	}
	if err := r.all(ctx); err != nil {
		return r.report, fmt.Errorf("transfer: %w", err)
	}
	return r.report, nil
}

type run struct {
	Task
	schema Schema
	saved  checkpoint
	report Report
}

func (r *run) all(ctx context.Context) (err error) {
	if r.Source == nil || len(r.Sinks) == 0 || r.Rate < 0 {
		return errors.New("a task needs a source and a sink, and its rate may not be below 0")
	}
	if err := connstr.CheckPath(r.Checkpoint); err != nil {
		return fmt.Errorf("the checkpoint: %w", err)
	}
	if copied, err := r.copyLog(ctx); copied {
		return err
	}
	if err := r.refuseLoop(ctx); err != nil {
		return err
	}
	resumed, err := r.saved.load(r.Checkpoint)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, r.Source.Close()) }()
	if r.schema, err = r.Source.Open(ctx, string(r.saved.Position)); err != nil {
		return fmt.Errorf("open the source: %w", err)
	}
	task := fmt.Sprint(r.schema.Origin, " to ", r.Sinks, r.settings)
	if resumed && r.saved.Task != task {
		return fmt.Errorf("the checkpoint %s is of another task (%s); remove it to start afresh", r.Checkpoint, r.saved.Task)
	}
	if _, isTable := r.Source.(*TableSource); isTable && r.Checkpoint != "" && len(r.schema.Key) == 0 {
		return errors.New("a checkpoint needs a key: the table has no primary key, and none is given")
	}
	r.saved.Task, r.report.Total = task, r.schema.Rows
	for _, sink := range r.Sinks {
		defer func() { err = errors.Join(err, sink.Close()) }()
		if err := sink.Open(ctx, r.schema, Start{Resumed: resumed, DryRun: r.DryRun}); err != nil {
			return fmt.Errorf("open %v: %w", sink, err)
		}
	}
	if err := r.save(string(r.saved.Position)); err != nil {
		return err
	}
	return r.pump(ctx)
}

func (r *run) tell() {
	if report := r.report; r.Progress != nil {
		report.Sinks = slices.Clone(report.Sinks)
		r.Progress(report)
	}
}
