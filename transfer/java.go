package transfer

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/klauspost/compress/gzip"

	"github.com/kfka-go/eventlog/internal/retry"
	"github.com/kfka-go/eventlog/kfka"
)

// Java writers commit out of key order, so following looks back as well as ahead.
const (
	aheadEvery = 200 * time.Millisecond
	backEvery  = 2 * time.Second
	backOver   = time.Minute
	allEvery   = 10 * time.Minute
)

// JavaImport publishes the table of the Java library ethlo/kfka, of any version,
// on a log. It only reads that table. Messages keep their IDs, so it can be run
// again at any time, and adds only what is missing.
type JavaImport struct {
	// DB is the URL of the old database, and Table is "kfka" if empty.
	DB, Table string
	Manager   *kfka.Manager
	Progress  func(Report)
}

// Run imports every row once.
func (j JavaImport) Run(ctx context.Context) (Report, error) {
	report, _, err := j.pass(ctx, "", nil)
	return report, err
}

// Follow imports every row, and then new ones until ctx ends. A row that commits
// behind others is found within 2 seconds, or 10 minutes if it is over a minute behind.
func (j JavaImport) Follow(ctx context.Context) error {
	type mark struct {
		at       time.Time
		position string
	}
	var marks []mark // the first is at least backOver old, or the first there was
	var lastBack, lastAll time.Time
	for position := ""; ; {
		from, now := position, time.Now()
		if now.Sub(lastAll) > allEvery {
			from, lastAll = "", now
		} else if now.Sub(lastBack) > backEvery {
			from, lastBack = marks[0].position, now
		}
		_, positions, err := j.pass(ctx, from, nil)
		if err != nil && (marks == nil || errors.Is(err, kfka.ErrInvalidMessage) || errors.Is(err, kfka.ErrIDConflict) || errors.Is(err, kfka.ErrClosed)) {
			return err
		}
		if err != nil { // readers depend on this feed, so it outlasts an outage
			if err := retry.Sleep(ctx, backEvery); err != nil {
				return err
			}
			j.Manager.Logger().Warn("kfka: the import has failed, and keeps trying", "error", err)
			continue
		}
		j.Progress = nil  // it is for the first pass
		if marks == nil { // rows that were open during the first pass lie near its end
			marks = []mark{{now, append([]string{""}, positions...)[max(len(positions)-10, 0)]}}
		}
		if len(positions) > 0 {
			position = positions[len(positions)-1]
		}
		for marks = append(marks, mark{time.Now(), position}); now.Sub(marks[1].at) > backOver; {
			marks = marks[1:]
		}
		if err := retry.Sleep(ctx, aheadEvery); err != nil {
			return err
		}
	}
}

// Difference is what [JavaImport.Verify] has found.
type Difference struct {
	Rows      int64 `json:"rows"`
	Missing   int64 `json:"missing"`
	Different int64 `json:"different"`
	// OnlyInLog have been published there, or evicted from the old table.
	OnlyInLog int64    `json:"only_in_log"`
	Examples  []string `json:"examples"` // IDs of the first few that are missing or different
}

// Verify compares every row with its message, and writes nothing.
func (j JavaImport) Verify(ctx context.Context) (d Difference, err error) {
	_, _, err = j.pass(ctx, "", func(ctx context.Context, want []kfka.Message) error {
		ids := make([]string, len(want))
		for i := range want {
			ids[i] = want[i].ID
		}
		stored, err := j.Manager.GetAll(ctx, ids)
		for _, w := range want {
			got, found := stored[w.ID]
			d.Rows++
			switch {
			case !found:
				d.Missing++
			case got.Topic != w.Topic || got.Type != w.Type || !got.Time.Equal(w.Time) || !maps.Equal(got.Properties, w.Properties) || !bytes.Equal(got.Payload, w.Payload):
				d.Different++
			default:
				continue
			}
			if len(d.Examples) < 10 {
				d.Examples = append(d.Examples, w.ID)
			}
		}
		return err
	})
	stats, statsErr := j.Manager.Stats(ctx)
	d.OnlyInLog = stats.Count - d.Rows + d.Missing
	return d, errors.Join(err, statsErr)
}

