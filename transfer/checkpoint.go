package transfer

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"github.com/kfka-go/eventlog/transfer/internal/sink"
	"github.com/kfka-go/eventlog/transfer/internal/source"
)

type checkpoint struct {
	Task     string `json:"task"`
	Position []byte `json:"position"`
	// BatchSizes has the size of each batch after the position that an HTTP endpoint may have been sent.
	BatchSizes []int `json:"cuts,omitempty"`
	// Finished says that the last run has come to the source's end.
	Finished bool `json:"finished,omitempty"`
	// Rejected counts the bad rows before the position.
	Rejected int64 `json:"rejected,omitempty"`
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
	if c.Finished { // the finished run has reported its bad rows
		c.Rejected = 0
	}
	return true, nil
}

func (r *run) claimCheckpoint(isResumed bool) error {
	task := fmt.Sprint(r.schema.Origin, " to ", r.Sinks, r.settings)
	if isResumed && r.saved.Task != task {
		return fmt.Errorf("the checkpoint %s is of another task (%s); remove it to start afresh", r.Checkpoint, r.saved.Task)
	}
	if _, isTable := r.Source.(*TableSource); isTable && r.Checkpoint != "" && len(r.schema.Key) == 0 {
		return errors.New("a checkpoint needs a key: the table has no primary key, and none is given")
	}
	r.saved.Task = task
	return nil
}

// chooseStart goes back to a table's first row where the position might pass over some rows. Unlike a log, a
// table can get rows, and changes, anywhere in its order.
func (r *run) chooseStart(ctx context.Context) error {
	table, isTable := r.Source.(*TableSource)
	if !isTable || !r.saved.Finished && source.LateRows(table) == 0 {
		return nil
	}
	for _, s := range r.Sinks {
		passesOver, err := sink.PassesOverRepeats(ctx, s)
		if err == nil && !passesOver && source.LateRows(table) > 0 {
			err = fmt.Errorf("%d rows have come before the checkpoint's position since it was saved, and %v would get the others "+
				"twice; start afresh, with an empty sink and no checkpoint", source.LateRows(table), s)
		}
		if err != nil || !passesOver {
			return err
		}
	}
	source.Rewind(table)
	r.saved = checkpoint{Task: r.saved.Task}
	return nil
}

// keepsBatchSizes reports whether a resumed run must send the same batches again.
func (r *run) keepsBatchSizes() bool {
	return r.Checkpoint != "" && slices.ContainsFunc(r.Sinks, func(s Sink) bool {
		_, isHTTP := s.(*HTTPSink)
		return isHTTP
	})
}

// save replaces the file in one step. If a power failure undoes the replacement, rows only come again.
func (r *run) save() error {
	if r.Checkpoint == "" || r.DryRun {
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
