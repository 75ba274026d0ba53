package sqlstore

import (
	"database/sql"
	"fmt"
	"strings"

	"github.com/kfka-go/eventlog/kfka"
)

// recordColumns are what a recordScanner reads before the payload. The text
// comes as one value, because each column costs the driver an allocation. No
// part of it can hold a line feed.
func recordColumns(s Syntax) string {
	return "seq, time_us, " + s.Lines("id", "topic", "type", "encoding", "properties")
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
	r := &s.rec
	if err := rows.Scan(s.dest...); err != nil {
		return kfka.Record{}, err
	}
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
