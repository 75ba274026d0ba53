package sqlstore

import (
	"context"
	"database/sql"
	"fmt"
	"strings"

	"github.com/kfka-go/eventlog/store/contract"
)

// recordColumns are what a recordScanner reads before the payload.
func recordColumns(s Syntax) string { return "seq, time_us, " + allText(s) }

// allText is a row's text as one value, because each column costs the driver an allocation.
func allText(s Syntax) string { return s.Lines(textNames...) }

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
	rec    contract.Record
	micros int64
	text   string
	dest   []any
}

func newRecordScanner() *recordScanner {
	s := &recordScanner{}
	s.dest = []any{&s.rec.Seq, &s.micros, &s.text, &s.rec.Payload}
	return s
}

func (s *recordScanner) scan(rows *sql.Rows) (contract.Record, error) {
	if err := rows.Scan(s.dest...); err != nil {
		return contract.Record{}, err
	}
	return s.record()
}

// scanOrSize reads a row of [search.selectRows]. One that was withheld has no text,
// and its size in the place of its time; its record has only the Seq.
func (s *recordScanner) scanOrSize(rows *sql.Rows) (rec contract.Record, size int, err error) {
	if err := rows.Scan(s.dest...); err != nil {
		return contract.Record{}, 0, err
	}
	if s.text == "" {
		return contract.Record{Seq: s.rec.Seq}, int(s.micros), nil
	}
	rec, err = s.record()
	return rec, rec.Size(), err
}

func isWithheld(rec contract.Record) bool { return rec.ID == "" }

func (s *recordScanner) record() (contract.Record, error) {
	r := &s.rec
	r.Time = fromMicros(s.micros)
	rest := s.text
	last := len(textColumns) - 1
	for _, c := range textColumns[:last] {
		end := strings.IndexByte(rest, '\n')
		if end < 0 {
			return contract.Record{}, fmt.Errorf("row %d is damaged", r.Seq)
		}
		*c.Text(r) = rest[:end]
		rest = rest[end+1:]
	}
	*textColumns[last].Text(r) = rest
	return *r, nil
}
