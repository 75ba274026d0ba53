package sqlstore

import (
	"database/sql"

	"github.com/kfka-go/eventlog/kfka"
)

// recordColumns are what a recordScanner reads before the payload.
const recordColumns = "seq, time_us, id, topic, type, encoding, properties"

// recordScanner reads rows into records.
type recordScanner struct {
	rec    kfka.Record
	micros int64
	dest   []any
}

func newRecordScanner() *recordScanner {
	s := &recordScanner{}
	r := &s.rec
	s.dest = []any{&r.Seq, &s.micros, &r.ID, &r.Topic, &r.Type, &r.Encoding, &r.Properties, &r.Payload}
	return s
}

func (s *recordScanner) scan(rows *sql.Rows) (kfka.Record, error) {
	err := rows.Scan(s.dest...)
	s.rec.Time = fromMicros(s.micros)
	return s.rec, err
}