// pass reads the rows after a position, and returns the position after each batch.
func (j JavaImport) pass(ctx context.Context, from string, take func(context.Context, []kfka.Message) error) (Report, []string, error) {
	sink := &LogSink{Manager: j.Manager, take: take}
	source := &javaSource{TableSource: &TableSource{DB: j.DB, Table: cmp.Or(j.Table, "kfka")}, from: from, sink: sink}
	report, err := Task{Source: source, Sinks: []Sink{sink}, Progress: j.Progress}.Run(ctx)
	return report, source.positions, err
}

// javaSource sets up its sink once it knows the table's columns.
type javaSource struct {
	*TableSource
	from      string
	sink      *LogSink
	positions []string
}

func (s *javaSource) Open(ctx context.Context, _ string) (Schema, error) {
	db, err := openDatabase(s.DB, false)
	if err != nil {
		return Schema{}, err
	}
	s.db = db
	if err := errors.Join(s.describe(ctx), db.Close()); err != nil {
		return Schema{}, err
	}
	at, err := s.schema.findAll([]string{"timestamp", "payload", "topic", "type"})
	counter, noCounter := s.schema.Find("id")
	id, noID := s.schema.Find("message_id")
	if err != nil || noCounter != nil && noID != nil {
		return Schema{}, fmt.Errorf("it is not a table of Java kfka: %w", cmp.Or(err, noID))
	}
	if noID != nil { // up to 0.5
		id = counter
	}
	order := counter // up to 1.2
	if noCounter != nil || slices.Equal(s.schema.Key, []string{s.schema.Columns[id].Name}) && s.schema.Columns[id].Kind == Bytes {
		order = id
	}
	s.Key = []string{s.schema.Columns[order].Name}
	s.sink.Mapping = Mapping{TopicColumn: "topic", TypeColumn: "type", IDColumn: s.schema.Columns[id].Name, PayloadColumn: "payload"}
	for i, c := range s.schema.Columns {
		if i != id && i != order && !slices.Contains(at, i) {
			s.sink.Mapping.PropertyColumns = append(s.sink.Mapping.PropertyColumns, c.Name)
		}
	}
	s.sink.finish = func(row Row, msg *kfka.Message) error {
		millis, err := strconv.ParseInt(string(row.Values[at[0]]), 10, 64)
		if err != nil {
			return fmt.Errorf("the timestamp %q is not in milliseconds", row.Values[at[0]])
		}
		msg.Time = time.UnixMilli(millis)
		msg.Payload, err = unpackJava(msg.Payload, s.sink.Manager.MaxPayload())
		return err
	}
	return s.TableSource.Open(ctx, s.from)
}

func (s *javaSource) Next(ctx context.Context) (Batch, error) {
	batch, err := s.TableSource.Next(ctx)
	if batch.Position != "" {
		s.positions = append(s.positions, batch.Position)
	}
	return batch, err
}

// unpackJava recognises Java kfka's compression, which no column marks: a length
// of 4 bytes, and a gzip stream of just that length. Anything else is left as it is.
func unpackJava(stored []byte, limit int) ([]byte, error) {
	if len(stored) < 4 || !strings.HasPrefix(string(stored[4:min(len(stored), 7)]), "\x1f\x8b\x08") {
		return stored, nil
	}
	length := int64(binary.BigEndian.Uint32(stored))
	var payload []byte
	r, err := gzip.NewReader(bytes.NewReader(stored[4:]))
	if err == nil {
		payload, err = io.ReadAll(io.LimitReader(r, min(length, int64(limit))+1))
	}
	switch {
	case err == nil && len(payload) > limit && length > int64(limit):
		return nil, fmt.Errorf("%w: the payload unpacks to %d bytes, over the limit of %d", kfka.ErrInvalidMessage, length, limit)
	case err == nil && int64(len(payload)) == length:
		return payload, nil
	}
	return stored, nil
}
