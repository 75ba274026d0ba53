package sqlstore

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/kfka-go/eventlog/store/contract"
)

// Column holds one part of a record. It has one of the three functions.
type Column struct {
	Name    string
	Integer func(*contract.Record) int64
	Text    func(*contract.Record) *string
	Bytes   func(*contract.Record) []byte
}

// Columns hold a record in each of the tables messages, staged and rejected.
// Of the text columns only the last may have a line feed in it.
var Columns = []Column{
	{Name: "size", Integer: func(r *contract.Record) int64 { return int64(r.Size()) }},
	{Name: "time_us", Integer: func(r *contract.Record) int64 { return r.Time.UnixMicro() }},
	{Name: "id", Text: func(r *contract.Record) *string { return &r.ID }},
	{Name: "topic", Text: func(r *contract.Record) *string { return &r.Topic }},
	{Name: "type", Text: func(r *contract.Record) *string { return &r.Type }},
	{Name: "encoding", Text: func(r *contract.Record) *string { return &r.Encoding }},
	{Name: "properties", Text: func(r *contract.Record) *string { return &r.Properties }},
	{Name: "payload", Bytes: payloadOf},
}

func payloadOf(r *contract.Record) []byte {
	if r.Payload == nil {
		return []byte{} // drivers send nil as NULL
	}
	return r.Payload
}

var (
	// ColumnList names the columns, for an INSERT.
	ColumnList = strings.Join(columnNames(Columns), ", ")
	// Placeholders has one for each of the columns, each after a comma.
	Placeholders = strings.Repeat(",?", len(Columns))

	textColumns = slices.DeleteFunc(slices.Clone(Columns), func(c Column) bool { return c.Text == nil })
	textNames   = columnNames(textColumns)
)

func columnNames(columns []Column) (names []string) {
	for _, c := range columns {
		names = append(names, c.Name)
	}
	return names
}

// AppendArgs adds a record's value for each of the columns.
func AppendArgs(args []any, s Syntax, r *contract.Record) []any {
	for _, c := range Columns {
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

// insert adds records to a table. values writes what record i has in the further columns.
func (s *Store) insert(ctx context.Context, q Querier, table, further string, recs []contract.Record, values func(b *builder, i int)) error {
	chunks, err := s.engine.Split(recs)
	if err != nil {
		return err
	}
	done := 0
	for _, chunk := range chunks {
		b := s.build("INSERT INTO ", table, " (", further, ", ", ColumnList, ") VALUES ")
		for i := range chunk {
			if i > 0 {
				b.sql(",")
			}
			values(b.sql("("), done+i)
			b.sql(Placeholders, ")")
			b.args = AppendArgs(b.args, s.engine, &chunk[i])
		}
		if err := execAll(ctx, q, b); err != nil {
			return err
		}
		done += len(chunk)
	}
	return nil
}

func fromMicros(us int64) time.Time { return time.UnixMicro(us).UTC() }
