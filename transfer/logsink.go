package transfer

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"

	"github.com/kfka-go/eventlog/internal/app/wire"
	"github.com/kfka-go/eventlog/internal/base/hidden"
	corewrite "github.com/kfka-go/eventlog/internal/core/write"
	"github.com/kfka-go/eventlog/kfka"
)

// Mapping says how a row becomes a message. The zero Mapping takes rows that have
// a message's own columns, as a log's and those of kfka read --json have.
type Mapping struct {
	// Topic and Type are fixed, unless their columns are named.
	Topic       string `json:"topic,omitempty"`
	TopicColumn string `json:"topic_column,omitempty"`
	Type        string `json:"type,omitempty"`
	TypeColumn  string `json:"type_column,omitempty"`
	// KeyColumn holds the message's key. A row where it is NULL has none.
	KeyColumn     string `json:"key_column,omitempty"`
	VersionColumn string `json:"version_column,omitempty"`
	// TombstoneColumn holds true or false. With a KeyColumn it is by default the one named tombstone.
	TombstoneColumn string `json:"tombstone_column,omitempty"`
	// Without IDColumn the ID is derived from the row, so that it is never published twice.
	IDColumn string `json:"id_column,omitempty"`
	// TimeColumn holds dates or times. Without it the time is now.
	TimeColumn string `json:"time_column,omitempty"`
	// PropertyColumns each become a property, unless NULL.
	PropertyColumns []string `json:"property_columns,omitempty"`
	// Without PayloadColumn the payload is the whole row as a JSON object.
	PayloadColumn string `json:"payload_column,omitempty"`
}

func (m Mapping) isZero() bool {
	if len(m.PropertyColumns) == 0 {
		m.PropertyColumns = nil
	}
	return reflect.ValueOf(m).IsZero()
}

// LogSink publishes each row as a message, in order.
type LogSink struct {
	Manager *kfka.Manager
	Mapping Mapping

	schema     Schema
	dryRun     bool
	at         struct{ topic, key, version, tombstone, typ, id, time, payload, base64, properties int } // -1 for none
	named      []int
	keyed, own bool // the rows have a key; they are messages
	// finish, if set, completes each message; take, if set, gets them in place of the log.
	finish func(Row, *kfka.Message) error
	take   taker
}

type taker func(context.Context, []kfka.Message) error

func (l *LogSink) String() string { return "log" }

// Open implements [Sink].
func (l *LogSink) Open(_ context.Context, s Schema, start Start) (err error) {
	l.schema, l.dryRun, l.keyed = s, start.DryRun, len(s.Key) > 0
	m, own := l.Mapping, l.Mapping.isZero()
	l.own = own
	find := func(column, ownName string) int {
		if own {
			i, _ := s.Find(ownName)
			return i
		}
		i, problem := s.Find(column)
		if column != "" {
			err = errors.Join(err, problem)
		}
		return i
	}
	at := &l.at
	at.topic, at.typ, at.id, at.time = find(m.TopicColumn, "topic"), find(m.TypeColumn, "type"), find(m.IDColumn, "id"), find(m.TimeColumn, "time")
	at.payload, at.base64, at.properties = find(m.PayloadColumn, "payload"), find("", "payload_base64"), find("", "properties")
	at.key, at.version, at.tombstone = find(m.KeyColumn, "key"), find(m.VersionColumn, "version"), find(m.TombstoneColumn, "tombstone")
	if at.key >= 0 && at.tombstone < 0 {
		at.tombstone, _ = s.Find("tombstone")
	}
	ofMessage := Schema{Columns: slices.Concat(messageColumns, keyColumns)}
	for _, c := range s.Columns {
		if own && !ofMessage.has(c.Name) && c.Name != "payload_base64" {
			return fmt.Errorf("the column %q is no part of a message; give a topic or a topic column, to map the rows", c.Name)
		}
	}
	if err == nil && at.topic < 0 && m.Topic == "" {
		err = errors.New("give a topic or a topic column")
	}
	if err == nil {
		l.named, err = s.findAll(m.PropertyColumns)
	}
	return err
}

// Write implements [Sink].
func (l *LogSink) Write(ctx context.Context, rows []Row) error { return prepareAndWrite(ctx, l, rows) }

