package source

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/kfka-go/eventlog/transfer/internal/data"
)

const sampledBytes = 256 << 10

// excelHint is a first line such as sep=; with which Excel is told the separator.
var excelHint = regexp.MustCompile(`^"?sep=([^\r\n"])"?[\r\n]`)

func (f *File) openCSV(context.Context) ([]data.Column, error) {
	text, err := f.text()
	if err != nil {
		return nil, err
	}
	input := bufio.NewReaderSize(text, sampledBytes)
	head, _ := input.Peek(sampledBytes) // an error comes again when reading
	chosen, err := f.chooseLayout(head)
	if err != nil {
		return nil, err
	}
	columns, err := chosen.columns()
	if err != nil {
		return nil, err
	}
	s := f.newScanner(input, head, chosen.separator)
	s.trimsSpaces = isSpaced(chosen.header) && chosen.separator != '\t'
	if err := s.skipThrough(chosen.header.lastLine); err != nil {
		return nil, err
	}
	f.passedOver.add(1, chosen.header.line-1)
	names := slices.Clone(columns)
	f.next = func() (data.Row, error) { return f.nextCSVRow(s, names, chosen.header.line) }
	return columns, nil
}

func (f *File) newScanner(input *bufio.Reader, head []byte, separator byte) *scanner {
	s := &scanner{input: input, separator: separator, lineEnd: '\n', check: f.checkText}
	if end := bytes.IndexAny(head, "\r\n"); end >= 0 && head[end] == '\r' && !bytes.Contains(head, []byte("\r\n")) {
		s.lineEnd = '\r'
	}
	return s
}

func (s *scanner) skipThrough(line int) (err error) {
	for s.line < line && err == nil {
		_, err = s.readLine()
	}
	return err
}

func (f *File) chooseLayout(head []byte) (layout, error) {
	l := layouter{separators: []byte(",;\t|"), headerLine: f.HeaderLine}
	skipped := f.HeaderLine - 1
	if hint := excelHint.FindSubmatch(head); hint != nil {
		l.separators, skipped = hint[1], max(skipped, 1)
	}
	if f.Separator != "" {
		l.separators = []byte(strings.NewReplacer("tab", "\t", `\t`, "\t").Replace(f.Separator))
	}
	if f.Separator != "" && (len(l.separators) != 1 || bytes.ContainsAny(l.separators, "\"\r\n ")) || f.HeaderLine < 0 {
		return layout{}, errors.New("the separator is one sign of ASCII, or tab, and the header's line counts from 1")
	}
	firstLine, _, _ := bytes.Cut(head, []byte("\n"))
	if bytes.IndexByte(firstLine, 0) >= 0 {
		return layout{}, errors.New("line 1 holds a NUL; if the file is text, give its encoding, as in --encoding utf-16le")
	}
	if err := f.checkText(firstLine, 1); err != nil && len(firstLine) < sampledBytes {
		return layout{}, err
	}
	var firstErr error
	l.sample = func(separator byte) (records []record) {
		s := f.newScanner(bufio.NewReader(bytes.NewReader(head)), head, separator)
		err := s.skipThrough(skipped)
		for err == nil && len(records) < sampledRecords {
			var r record
			r, err = s.next()
			if err == nil && !r.isBlank() {
				records = append(records, r)
			} else if len(records) == 0 && !errors.Is(err, io.EOF) {
				firstErr = cmp.Or(firstErr, err)
			}
		}
		return records
	}
	chosen, err := l.choose()
	if err != nil {
		return chosen, cmp.Or(firstErr, err)
	}
	if f.HeaderLine > 0 && chosen.header.line != f.HeaderLine {
		return chosen, fmt.Errorf("line %d is blank, and cannot be the header", f.HeaderLine)
	}
	return chosen, nil
}

// columns calls a column without a name by its place, as in column1.
func (l layout) columns() (columns []data.Column, err error) {
	for i, cell := range l.header.cells[:max(l.header.width(), 1)] {
		name := cmp.Or(strings.TrimSpace(string(cell)), fmt.Sprint("column", i+1))
		if data.Has(columns, name) {
			return nil, fmt.Errorf("line %d: column %d of the header has the name of another, %q", l.header.line, i+1, name)
		}
		var texts spellings
		for _, row := range l.rows {
			if i < len(row.cells) && row.cells[i] != nil {
				texts.note(row.cells[i])
			}
		}
		columns = append(columns, data.Column{Name: name, Untyped: true, LooksLike: texts.looksLike()})
	}
	return columns, nil
}

func (f *File) nextCSVRow(s *scanner, columns []data.Column, headerLine int) (data.Row, error) {
	r, err := s.next()
	for err == nil && r.isBlank() {
		f.passedOver.add(r.line, r.lastLine)
		r, err = s.next()
	}
	if err != nil {
		return data.Row{}, err
	}
	row := data.Row{Number: int64(r.line), Err: r.err}
	width := r.width()
	isName := func(cell data.Value, c data.Column) bool { return string(bytes.TrimSpace(cell)) == c.Name }
	switch {
	case row.Err != nil:
	case width > len(columns):
		row.Err = fmt.Errorf("line %d has %d cells, and the header on line %d has %d", r.line, width, headerLine, len(columns))
	case width > 1 && slices.EqualFunc(r.cells[:width], columns, isName):
		row.Err = fmt.Errorf("line %d repeats the header", r.line)
	default:
		row.Values = append(r.cells, make([]data.Value, max(len(columns)-len(r.cells), 0))...)[:len(columns)]
	}
	return row, nil //nolint:nilerr // a bad row carries its own error
}
