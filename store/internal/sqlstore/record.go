package sqlstore

import (
	"context"
	"database/sql"
	"fmt"
	"strings"

	"github.com/kfka-go/eventlog/kfka"
)

// recordColumns are what a recordScanner reads before the payload.
func recordColumns(s Syntax) string { return "seq, time_us, " + textColumns(s) }

// textColumns is a row's text as one value, because each column costs the driver an
// allocation. No part of it can hold a line feed.
func textColumns(s Syntax) string { return s.Lines("id", "topic", "type", "encoding", "properties") }

// eachRecord runs a statement that selects [recordColumns] and the payload.
func (s *Store) eachRecord(ctx context.Context, st statement, found func(kfka.Record)) error {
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
	rec    kfka.Record
	micros int64
	text   string
	dest   []any
}

func newRecordScanner() *recordScanner {
	s := &recordScanner{}
	s.dest = []any{&s.rec.Seq, &s.micros, &s.text, &s.rec.Payload}
	return s
}

func (s *recordScanner) scan(rows *sql.Rows) (kfka.Record, error) {
	if err := rows.Scan(s.dest...); err != nil {
		return kfka.Record{}, err
	}
	return s.record()
}

// scanOrSize reads a row of [search.selectRows]. One that was withheld has no text,
// and its size in the place of its time; its record has only the Seq.
func (s *recordScanner) scanOrSize(rows *sql.Rows) (rec kfka.Record, size int, err error) {
	if err := rows.Scan(s.dest...); err != nil {
		return kfka.Record{}, 0, err
	}
	if s.text == "" {
		return kfka.Record{Seq: s.rec.Seq}, int(s.micros), nil
	}
	rec, err = s.record()
	return rec, rec.Size(), err
}

func isWithheld(rec kfka.Record) bool { return rec.ID == "" }

func (s *recordScanner) record() (kfka.Record, error) {
	r := &s.rec
	r.Time, r.Properties = fromMicros(s.micros), s.text
	for _, field := range [...]*string{&r.ID, &r.Topic, &r.Type, &r.Encoding} {
		end := strings.IndexByte(r.Properties, '\n')
		if end < 0 {
			return kfka.Record{}, fmt.Errorf("row %d is damaged", r.Seq)
		}
		*field, r.Properties = r.Properties[:end], r.Properties[end+1:]
	}
	return *r, nil
}
