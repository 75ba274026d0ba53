package source

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/kfka-go/eventlog/internal/app/wire"
	"github.com/kfka-go/eventlog/internal/base/connstr"
	"github.com/kfka-go/eventlog/transfer/internal/data"
)

// File reads CSV or JSON Lines.
//
// A CSV file has a header, and all its columns are Text; an empty cell is NULL.
// The columns of JSON Lines, and their kinds, are found in a first pass over the whole file.
type File struct {
	Path string
	// Format is "csv" or "jsonl". By default the file's ending says which.
	Format string
	// Encoding is a name such as windows-1252. By default it is UTF-8, or what a byte order mark says.
	Encoding string
	// Separator and HeaderLine, from 1, settle how to read a CSV file that could be read in several ways.
	Separator  string
	HeaderLine int
	// Binary names the columns that hold bytes, each with how they are spelled: "base64", "hex" or "text".
	Binary map[string]string

	file       *os.File
	copyName   string // of the temporary file that has what a pipe gave
	next       func() (data.Row, error)
	decoders   map[int]func(string) ([]byte, error) // by the places of the binary columns
	columns    []data.Column
	passedOver PassedOver
	skip       int64 // rows that an earlier run has had
	seen, size int64
	checksum   uint32
	err        error
}

// PassedOver is the lines of a file that are neither its header nor rows: titles and blank lines.
type PassedOver struct {
	Count int64 `json:"count"`
	// Ranges has the first and the last line of each of the first 1,000 stretches.
	Ranges [][2]int `json:"ranges"`
}

func (p *PassedOver) add(first, last int) {
	const mostRanges = 1000
	p.Count += int64(last - first + 1)
	switch end := len(p.Ranges) - 1; {
	case last < first:
	case end >= 0 && p.Ranges[end][1] == first-1:
		p.Ranges[end][1] = last
	case len(p.Ranges) < mostRanges:
		p.Ranges = append(p.Ranges, [2]int{first, last})
	}
}

// LinesPassedOver returns the lines passed over so far. It may not be called during Next.
func LinesPassedOver(f *File) PassedOver { return f.passedOver }

// Open implements [data.Source].
func (f *File) Open(ctx context.Context, position string) (s data.Schema, err error) {
	f.passedOver, f.err = PassedOver{}, nil
	f.skip, f.seen = 0, 0
	// Reading creates nothing, so any file that exists will do. The errors below would show a password.
	if _, err := os.Stat(f.Path); err != nil {
		return s, cmp.Or(connstr.CheckPath(f.Path), err)
	}
	open, err := f.opener()
	if err != nil {
		return s, err
	}
	path, pathErr := filepath.Abs(f.Path)
	if err := cmp.Or(pathErr, f.openFile()); err != nil {
		return s, err
	}
	if err := f.resume(position); err != nil {
		return s, err
	}
	s.Origin = "file " + path
	s.Columns, err = open(ctx)
	if err != nil {
		return s, err
	}
	return s, f.chooseDecoders(s)
}

// resume takes a position: the rows that were read, the file's size and, except in format 1, its checksum.
func (f *File) resume(position string) error {
	checksum := crc32.NewIEEE()
	if _, err := io.Copy(checksum, io.NewSectionReader(f.file, 0, f.size)); err != nil {
		return err
	}
	f.checksum = checksum.Sum32()
	if position == "" {
		return nil
	}
	size, sum := int64(-1), f.checksum
	_, _ = fmt.Sscan(position, &f.skip, &size, &sum) // what is missing keeps its value
	if size != f.size || sum != f.checksum {
		return errors.New("the file has changed since the checkpoint; remove that to start afresh")
	}
	return nil
}

func (f *File) opener() (func(context.Context) ([]data.Column, error), error) {
	switch format := strings.ToLower(cmp.Or(f.Format, strings.TrimPrefix(filepath.Ext(f.Path), "."))); format {
	case "csv", "tsv":
		return f.openCSV, nil
	case "jsonl", "ndjson", "json":
		if f.Separator != "" || f.HeaderLine != 0 {
			return nil, errors.New("JSON Lines have no separator and no header")
		}
		return f.openJSON, nil
	default:
		return nil, fmt.Errorf("the format %q is not csv or jsonl; give one with --format", format)
	}
}

// openFile copies what cannot be read twice.
func (f *File) openFile() (err error) {
	f.file, err = os.Open(f.Path)
	if err != nil {
		return err
	}
	info, err := f.file.Stat()
	if err != nil {
		return err
	}
	f.size, f.copyName = info.Size(), ""
	if info.Mode().IsRegular() {
		return nil
	}
	pipe := f.file
	defer pipe.Close()
	f.file, err = os.CreateTemp("", "kfka-transfer")
	if err != nil {
		return err
	}
	f.copyName = f.file.Name()
	f.size, err = io.Copy(f.file, pipe)
	return err
}

// text returns the file as UTF-8, from its start.
func (f *File) text() (io.Reader, error) {
	whole := io.NewSectionReader(f.file, 0, f.size)
	if f.Encoding == "" {
		return wire.Text(whole), nil
	}
	encoding, err := htmlindex.Get(f.Encoding)
	if err != nil {
		return nil, fmt.Errorf("the encoding %q is not known; give a name such as windows-1252, shift_jis or utf-16le", f.Encoding)
	}
	return transform.NewReader(whole, unicode.BOMOverride(encoding.NewDecoder())), nil
}

// checkText finds bytes that are no characters. A decoder has replaced such bytes by U+FFFD.
func (f *File) checkText(text []byte, line int) error {
	if utf8.Valid(text) && (f.Encoding == "" || !bytes.ContainsRune(text, utf8.RuneError)) {
		return nil
	}
	return fmt.Errorf("line %d is not %s; give the file's encoding, as in --encoding windows-1252", line, cmp.Or(f.Encoding, "UTF-8"))
}

// Next implements [data.Source].
func (f *File) Next(ctx context.Context) (data.Batch, error) {
	var g data.Gatherer
	for isFull := false; !isFull && f.err == nil; {
		row, err := f.next()
		f.err = cmp.Or(err, ctx.Err())
		if f.err != nil {
			break
		}
		f.seen++
		if f.seen > f.skip {
			f.decode(&row)
			isFull = g.Add(row)
		}
	}
	if len(g.Rows) == 0 {
		return data.Batch{}, f.err
	}
	return data.Batch{Rows: g.Rows, Position: fmt.Sprint(f.seen, f.size, f.checksum)}, nil
}

// Close implements [data.Source].
func (f *File) Close() error {
	if f.file == nil {
		return nil
	}
	err := f.file.Close()
	if f.copyName != "" {
		err = errors.Join(err, os.Remove(f.copyName))
	}
	f.file = nil
	return err
}
