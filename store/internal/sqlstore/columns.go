package sqlstore

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/kfka-go/eventlog/store/contract"
)

// Column holds one part of a record. It has one of Integer, Text and Bytes.
type Column struct {
	Name    string
	Integer func(*contract.Record) int64
	Text    func(*contract.Record) *string
	Bytes   func(*contract.Record) []byte
	// set takes an integer that is read among the lines.
	set func(*contract.Record, int64)
	// ofKey says that the column's default suits a record without a key.
	ofKey bool
}

// columns hold a record in each of the tables messages, staged, scheduled and rejected.
// Of the text columns only the last may have a line feed in it.
var columns = []Column{
	{Name: "size", Integer: func(r *contract.Record) int64 { return int64(r.Size()) }},
	{Name: "time_us", Integer: func(r *contract.Record) int64 { return r.Time.UnixMicro() }},
	{Name: "id", Text: func(r *contract.Record) *string { return &r.ID }},
	{Name: "topic", Text: func(r *contract.Record) *string { return &r.Topic }},
	{Name: "type", Text: func(r *contract.Record) *string { return &r.Type }},
	{Name: "encoding", Text: func(r *contract.Record) *string { return &r.Encoding }},
	{Name: "msg_key", ofKey: true, Text: func(r *contract.Record) *string { return &r.Key }},
	{
		Name: "key_version", ofKey: true,
		Integer: func(r *contract.Record) int64 { return r.Version },
		set:     func(r *contract.Record, n int64) { r.Version = n },
	},
	{Name: "tombstone", ofKey: true, Integer: tombstoneOf, set: func(r *contract.Record, n int64) { r.Tombstone = n != 0 }},
	{Name: "properties", Text: func(r *contract.Record) *string { return &r.Properties }},
	{Name: "payload", Bytes: payloadOf},
}

func tombstoneOf(r *contract.Record) int64 {
	if r.Tombstone {
		return 1
	}
	return 0
}

func payloadOf(r *contract.Record) []byte {
	if r.Payload == nil {
		return []byte{} // drivers send nil as NULL
	}
	return r.Payload
}

// Layout is the columns that an INSERT names.
type Layout struct {
	Columns []Column
	// List has their names, and Placeholders one for each, after a comma.
	List, Placeholders string
}

func newLayout(columns []Column) *Layout {
	return &Layout{Columns: columns, List: strings.Join(columnNames(columns), ", "), Placeholders: strings.Repeat(",?", len(columns))}
}

var (
	keyed   = newLayout(columns)
	unkeyed = newLayout(slices.DeleteFunc(slices.Clone(columns), func(c Column) bool { return c.ofKey }))
	// Layouts are all that LayoutOf returns.
	Layouts = []*Layout{keyed, unkeyed}

	// lineColumns are read as the lines of one value.
	lineColumns = slices.DeleteFunc(slices.Clone(columns), func(c Column) bool { return c.Text == nil && c.set == nil })
	lineNames   = columnNames(lineColumns)
)

// LayoutOf leaves out the columns of keys if it can, so that only those who use keys pay for them.
func LayoutOf(recs []contract.Record) *Layout {
	for i := range recs {
		if recs[i].Key != "" {
			return keyed
		}
	}
	return unkeyed
}

func columnNames(columns []Column) (names []string) {
	for _, c := range columns {
		names = append(names, c.Name)
	}
	return names
}

// AppendArgs adds a record's value for each of the columns.
func (l *Layout) AppendArgs(args []any, s Syntax, r *contract.Record) []any {
	for _, c := range l.Columns {
		switch {
		case c.Text != nil:
			args = append(args, s.Text(*c.Text(r)))
		case c.Integer != nil:
			args = append(args, c.Integer(r))
		default:
			args = append(args, c.Bytes(r))
		}
	}
	return args
}

// insert adds records to a table. values writes what record i has in the extra columns.
func (s *Store) insert(ctx context.Context, q Querier, table, extra string, recs []contract.Record, values func(b *builder, i int)) error {
	chunks, err := s.engine.Split(recs)
	if err != nil {
		return err
	}
	done := 0
	for _, chunk := range chunks {
		layout := LayoutOf(chunk)
		b := s.build("INSERT INTO ", table, " (", extra, ", ", layout.List, ") VALUES ")
		for i := range chunk {
			if i > 0 {
				b.sql(",")
			}
			values(b.sql("("), done+i)
			b.sql(layout.Placeholders, ")")
			b.args = layout.AppendArgs(b.args, s.engine, &chunk[i])
		}
		if err := execAll(ctx, q, b); err != nil {
			return err
		}
		done += len(chunk)
	}
	return nil
}

func fromMicros(us int64) time.Time { return time.UnixMicro(us).UTC() }
