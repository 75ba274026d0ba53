package transfer

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"

	"github.com/kfka-go/eventlog/internal/base/connstr"
)

// FileSink writes JSON Lines. It refuses a file that has content, unless the task
// is resumed; then it adds to it, and the last batch before the break may stand twice.
type FileSink struct {
	Path string

	schema Schema
	file   *os.File
}

// String leaves out a name that is no path, since it may hold a password.
func (f *FileSink) String() string {
	if connstr.CheckPath(f.Path) != nil {
		return "file"
	}
	return "file " + f.Path
}

// Open implements [Sink].
func (f *FileSink) Open(_ context.Context, s Schema, start Start) (err error) {
	if err := connstr.CheckPath(f.Path); err != nil {
		return err
	}
	if info, err := os.Stat(f.Path); err == nil && info.Size() > 0 && !start.Resumed {
		return errors.New("it exists and is not empty")
	}
	if f.schema = s; start.DryRun {
		return nil
	}
	if f.file, err = os.OpenFile(f.Path, os.O_RDWR|os.O_CREATE, 0o600); err != nil {
		return err
	}
	// A kill may have cut the last line short.
	end, err := f.file.Seek(0, io.SeekEnd)
	for block := make([]byte, 64<<10); end > 0 && err == nil; {
		block = block[:min(int64(len(block)), end)]
		end -= int64(len(block))
		_, err = f.file.ReadAt(block, end)
		if i := bytes.LastIndexByte(block, '\n'); i >= 0 {
			end += int64(i) + 1
			break
		}
	}
	if err == nil {
		_, err = f.file.Seek(end, io.SeekStart)
	}
	if err == nil {
		err = f.file.Truncate(end)
	}
	return err
}

// Write implements [Sink].
func (f *FileSink) Write(_ context.Context, rows []Row) error {
	lines, err := f.schema.jsonLines(rows)
	if err != nil || f.file == nil {
		return err
	}
	_, err = f.file.Write(lines)
	return errors.Join(err, f.file.Sync())
}

// Close implements [Sink].
func (f *FileSink) Close() error {
	if f.file == nil {
		return nil
	}
	return f.file.Close()
}
