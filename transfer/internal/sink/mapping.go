package sink

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/kfka-go/eventlog/internal/app/wire"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/transfer/internal/data"
)

// Mapping says how a row becomes a message. The zero Mapping takes rows that have
// a message's own columns, as the rows of a log and of kfka read --json have.
type Mapping struct {
	// Topic and Type are fixed, unless their columns are named.
	Topic       string `json:"topic,omitempty"`
	TopicColumn string `json:"topic_column,omitempty"`
	Type        string `json:"type,omitempty"`
	TypeColumn  string `json:"type_column,omitempty"`
	// KeyColumn holds the message's key. A row where it is NULL has none.
	KeyColumn     string `json:"key_column,omitempty"`
	VersionColumn string `json:"version_column,omitempty"`
	// TombstoneColumn holds true or false. With a KeyColumn it is by default the column named tombstone.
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

// IsZero reports whether nothing is set.
func (m Mapping) IsZero() bool {
	if len(m.PropertyColumns) == 0 {
		m.PropertyColumns = nil
	}
	return reflect.ValueOf(m).IsZero()
}

// none is the place of a column that the rows do not have.
const none = -1

// mapper makes messages of rows.
type mapper struct {
	Mapping
	schema data.Schema
	// areMessages says that the rows have a message's own columns.
	areMessages bool
	// These are the places of the columns with each part of a message.
	topic, key, version, tombstone, typ, id, time, payload, base64, allProperties int
	properties                                                                    []int
}

func newMapper(mapping Mapping, s data.Schema) (m mapper, err error) {
	m = mapper{Mapping: mapping, schema: s, areMessages: mapping.IsZero()}
	find := func(column, ownName string) int {
		if m.areMessages && data.Has(s.Columns, ownName) {
			column = ownName
		}
		if column == "" {
			return none
		}
		i, problem := s.Find(column)
		err = errors.Join(err, problem)
		return i
	}
	m.topic, m.typ = find(m.TopicColumn, "topic"), find(m.TypeColumn, "type")
	m.id, m.time = find(m.IDColumn, "id"), find(m.TimeColumn, "time")
	m.payload, m.base64 = find(m.PayloadColumn, "payload"), find("", "payload_base64")
	m.allProperties = find("", "properties")
	m.key, m.version = find(m.KeyColumn, "key"), find(m.VersionColumn, "version")
	m.tombstone = find(m.TombstoneColumn, "tombstone")
	if m.key != none && m.tombstone == none {
		m.tombstone, _ = s.Find("tombstone")
	}
	if m.areMessages {
		err = cmp.Or(checkMessageColumns(s.Columns), err)
	}
	if err == nil && m.topic == none && m.Topic == "" {
		err = errors.New("give a topic or a topic column")
	}
	if err == nil {
		m.properties, err = data.FindAll(s, m.PropertyColumns)
	}
	return m, err
}

func checkMessageColumns(columns []data.Column) error {
	for i, c := range columns {
		switch {
		case data.Has(columns[:i], c.Name):
			return fmt.Errorf("two columns are called %q, in different letter cases, so it is not clear which is the message's", c.Name)
		case data.Has(data.MessageColumns, c.Name), data.Has(data.KeyColumns, c.Name), strings.EqualFold(c.Name, "payload_base64"):
		default:
			return fmt.Errorf("the column %q is no part of a message; give a topic or a topic column, to map the rows", c.Name)
		}
	}
	return nil
}

// value returns nil for NULL, and for a column that is not there.
func (m *mapper) value(row data.Row, i int) data.Value {
	if i == none {
		return nil
	}
	return data.Plain(row.Values[i], &m.schema.Columns[i])
}

func (m *mapper) text(row data.Row, i int, otherwise string) string {
	if v := m.value(row, i); v != nil {
		return string(v)
	}
	return otherwise
}

func (m *mapper) message(row data.Row) (msg kfka.Message, err error) {
	msg.Topic = m.text(row, m.topic, m.Topic)
	msg.Type = m.text(row, m.typ, m.Type)
	msg.Key = m.text(row, m.key, "")
	msg.ID = m.text(row, m.id, "")
	if msg.ID == "" {
		msg.ID = m.derivedID(row, msg.Topic)
	}
	var errs [5]error
	msg.Version, errs[0] = wire.ParseVersion(m.text(row, m.version, ""))
	msg.Tombstone, errs[1] = wire.ParseTombstone(m.text(row, m.tombstone, ""))
	msg.Time, errs[2] = m.timeOf(row)
	msg.Properties, errs[3] = m.propertiesOf(row)
	msg.Payload, errs[4] = m.payloadOf(row)
	return msg, cmp.Or(errs[:]...)
}

func (m *mapper) timeOf(row data.Row) (t time.Time, err error) {
	if when := m.text(row, m.time, ""); when != "" {
		t, err = data.ParseTime(when)
	}
	if err != nil {
		return t, fmt.Errorf("column %q: %w", m.schema.Columns[m.time].Name, err)
	}
	return t, nil
}

func (m *mapper) payloadOf(row data.Row) ([]byte, error) {
	payload, encoded := m.value(row, m.payload), m.text(row, m.base64, "")
	switch {
	case encoded != "" && len(payload) > 0:
		return nil, errors.New("it has both payload and payload_base64")
	case encoded != "":
		return base64.StdEncoding.DecodeString(encoded)
	case m.areMessages && payload != nil && m.schema.Columns[m.payload].Kind == data.Bool:
		return data.AppendJSONValue(nil, payload, data.Bool), nil
	case m.areMessages || m.payload != none:
		return payload, nil
	}
	// A repeat is compared with the message that the log holds, in which a field that a row lacks has always been null.
	return data.AppendJSON(make([]byte, 0, 256), m.schema.Columns, row, data.AbsentIsNull)
}

func (m *mapper) propertiesOf(row data.Row) (map[string]string, error) {
	properties := map[string]string{}
	if all := m.value(row, m.allProperties); len(all) > 0 {
		if err := wire.Properties(all, properties); err != nil {
			return nil, fmt.Errorf(`column "properties": %w`, err)
		}
	}
	for n, i := range m.properties {
		if v := m.value(row, i); v != nil {
			properties[m.PropertyColumns[n]] = string(v)
		}
	}
	return properties, nil
}

// derivedID is the same for the same row of the same source. Equal rows without
// a key differ by their place. It begins with the first value, so that rows in key
// order fill the index of IDs in order, and not at random.
func (m *mapper) derivedID(row data.Row, topic string) string {
	text := append(make([]byte, 0, 512), m.schema.Origin...)
	text = append(text, 0)
	text = append(text, topic...)
	lead := row.Number
	if len(m.schema.Key) > 0 {
		lead, _ = strconv.ParseInt(string(row.Values[0]), 10, 64)
	}
	for i, v := range row.Values {
		if v == nil && m.schema.Columns[i].Optional {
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
