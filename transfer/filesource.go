package transfer

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/kfka-go/eventlog/internal/app/wire"
	"github.com/kfka-go/eventlog/internal/base/connstr"
)

// FileSource reads CSV or JSON Lines.
//
// A CSV file has a header, and all its columns are Text; an empty cell is NULL.
// The columns of JSON Lines, and their kinds, are those of the first 1,000 objects.
type FileSource struct {
	Path string
	// Format is "csv" or "jsonl". By default the file's ending says which.
	Format string

	file       *os.File
	next       func() (Row, error)
	skip       int64 // rows that an earlier run has had
	seen, size int64
	err        error
}

// Open implements [Source].
func (f *FileSource) Open(_ context.Context, position string) (s Schema, err error) {
	// Reading creates nothing, so any file that exists will do. The errors below would show a password.
	if _, err := os.Stat(f.Path); err != nil {
		return s, cmp.Or(connstr.CheckPath(f.Path), err)
	}
	format := strings.ToLower(cmp.Or(f.Format, strings.TrimPrefix(filepath.Ext(f.Path), ".")))
	open := map[string]func(io.Reader) ([]Column, func() (Row, error), error){
		"csv": openCSV, "tsv": openCSV, "jsonl": openJSON, "ndjson": openJSON, "json": openJSON,
	}[format]
	if open == nil {
		return s, fmt.Errorf("the format %q is not csv or jsonl", format)
	}
	if f.file, err = os.Open(f.Path); err != nil {
		return s, err
	}
	info, err := f.file.Stat()
	path, pathErr := filepath.Abs(f.Path)
	if err := errors.Join(err, pathErr); err != nil {
		return s, err
	}
	if position != "" {
		var size int64
		if _, err := fmt.Sscan(position, &f.skip, &size); err != nil || size != info.Size() {
			return s, errors.New("the file has changed since the checkpoint; remove that to start afresh")
		}
	}
	s.Origin, f.size = "file "+path, info.Size()
	s.Columns, f.next, err = open(f.file)
	return s, err
}

// Next implements [Source].
func (f *FileSource) Next(ctx context.Context) (Batch, error) {
	var g gather
	for full := false; !full && f.err == nil; {
		var row Row
		if row, f.err = f.next(); f.err == nil {
			f.seen++
			full, f.err = f.seen > f.skip && g.add(row), ctx.Err()
		}
	}
	if len(g.Rows) == 0 {
		return Batch{}, f.err
	}
	return Batch{Rows: g.Rows, Position: fmt.Sprint(f.seen, f.size)}, nil
}

// Close implements [Source].
func (f *FileSource) Close() error {
	if f.file == nil {
		return nil
	}
	return f.file.Close()
}

const sampleRows = 1000

type object struct {
	fields map[string][]byte // as JSON
	line   int
}

func openJSON(r io.Reader) ([]Column, func() (Row, error), error) {
	objects := wire.NewObjects(r)
	read := func() (o object, err error) {
		o.fields = map[string][]byte{}
		err = objects.Next(func(name, value []byte) error {
			o.fields[string(name)] = bytes.Clone(value)
			return nil
		})
		o.line = objects.Line()
		return o, err
	}
	var sample []object
	var end error
	kinds := map[string]map[Kind]bool{}
	for size := 0; len(sample) < sampleRows && size < 4*batchBytes && end == nil; {
		var o object
		if o, end = read(); end == nil {
			sample = append(sample, o)
		}
		for name, raw := range o.fields {
			if size += len(raw); kinds[name] == nil {
				kinds[name] = map[Kind]bool{}
			}
			if raw[0] != 'n' {
				kinds[name][kindOf(raw)] = true
			}
		}
	}
	if end != nil && !errors.Is(end, io.EOF) || len(kinds) == 0 {
		return nil, nil, fmt.Errorf("find the columns: %s", strings.Replace(fmt.Sprint(end), "EOF", "the file has no fields", 1))
	}
	areMessages := kinds["topic"] != nil && (kinds["payload"] != nil || kinds["payload_base64"] != nil)
	if areMessages { // each has one or the other
		kinds["payload"], kinds["payload_base64"] = nil, nil
	}
	var columns []Column
	for _, name := range slices.Sorted(maps.Keys(kinds)) {
		c := Column{Name: name}
		if seen := kinds[name]; len(seen) == 1 {
			c.Kind = slices.Collect(maps.Keys(seen))[0]
		} else if len(seen) == 2 && seen[Int] && seen[Decimal] {
			c.Kind = Decimal
		} else if len(seen) > 1 {
			c.Kind = JSON
		}
		columns = append(columns, c)
	}
	if areMessages {
		columns = withKeyColumns(columns)
	}
	return columns, func() (_ Row, err error) {
		var o object
		if len(sample) > 0 {
			o, sample = sample[0], sample[1:]
		} else if o, err = read(); err != nil {
			return Row{}, err
		}
		return o.row(columns)
	}, nil
}

func kindOf(raw []byte) Kind {
	if _, err := strconv.ParseInt(string(raw), 10, 64); err == nil {
		return Int
	}
	if kind, ok := map[byte]Kind{'"': Text, 't': Bool, 'f': Bool, '{': JSON, '[': JSON}[raw[0]]; ok {
		return kind
	}
	return Decimal
}

func (o object) row(columns []Column) (Row, error) {
	row := Row{Values: make([]Value, len(columns)), Number: int64(o.line)}
	for i, c := range columns {
		var err error
		v := Value(wire.Content(o.fields[c.Name]))
		if c.Kind == JSON && v != nil {
			v = Value(o.fields[c.Name])
		}
		if delete(o.fields, c.Name); c.Kind == Bool {
			v, err = fit(v, c)
		}
		if row.Values[i] = v; err != nil {
			return row, fmt.Errorf("line %d: %q %w", o.line, c.Name, err)
		}
	}
	for name := range o.fields {
		return row, fmt.Errorf("line %d: none of the first %d objects has the field %q; add it to the first, as null", o.line, sampleRows, name)
	}
	return row, nil
}
