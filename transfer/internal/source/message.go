package source

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/kfka-go/eventlog/internal/app/wire"
	"github.com/kfka-go/eventlog/internal/base/props"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/transfer/internal/data"
)

// messageShape is how a log's messages become rows.
type messageShape struct {
	properties, fields []string // by their names in the message
	// shadowed are the places in [data.KeyColumns] of the columns whose names a property or a field has taken.
	shadowed []int
	kept     []int // the places of the columns that have been asked for, or nil for all
}

// shapeOf gives the schema its columns and its key.
func shapeOf(l *Log, s *data.Schema) (shape messageShape, err error) {
	s.Columns = slices.Clone(data.MessageColumns)
	var names []string
	for _, given := range slices.Concat(l.Properties, l.Fields) {
		column, name, isRenamed := strings.Cut(given, "=")
		if !isRenamed {
			name = column
		}
		if data.Has(s.Columns, column) {
			return shape, fmt.Errorf("there is a column %q already; give this one another name, as in my_%[1]s=%s", column, name)
		}
		s.Columns = append(s.Columns, data.Column{Name: column})
		names = append(names, name)
	}
	shape.properties, shape.fields = names[:len(l.Properties)], names[len(l.Properties):]
	for i, c := range data.KeyColumns {
		if data.Has(s.Columns, c.Name) {
			shape.shadowed = append(shape.shadowed, i)
		} else {
			s.Columns = append(s.Columns, c)
		}
	}
	shape.kept, err = data.FindAll(*s, l.Columns)
	if shape.kept != nil {
		s.Columns = data.Pick(s.Columns, shape.kept)
		for i := range s.Columns {
			s.Columns[i].Optional = false
		}
	}
	if data.Has(s.Columns, "seq") {
		s.Key = []string{"seq"}
	}
	return shape, err
}

func (m messageShape) row(msg kfka.Message) data.Row {
	row := data.Row{Number: msg.Seq, Values: []data.Value{
		strconv.AppendInt(nil, msg.Seq, 10), data.Value(msg.ID), data.Value(msg.Topic), data.Value(msg.Type),
		msg.Time.AppendFormat(nil, data.DateTimeLayout), data.Value(props.Encode(msg.Properties)), append(data.Value{}, msg.Payload...),
	}}
	for _, name := range m.properties {
		var v data.Value
		if value, has := msg.Properties[name]; has {
			v = data.Value(value)
		}
		row.Values = append(row.Values, v)
	}
	var fields []data.Value
	fields, row.Err = m.fieldsOf(msg)
	row.Values = append(row.Values, fields...)
	for i, v := range keyValues(msg) {
		if !slices.Contains(m.shadowed, i) {
			row.Values = append(row.Values, v)
		} else if v != nil && m.kept == nil {
			const shadowed = "it has a %s, but a property or a field has that column; rename that, as in my_%[1]s=%[1]s"
			row.Err = fmt.Errorf(shadowed, data.KeyColumns[i].Name)
		}
	}
	if m.kept != nil {
		row.Values = data.Pick(row.Values, m.kept)
	}
	return row
}

func (m messageShape) fieldsOf(msg kfka.Message) ([]data.Value, error) {
	fields := make([]data.Value, len(m.fields))
	if len(fields) == 0 || msg.Tombstone && len(msg.Payload) == 0 {
		return fields, nil
	}
	err := wire.Members(msg.Payload, func(name, value []byte) error {
		for i, wanted := range m.fields {
			if wanted == string(name) {
				fields[i] = wire.Content(value)
			}
		}
		return nil
	})
	if err != nil {
		return fields, fmt.Errorf("the payload: %w", err)
	}
	return fields, nil
}

// keyValues returns the values of [data.KeyColumns].
func keyValues(msg kfka.Message) [3]data.Value {
	var key, version, tombstone data.Value
	if msg.Key != "" {
		key = data.Value(msg.Key)
	}
	if msg.Version != 0 {
		version = strconv.AppendInt(nil, msg.Version, 10)
	}
	if msg.Tombstone {
		tombstone = data.Value("1")
	}
	return [...]data.Value{key, version, tombstone}
}
