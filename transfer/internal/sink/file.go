package sink

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/kfka-go/eventlog/internal/app/wire"
	"github.com/kfka-go/eventlog/internal/base/connstr"
	"github.com/kfka-go/eventlog/transfer/internal/data"
)

// File writes JSON Lines. It refuses a file that has content, unless the task
// is resumed; then it adds to it, and the last batch before the break may stand twice.
type File struct {
	Path string

	schema data.Schema
	file   *os.File
}

// String leaves out a name that is no path, since it may hold a password.
func (f *File) String() string {
	if connstr.CheckPath(f.Path) != nil {
		return "file"
	}
	return "file " + f.Path
}

// Open implements [data.Sink].
func (f *File) Open(_ context.Context, s data.Schema, start data.Start) (err error) {
	if err := connstr.CheckPath(f.Path); err != nil {
		return err
	}
	if info, err := os.Stat(f.Path); err == nil && info.Size() > 0 && !start.Resumed {
		return errors.New("it exists and is not empty")
	}
	f.schema, f.file = s, nil
	if start.DryRun {
		_, err := os.Stat(filepath.Dir(f.Path))
		return err
	}
	f.file, err = OpenLines(f.Path)
	return err
}

// OpenLines opens a file to add lines to. It drops a last line that a kill has cut short.
func OpenLines(path string) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	end, err := endOfLastLine(file)
	if err == nil {
		_, err = file.Seek(end, io.SeekStart)
	}
	if err == nil {
		err = file.Truncate(end)
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

func endOfLastLine(file *os.File) (int64, error) {
	end, err := file.Seek(0, io.SeekEnd)
	const blockBytes = 64 << 10
	for block := make([]byte, blockBytes); end > 0 && err == nil; {
		block = block[:min(int64(len(block)), end)]
		end -= int64(len(block))
		_, err = file.ReadAt(block, end)
		if i := bytes.LastIndexByte(block, '\n'); i >= 0 {
			return end + int64(i) + 1, err
		}
	}
	return 0, err
}

// Write implements [data.Sink].
func (f *File) Write(ctx context.Context, rows []data.Row) error {
	return write(ctx, f, f.schema, rows)
}

func (f *File) prepare(rows []data.Row, policy AtBadRow) Job {
	lines := jsonLines(f.schema, rows, policy)
	return func(ctx context.Context, turn Turn) (Outcome, error) {
		return lines.storeInTurn(ctx, turn, f.store, noRowFault)
	}
}

func (f *File) store(lines []item[[]byte]) error {
	if f.file == nil { // in a dry run
		return nil
	}
	_, err := f.file.Write(append(bytes.Join(formsOf(lines), []byte("\n")), '\n'))
	return errors.Join(err, f.file.Sync())
}

func (*File) passesOverRepeats(context.Context) (bool, error) { return false, nil }

// Close implements [data.Sink].
func (f *File) Close() error {
	if f.file == nil {
		return nil
	}
	return f.file.Close()
}

// fileComparer compares whole lines.
type fileComparer struct {
	*tally
	f *File
}

func (f *File) comparer(ctx context.Context) (Comparer, error) {
	if _, err := os.Stat(f.Path); err != nil {
		return nil, err
	}
	tally, err := newTally(ctx, []string{"line"})
	return fileComparer{tally, f}, err
}

func (c fileComparer) Add(ctx context.Context, rows []data.Row) error {
	for _, row := range rows {
		line, _ := data.AppendJSON(nil, c.f.schema.Columns, row, data.AbsentStaysOut) // a row that makes no line will not be found
		if err := c.add(ctx, ofSource, "", data.Describe(c.f.schema, row), []data.Value{line}); err != nil {
			return err
		}
	}
	return nil
}

func (c fileComparer) Finish(ctx context.Context) (Comparison, error) {
	file, err := os.Open(c.f.Path)
	if err != nil {
		return Comparison{}, err
	}
	defer file.Close()
	for objects := wire.NewObjects(file); ; {
		object, err := objects.NextObject()
		if errors.Is(err, io.EOF) {
			return c.finish(ctx)
		}
		if err == nil {
			err = c.add(ctx, ofSink, "", fmt.Sprint("line ", objects.Line()), []data.Value{object})
		}
		if err != nil {
			return Comparison{}, err
		}
	}
}
