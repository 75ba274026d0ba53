package sqlstore

import (
	"context"
	"database/sql"
	"fmt"
	"strconv"
	"strings"

	"github.com/kfka-go/eventlog/store/contract"
)

// recordColumns are what a recordScanner reads before the payload.
func recordColumns(s Syntax) string { return "seq, time_us, " + allText(s) }

// allText is a row's text as one value, because each column costs the driver an allocation.
func allText(s Syntax) string { return s.Lines(lineNames...) }

// eachRecord runs a statement that selects [recordColumns] and the payload.
func (s *Store) eachRecord(ctx context.Context, st statement, found func(contract.Record)) error {
	scanner := newRecordScanner()
	return s.query(ctx, st, func(rows result) error {
		for rows.Next() {
			rec, err := scanner.scan(rows.Rows)
			if err != nil {
				return err
			}
			found(rec)
		}
		return nil
	})
}

// recordScanner reads rows into records.
type recordScanner struct {
	rec         contract.Record
	seq, micros int64
	text        textCell
	payload     bytesCell
	dest        []any
}

func newRecordScanner() *recordScanner {
	s := &recordScanner{}
	s.dest = []any{&s.seq, &s.micros, &s.text, &s.payload}
	return s
}

func (s *recordScanner) scan(rows *sql.Rows) (contract.Record, error) {
	if err := rows.Scan(s.dest...); err != nil {
		return contract.Record{}, err
	}
	err := s.parse()
	return s.rec, err
}

// scanOrSize reads a row of [search.selectRows] into s.rec. A row that was withheld has no text,
// and its size in the place of its time; its record has only the Seq.
func (s *recordScanner) scanOrSize(rows *sql.Rows) (size int, err error) {
	if err := rows.Scan(s.dest...); err != nil {
		return 0, err
	}
	if s.text.value == "" {
		s.rec = contract.Record{Seq: s.seq}
		return int(s.micros), nil
	}
	err = s.parse()
	return s.rec.Size(), err
}

func isWithheld(rec contract.Record) bool { return rec.ID == "" }

func (s *recordScanner) parse() error {
	r := &s.rec
	r.Seq = max(s.seq, -s.seq) // a stub is stored under the negative of its Seq
	r.Time = fromMicros(s.micros)
	r.Payload = s.payload.value
	rest := s.text.value
	last := len(lineColumns) - 1
	for i := range last {
		end := strings.IndexByte(rest, '\n')
		if end < 0 || !lineColumns[i].read(r, rest[:end]) {
			return fmt.Errorf("row %d is damaged", r.Seq)
		}
		rest = rest[end+1:]
	}
	lineColumns[last].read(r, rest)
	return nil
}

// read takes the column's line, and reports whether that is well formed.
func (c *Column) read(r *contract.Record, line string) bool {
	if c.Text != nil {
		*c.Text(r) = line
		return true
	}
	n, err := strconv.ParseInt(line, 10, 64)
	c.set(r, n)
	return err == nil
}
