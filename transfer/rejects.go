package transfer

import (
	"bufio"
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/kfka-go/eventlog/internal/app/wire"
	"github.com/kfka-go/eventlog/transfer/internal/data"
	"github.com/kfka-go/eventlog/transfer/internal/sink"
)

// rejects is where a run's bad rows go.
type rejects struct {
	file  *os.File // nil in a dry run
	first string   // what is wrong with the first bad row
}

// rejection is a bad row. by is nil if the source could not read it, or Transform has failed.
type rejection struct {
	sink.Rejection
	by Sink
}

func (r *run) atBadRow() sink.AtBadRow { return r.Rejects != "" }

// rejectionStart begins each line of the file.
const rejectionStart = `{"row":`

// digest stands for a line of the file.
type digest [sha256.Size]byte

// digestOf leaves out the row's number where the number differs from run to run.
func (r *run) digestOf(line []byte) digest {
	switch r.Source.(type) {
	case *FileSource, *LogSource:
	default:
		_, line, _ = bytes.Cut(line, []byte(","))
	}
	return sha256.Sum256(line)
}

func (r *run) openRejects(isResumed bool) error {
	if r.Rejects == "" {
		return nil
	}
	err := r.readRejects(isResumed && r.recorded == nil)
	if err == nil && !r.DryRun {
		r.rejects.file, err = sink.OpenLines(r.Rejects)
	}
	if err != nil {
		return fmt.Errorf("open the file for rejects: %w", err)
	}
	if r.rejects.file != nil {
		r.opened = append(r.opened, r.rejects.file)
	}
	return nil
}

// readRejects refuses a file that has anything else, and may note what it has.
func (r *run) readRejects(notesLines bool) error {
	file, err := os.Open(r.Rejects)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	defer file.Close()
	lines := bufio.NewReader(file)
	start, _ := lines.Peek(len(rejectionStart)) // a kill may have left less
	if !strings.HasPrefix(rejectionStart, string(start)) {
		return fmt.Errorf("%s exists, and holds something else", r.Rejects)
	}
	if !notesLines {
		return nil
	}
	r.recorded = map[digest]bool{}
	for {
		line, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		r.recorded[r.digestOf(line)] = true
	}
}

func (r *run) explain(bad rejection) error {
	row := data.Describe(r.schema, bad.Row)
	if bad.by == nil {
		return fmt.Errorf("read %s: %s: %w", r.schema.Origin, row, bad.Cause)
	}
	return fmt.Errorf("write to %v: %s: %w", bad.by, row, bad.Cause)
}

// reject records bad rows for good, or else returns them as an error.
func (r *run) reject(all []rejection) error {
	var lines []byte
	var errs []error
	for _, bad := range all {
		r.report.Rejected++
		r.rejects.first = cmp.Or(r.rejects.first, r.explain(bad).Error())
		if r.atBadRow() == sink.Stop {
			errs = append(errs, r.explain(bad))
			continue
		}
		line := r.appendRejection(nil, bad)
		key := r.digestOf(line)
		if !r.recorded[key] {
			lines = append(lines, line...)
		}
		if r.recorded != nil {
			r.recorded[key] = true
		}
	}
	if r.rejects.file == nil || lines == nil {
		return errors.Join(errs...)
	}
	_, err := r.rejects.file.Write(lines)
	if err := cmp.Or(err, r.rejects.file.Sync()); err != nil {
		return fmt.Errorf("record the rejected rows: %w", err)
	}
	return nil
}

// appendRejection has a value that is not UTF-8 in base64, under its column's name with _base64 added.
func (r *run) appendRejection(b []byte, bad rejection) []byte {
	b = strconv.AppendInt(append(b, rejectionStart...), bad.Row.Number, 10)
	if bad.by != nil {
		b = wire.AppendString(append(b, `,"sink":`...), bad.by.String())
	}
	b = wire.AppendString(append(b, `,"reason":`...), strings.ToValidUTF8(bad.Cause.Error(), "?"))
	if bad.Row.Values == nil {
		return append(b, "}\n"...)
	}
	columns, row := slices.Clone(r.schema.Columns), bad.Row
	row.Kinds = make([]Kind, len(columns))
	for i, v := range row.Values {
		row.Kinds[i] = bad.Row.KindAt(i, &columns[i])
		if row.Kinds[i] != Bytes && !utf8.Valid(v) {
			row.Kinds[i], columns[i].Name = Bytes, columns[i].Name+"_base64"
		}
	}
	b, _ = data.AppendJSON(append(b, `,"values":`...), columns, row, data.AbsentStaysOut) // all text is valid now
	return append(b, "}\n"...)
}

// rejectionError also counts the bad rows of an interrupted run that this run has finished.
func (r *run) rejectionError() error {
	count := r.saved.Rejected + r.unsavedRejections
	switch {
	case count == 0:
		return nil
	case r.DryRun:
		return fmt.Errorf("%w: %d would be; the first: %s", ErrRejected, count, r.rejects.first)
	}
	return fmt.Errorf("%w: %d, which are in %s", ErrRejected, count, r.Rejects)
}
