package transfer

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kfka-go/eventlog/internal/retry"
)

// Task is one source and its sinks. It holds a few batches of up to 4 MiB at a time.
type Task struct {
	Source Source
	Sinks  []Sink
	// Transform, if set, may change a row's values, or return false to drop it.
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

// pump reads ahead while the sinks write. What was read before an error is still written.
func (r *run) pump(ctx context.Context) error {
	reading, stop := context.WithCancel(ctx)
	batches := make(chan Batch, 1)
	var reader errgroup.Group
	reader.Go(func() error {
		defer close(batches)
		for {
			batch, err := r.Source.Next(reading)
			if errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
				return nil
			}
			if err != nil {
				return fmt.Errorf("read %s: %w", r.schema.Origin, err)
			}
			select {
			case batches <- batch:
			case <-reading.Done():
				return reading.Err()
			}
		}
	})
	defer func() { stop(); _ = reader.Wait() }() // a sink's error comes first
	due := time.Now()
	for batch := range batches {
		rows, err := r.transform(batch.Rows)
		step := max(len(rows), 1)
		if r.Rate > 0 {
			step = int(max(1, min(r.Rate/10, batchRows)))
		}
		for part := range slices.Chunk(rows, step) {
			if err == nil && r.Rate > 0 {
				err = retry.Sleep(ctx, time.Until(due))
				due = time.Now().Add(time.Duration(float64(len(part)) / r.Rate * float64(time.Second)))
			}
			if err == nil {
				err = r.write(ctx, part)
			}
		}
		if err == nil && batch.Position != "" {
			err = r.save(batch.Position)
		}
		if err != nil {
			return err
		}
	}
	return reader.Wait()
}

func (r *run) transform(rows []Row) ([]Row, error) {
	if r.report.Read += int64(len(rows)); r.Transform == nil {
		return rows, nil
	}
	kept := rows[:0]
	for _, row := range rows {
		keep, err := r.Transform(r.schema, row)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", r.schema.describe(row), err)
		}
		if keep {
			kept = append(kept, row)
		}
	}
	r.report.Dropped += int64(len(rows) - len(kept))
	return kept, nil
}

func (r *run) write(ctx context.Context, rows []Row) error {
	failures := make([]error, len(r.Sinks))
	var wg sync.WaitGroup
	for i, sink := range r.Sinks {
		wg.Go(func() {
			if err := sink.Write(ctx, rows); err != nil {
				failures[i], r.report.Sinks[i].Error = fmt.Errorf("write to %v: %w", sink, err), err.Error()
			} else {
				r.report.Sinks[i].Written += int64(len(rows))
			}
		})
	}
	wg.Wait()
	r.tell()
	return errors.Join(failures...)
}

func (r *run) tell() {
	if report := r.report; r.Progress != nil {
		report.Sinks = slices.Clone(report.Sinks)
		r.Progress(report)
	}
}

type checkpoint struct {
	Task     string `json:"task"`
	Position []byte `json:"position"`
}

func (c *checkpoint) load(path string) (found bool, err error) {
	text, err := os.ReadFile(path)
	if path == "" || errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	if err == nil {
		err = json.Unmarshal(text, c)
	}
	if err != nil {
		return false, fmt.Errorf("read the checkpoint %s: %w", path, err)
	}
	return true, nil
}

// save replaces the file in one step. If a power failure undoes that, rows only come again.
func (r *run) save(position string) error {
	if r.saved.Position = []byte(position); r.Checkpoint == "" || r.DryRun {
		return nil
	}
	file, err := os.Create(r.Checkpoint + ".new")
	if err == nil {
		err = errors.Join(json.NewEncoder(file).Encode(r.saved), file.Sync(), file.Close())
	}
	if err == nil {
		err = os.Rename(file.Name(), r.Checkpoint)
	}
	if err != nil {
		return fmt.Errorf("write the checkpoint: %w", err)
	}
	return nil
}
