package transfer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"

	"github.com/kfka-go/eventlog/internal/app/dburl"
	"github.com/kfka-go/eventlog/internal/base/connstr"
	"github.com/kfka-go/eventlog/transfer/internal/sink"
	"github.com/kfka-go/eventlog/transfer/internal/source"
)

// Errors to test for with [errors.Is].
var (
	// ErrRejected means that a task has come to its end, and has left bad rows out.
	ErrRejected = errors.New("rows were rejected")
	// ErrDifferent means that [Task.Verify] has come to its end, and has found differences.
	ErrDifferent = errors.New("the sink differs from the source")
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
	// Progress, if set, is called after each batch, by one goroutine at a time.
	Progress func(Report)
	// Checkpoint is a file that keeps the position, so that the task can be run again after any end.
	Checkpoint string
	// Rejects is a file to which bad rows are added, as JSON Lines, so that the task can go on.
	// Without it the task stops at the first bad row, after storing the rows before it.
	Rejects string
	// DryRun reads and checks everything, and changes nothing.
	DryRun bool

	settings string // what a checkpoint must also agree on
	// recorded has the rows that earlier runs have added to Rejects, which are not added again. If it is nil, the file is asked.
	recorded map[digest]bool
}

// Report counts the rows of one run.
type Report struct {
	Read    int64 `json:"read"`
	Dropped int64 `json:"dropped"`
	// Total is the source's estimate, or 0.
	Total int64        `json:"total"`
	Sinks []SinkReport `json:"sinks"`
	// Rejected counts the bad rows, once for each sink that has refused one.
	Rejected   int64      `json:"rejected"`
	PassedOver PassedOver `json:"passed_over,omitzero"`
}

// SinkReport counts the rows that a sink has taken, or had already.
type SinkReport struct {
	Name    string `json:"name"`
	Written int64  `json:"written"`
	Error   string `json:"error,omitempty"`
	// Comparison is set by [Task.Verify].
	Comparison *Comparison `json:"comparison,omitempty"`
}

// Run transfers until the source ends. If a sink fails, the others finish that
// batch and the task stops with the error.
func (t Task) Run(ctx context.Context) (Report, error) { return t.perform(ctx, (*run).transfer) }

func (t Task) perform(ctx context.Context, work func(*run, context.Context) error) (Report, error) {
	r := &run{Task: t}
	for _, s := range t.Sinks {
		r.report.Sinks = append(r.report.Sinks, SinkReport{Name: s.String()})
	}
	err := t.check()
	if err == nil {
		err = work(r, ctx)
	}
	for _, closer := range slices.Backward(r.opened) {
		err = errors.Join(err, closer.Close())
	}
	if file, isFile := t.Source.(*FileSource); isFile {
		r.report.PassedOver = source.LinesPassedOver(file)
	}
	if err != nil {
		return r.report, fmt.Errorf("transfer: %w", err)
	}
	return r.report, nil
}

func (t Task) check() error {
	if t.Source == nil || len(t.Sinks) == 0 || t.Rate < 0 {
		return errors.New("a task needs a source and a sink, and its rate may not be below 0")
	}
	if err := connstr.CheckPath(t.Checkpoint); err != nil {
		return fmt.Errorf("the checkpoint: %w", err)
	}
	if err := connstr.CheckPath(t.Rejects); err != nil {
		return fmt.Errorf("the file for rejects: %w", err)
	}
	return t.checkFiles()
}

// checkFiles keeps a file from being written in two ways, or read and written.
func (t Task) checkFiles() error {
	paths := []string{t.Checkpoint, t.Rejects}
	if file, isFile := t.Source.(*FileSource); isFile {
		paths = append(paths, file.Path)
	}
	for _, s := range t.Sinks {
		if file, isFile := s.(*FileSink); isFile {
			paths = append(paths, file.Path)
		}
	}
	seen := map[string]bool{}
	for _, path := range paths {
		whole, _ := filepath.Abs(path) // opening it will fail likewise
		if path != "" && seen[whole] {
			return errors.New("the task names one file twice; its source, sinks, checkpoint and rejects must all differ")
		}
		seen[whole] = true
	}
	return nil
}

type run struct {
	Task
	schema  Schema
	saved   checkpoint
	rejects rejects
	report  Report
	opened  []io.Closer
	// These count the steps and the bad rows since the saved position.
	sent              int
	unsavedRejections int64
}

func (r *run) transfer(ctx context.Context) error {
	if isCopied, err := r.copyLog(ctx); isCopied || err != nil {
		return err
	}
	if err := r.refuseLoop(ctx); err != nil {
		return err
	}
	isResumed, err := r.saved.load(r.Checkpoint)
	if err != nil {
		return err
	}
	if err := r.openSource(ctx, string(r.saved.Position)); err != nil {
		return err
	}
	if err := r.claimCheckpoint(isResumed); err != nil {
		return err
	}
	if err := r.begin(ctx, Start{Resumed: isResumed, DryRun: r.DryRun}); err != nil {
		for _, s := range r.Sinks {
			err = errors.Join(err, sink.Undo(context.WithoutCancel(ctx), s))
		}
		return err
	}
	if err := r.pump(ctx); err != nil {
		return err
	}
	r.saved.Finished = true
	return cmp.Or(r.save(), r.rejectionError())
}

func (r *run) openSource(ctx context.Context, position string) (err error) {
	if from, isTable := r.Source.(*TableSource); isTable && !r.DryRun && r.writesTo(from.DB) {
		source.ExpectWrites(from)
	}
	r.opened = append(r.opened, r.Source)
	r.schema, err = r.Source.Open(ctx, position)
	if err != nil {
		return fmt.Errorf("open the source: %w", err)
	}
	r.report.Total = r.schema.Rows
	return nil
}

func (r *run) writesTo(db string) bool {
	return slices.ContainsFunc(r.Sinks, func(s Sink) bool {
		to, isTable := s.(*TableSink)
		return isTable && dburl.Place(to.DB) == dburl.Place(db)
	})
}

func (r *run) openSinks(ctx context.Context, start Start) error {
	for _, s := range r.Sinks {
		r.opened = append(r.opened, s)
		if err := s.Open(ctx, r.schema, start); err != nil {
			return fmt.Errorf("open %v: %w", s, err)
		}
	}
	return nil
}

// begin does all that can fail before the first row.
func (r *run) begin(ctx context.Context, start Start) error {
	if err := r.openSinks(ctx, start); err != nil {
		return err
	}
	if r.DryRun {
		for _, s := range r.Sinks {
			if err := sink.Rehearse(ctx, s); err != nil {
				return fmt.Errorf("open %v: %w", s, err)
			}
		}
	}
	if err := r.chooseStart(ctx); err != nil {
		return err
	}
	if len(r.saved.Position) > 0 && slices.ContainsFunc(r.Sinks, sink.IsNewTable) {
		return fmt.Errorf("a table that had the rows before the checkpoint is gone; remove %s to start afresh", r.Checkpoint)
	}
	if err := r.openRejects(start.Resumed); err != nil {
		return err
	}
	r.saved.Finished = false
	return r.save()
}

func (r *run) reportProgress() {
	if r.Progress != nil {
		report := r.report
		report.Sinks = slices.Clone(report.Sinks)
		r.Progress(report)
	}
}