func (l *LogSink) prepare(rows []Row) (write, error) {
	msgs, prepared := make([]kfka.Message, len(rows)), make([]corewrite.Prepared, len(rows))
	hasVersions := l.at.version >= 0 && slices.ContainsFunc(rows, func(row Row) bool { return row.Values[l.at.version] != nil })
	for i, row := range rows {
		err := l.fill(&msgs[i], row)
		if err == nil && (l.take != nil || hasVersions) {
			err = l.Manager.Validate(msgs[i])
		} else if err == nil {
			prepared[i], err = hidden.In(l.Manager).Config().Prepare(msgs[i])
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", l.schema.describe(row), err)
		}
	}
	return func(ctx context.Context) (err error) {
		switch {
		case l.take != nil:
			err = l.take(ctx, msgs)
		case l.dryRun:
		case hasVersions:
			_, err = hidden.In(l.Manager).Import(ctx, msgs)
		default:
			_, err = hidden.In(l.Manager).Writer().PublishPrepared(ctx, prepared)
		}
		return err
	}, nil
}

func (l *LogSink) fill(msg *kfka.Message, row Row) (err error) {
	value := func(i int, otherwise string) string {
		if i < 0 || row.Values[i] == nil {
			return otherwise
		}
		return string(row.Values[i])
	}
	msg.Topic, msg.Type = value(l.at.topic, l.Mapping.Topic), value(l.at.typ, l.Mapping.Type)
	msg.Key = value(l.at.key, "")
	msg.Version, err = wire.ParseVersion(value(l.at.version, ""))
	if err != nil {
		return err
	}
	msg.Tombstone, err = wire.ParseTombstone(value(l.at.tombstone, ""))
	if err != nil {
		return err
	}
	if msg.ID = value(l.at.id, ""); msg.ID == "" {
		msg.ID = l.derivedID(row, msg.Topic)
	}
	if when := value(l.at.time, ""); when != "" {
		if msg.Time, err = parseTime(when); err != nil {
			return fmt.Errorf("column %q: %w", l.schema.Columns[l.at.time].Name, err)
		}
	}
	if msg.Properties, err = l.properties(row); err != nil {
		return err
	}
	switch encoded := value(l.at.base64, ""); {
	case encoded != "":
		msg.Payload, err = base64.StdEncoding.DecodeString(encoded)
	case l.at.payload >= 0:
		msg.Payload = row.Values[l.at.payload]
	case !l.own:
		msg.Payload, err = l.schema.appendJSON(make([]byte, 0, 256), row)
	}
	if err == nil && l.finish != nil {
		err = l.finish(row, msg)
	}
	return err
}

func (l *LogSink) properties(row Row) (map[string]string, error) {
	properties := map[string]string{}
	if i := l.at.properties; i >= 0 && len(row.Values[i]) > 0 {
		if err := wire.Properties(row.Values[i], properties); err != nil {
			return nil, fmt.Errorf(`column "properties": %w`, err)
		}
	}
	for n, i := range l.named {
		if row.Values[i] != nil {
			properties[l.Mapping.PropertyColumns[n]] = string(row.Values[i])
		}
	}
	return properties, nil
}

// derivedID is the same for the same row of the same source. Equal rows without
// a key differ by their place. It begins with the first value, so that rows in key
// order fill the index of IDs in order, and not at random.
func (l *LogSink) derivedID(row Row, topic string) string {
	text := append(append(append(make([]byte, 0, 512), l.schema.Origin...), 0), topic...)
	lead := row.Number
	if l.keyed {
		lead, _ = strconv.ParseInt(string(row.Values[0]), 10, 64)
	}
	for i, v := range row.Values {
		if v == nil && l.schema.Columns[i].optional {
			continue
		}
		length := int64(len(v))
		if v == nil {
			length = -1
		}
		text = append(binary.AppendVarint(text, length), v...)
	}
	sum := sha256.Sum256(text)
	return fmt.Sprintf("row-%09d-%s", lead, base64.RawURLEncoding.EncodeToString(sum[:15]))
}

// Close implements [Sink].
func (l *LogSink) Close() error { return nil }
