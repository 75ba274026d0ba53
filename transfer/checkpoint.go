package transfer

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
)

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
