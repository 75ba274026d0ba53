package source

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/kfka-go/eventlog/internal/app/wire"
	"github.com/kfka-go/eventlog/transfer/internal/data"
)

// Package encoding/csv either refuses a quotation mark inside a cell, as in 12" plate,
// or lets a mark that is not closed swallow the rows after it. So this file has a scanner that does neither.

// record is one row of a CSV file, which may span lines.
type record struct {
	cells           []data.Value // an empty cell is nil
	line, lastLine  int
	isOneQuotedCell bool
	err             error // about this record alone
}

// width leaves out the empty cells at the end.
func (r record) width() int {
	n := len(r.cells)
	for n > 0 && len(bytes.TrimSpace(r.cells[n-1])) == 0 {
		n--
	}
	return n
}

func (r record) isBlank() bool { return r.width() == 0 && !r.isOneQuotedCell && r.err == nil }

// noSeparator is no byte of valid UTF-8.
const noSeparator = 0xff

type scanner struct {
	input              *bufio.Reader
	separator, lineEnd byte
	// trimsSpaces drops the spaces that follow a separator.
	trimsSpaces bool
	check       func(text []byte, line int) error
	line        int // the last line that has been read
	// buffer and cells are used again for each record, which gets its copies from the slabs.
	buffer   []byte
	cells    []data.Value
	byteSlab data.Slab[byte]
	cellSlab data.Slab[data.Value]
}

var errTooLong = fmt.Errorf("a row is over the limit of %d bytes; is a quotation mark not closed?", wire.MaxValueBytes)

// readLine returns a copy of the next line, without its end.
func (s *scanner) readLine() (line []byte, err error) {
	s.buffer = s.buffer[:0]
	for isPartial := true; isPartial; isPartial = errors.Is(err, bufio.ErrBufferFull) {
		var part []byte
		part, err = s.input.ReadSlice(s.lineEnd)
		s.buffer = append(s.buffer, part...)
		if len(s.buffer) > wire.MaxValueBytes {
			return nil, fmt.Errorf("line %d: %w", s.line+1, errTooLong)
		}
	}
	if err != nil && (len(s.buffer) == 0 || !errors.Is(err, io.EOF)) {
		return nil, err
	}
	s.line++
	line = s.byteSlab.Take(len(s.buffer))
	copy(line, s.buffer)
	return bytes.TrimSuffix(bytes.TrimSuffix(line, []byte{'\n'}), []byte{'\r'}), nil
}

// next returns io.EOF at the end.
func (s *scanner) next() (record, error) {
	rest, err := s.readLine()
	if err != nil {
		return record{}, err
	}
	r := record{line: s.line, cells: s.cells[:0], err: s.check(rest, s.line)}
	for hasMore := true; hasMore; {
		var cell []byte
		trimmed := bytes.TrimLeft(rest, " ")
		isQuoted := len(trimmed) > 0 && trimmed[0] == '"'
		if isQuoted {
			cell, trimmed, err = s.readQuoted(trimmed[1:], &r)
		}
		if err != nil {
			return record{}, err
		}
		if isQuoted || s.trimsSpaces {
			rest = trimmed
		}
		var unquoted []byte
		unquoted, rest, hasMore = bytes.Cut(rest, []byte{s.separator})
		if !isQuoted {
			cell = slices.Clip(unquoted)
		} else if len(bytes.TrimSpace(unquoted)) > 0 {
			stray := fmt.Errorf("line %d has %.20q after a closing quotation mark; double those inside a cell", s.line, unquoted)
			if s.line > r.line { // the lines between may be rows, so this is more than one bad row
				return record{}, fmt.Errorf("the row on line %d may lack a quotation mark: %w", r.line, stray)
			}
			r.err = cmp.Or(r.err, stray)
		}
		if len(cell) == 0 {
			cell = nil
		}
		r.cells = append(r.cells, cell)
		r.isOneQuotedCell = isQuoted && len(r.cells) == 1
	}
	s.cells = r.cells
	r.lastLine, r.cells = s.line, s.cellSlab.Take(len(s.cells))
	copy(r.cells, s.cells)
	return r, nil
}

// readQuoted takes what follows an opening quotation mark, and returns what follows the closing mark too.
func (s *scanner) readQuoted(rest []byte, r *record) (cell, after []byte, err error) {
	for opened := s.line; len(cell) <= wire.MaxValueBytes; {
		part, after, isFound := bytes.Cut(rest, []byte{'"'})
		cell = append(cell, part...)
		switch {
		case isFound && !bytes.HasPrefix(after, []byte{'"'}):
			return cell, after, nil
		case isFound:
			cell, rest = append(cell, '"'), after[1:]
		default:
			cell = append(cell, '\n')
			rest, err = s.readLine()
			r.err = cmp.Or(r.err, s.check(rest, s.line))
		}
		if errors.Is(err, io.EOF) {
			return nil, nil, fmt.Errorf("line %d opens a quotation mark that is not closed", opened)
		}
		if err != nil {
			return nil, nil, err
		}
	}
	return nil, nil, fmt.Errorf("line %d: %w", r.line, errTooLong)
}
