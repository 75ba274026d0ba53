package transfer

import (
	"bufio"
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/kfka-go/eventlog/internal/app/wire"
)

// csvReader yields the records that are not blank.
type csvReader struct {
	*csv.Reader
	input *io.LimitedReader // renewed for each record
}

func newCSVReader(r io.Reader, separator rune) csvReader {
	input := &io.LimitedReader{R: r}
	reader := csv.NewReader(input)
	reader.Comma, reader.FieldsPerRecord = separator, -1
	return csvReader{reader, input}
}

func filled(record []string) (n int) {
	for _, cell := range record {
		if strings.TrimSpace(cell) != "" {
			n++
		}
	}
	return n
}

func (r csvReader) next() (record []string, line int, err error) {
	for err == nil && filled(record) == 0 {
		r.input.N = wire.MaxValueBytes
		if record, err = r.Read(); r.input.N == 0 {
			err = fmt.Errorf("a row is over the limit of %d bytes; is a quotation mark not closed?", wire.MaxValueBytes)
		}
	}
	if err != nil {
		return nil, 0, err
	}
	line, _ = r.FieldPos(0)
	if slices.ContainsFunc(record, func(cell string) bool { return !utf8.ValidString(cell) }) {
		err = fmt.Errorf("line %d is not UTF-8; save the file as CSV UTF-8", line)
	}
	return record, line, err
}

// layout returns the separator that gives most rows the same number of cells, and that number.
func layout(head []byte) (separator rune, width int, err error) {
	separator, width = ',', 1
	if text := bytes.TrimSpace(head); bytes.ContainsRune(text, '\r') && !bytes.ContainsRune(text, '\n') {
		return separator, width, errors.New("line 1 ends with a carriage return alone; save the file with LF or CRLF line ends")
	}
	best, tied := 0, rune(0)
	for _, candidate := range ",;\t|" {
		widths, rows := map[int]int{}, 0
		for r := newCSVReader(bytes.NewReader(head), candidate); rows < 50; rows++ {
			record, _, err := r.next()
			if record == nil && (err == nil || errors.Is(err, io.EOF)) {
				break
			}
			widths[len(record)]++
		}
		for cells, count := range widths {
			switch {
			case cells < 2 || count < best || count == best && cells < width || 3*count < rows:
			case count == best && cells == width:
				tied = candidate
			default:
				separator, width, best, tied = candidate, cells, count, 0
			}
		}
	}
	if tied != 0 {
		err = fmt.Errorf("line 1: the separator could be %q or %q; put the cells in quotation marks", separator, tied)
	}
	return separator, width, err
}

func openCSV(file io.Reader) ([]Column, func() (Row, error), error) {
	input := bufio.NewReaderSize(wire.Text(file), 256<<10)
	head, _ := input.Peek(input.Size()) // an error comes again when reading
	separator, width, err := layout(head)
	r := newCSVReader(input, separator)
	var header []string
	var line int
	for err == nil && filled(header) < min(width, 2) { // a row with one cell above a table is its title
		header, line, err = r.next()
		if len(header) > 0 && strings.HasPrefix(header[0], "sep=") || len(header) < width && filled(header) < width-1 {
			header = nil
		}
	}
	if errors.Is(err, io.EOF) {
		err = errors.New("the file has no header")
	}
	if err != nil {
		return nil, nil, err
	}
	// A header such as "id, name" shows that the space belongs to the separator.
	r.TrimLeadingSpace = separator != '\t' && len(header) > 1 && strings.HasPrefix(header[1], " ")
	var columns []Column
	for i, name := range header[:max(filled(header), 1)] {
		name = strings.TrimSpace(name)
		if _, err := (Schema{Columns: columns}).Find(name); name == "" || err == nil {
			return nil, nil, fmt.Errorf("line %d: column %d of the header has no name, or that of another", line, i+1)
		}
		columns = append(columns, Column{Name: name})
	}
	headerLine := line
	return columns, func() (Row, error) {
		record, line, err := r.next()
		if err != nil {
			return Row{}, err
		}
		if len(record) < len(columns) || filled(record[len(columns):]) > 0 {
			return Row{}, fmt.Errorf("line %d has %d cells, and the header on line %d has %d", line, len(record), headerLine, len(columns))
		}
		if slices.Equal(record, header) {
			return Row{}, fmt.Errorf("line %d repeats the header", line)
		}
		row := Row{Values: make([]Value, len(columns)), Number: int64(line)}
		for i := range columns {
			if record[i] != "" {
				row.Values[i] = Value(record[i])
			}
		}
		return row, nil
	}, nil
}
