package transfer

import (
	"bytes"
	"context"
	"encoding/hex"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/stdlib"

	"github.com/kfka-go/eventlog/migrations"
)

// maxArguments is below every database's limit for one statement.
const maxArguments = 30_000

// insert writes rows, which are given as one run of values.
func (t *TableSink) insert(ctx context.Context, values []Value) error {
	width := len(t.columns)
	switch {
	case t.Mode == Fastest && t.db.dialect == migrations.Postgres && !t.Upsert:
		return t.copy(ctx, values)
	case t.Mode == Prepared, t.Mode == Fastest && t.db.dialect == migrations.SQLite:
		stmt, err := t.conn.PrepareContext(ctx, t.insertText(1))
		if err != nil {
			return err
		}
		defer stmt.Close()
		for row := range slices.Chunk(values, width) {
			if _, err := stmt.ExecContext(ctx, t.arguments(row)...); err != nil {
				return err
			}
		}
		return nil
	}
	for rows := range slices.Chunk(values, max(maxArguments/width, 1)*width) {
		if _, err := t.conn.ExecContext(ctx, t.insertText(len(rows)/width), t.arguments(rows)...); err != nil {
			return err
		}
	}
	return nil
}

func (t *TableSink) arguments(values []Value) []any {
	args := make([]any, len(values))
	for i, v := range values {
		args[i] = t.db.argument(v, t.columns[i%len(t.columns)])
	}
	return args
}

func (t *TableSink) into() string {
	return t.db.quote(t.Table) + " (" + t.db.quoteAll(Schema{Columns: t.columns}.names()) + ")"
}

func (t *TableSink) insertText(rows int) string {
	var b strings.Builder
	b.WriteString("INSERT INTO " + t.into() + " VALUES (")
	for n := range rows * len(t.columns) {
		if n > 0 && n%len(t.columns) == 0 {
			b.WriteString("),(")
		} else if n > 0 {
			b.WriteByte(',')
		}
		b.WriteString(t.db.placeholder(n + 1))
	}
	if b.WriteByte(')'); !t.Upsert || t.careful {
		return b.String()
	}
	var key, changes []string
	for i, c := range t.columns {
		name := t.db.quote(c.Name)
		if slices.Contains(t.key, i) {
			key = append(key, name)
		}
		changes = append(changes, name+map[bool]string{true: " = VALUES(" + name + ")", false: " = excluded." + name}[t.db.dialect == migrations.MySQL])
	}
	if t.db.dialect == migrations.MySQL {
		return b.String() + " ON DUPLICATE KEY UPDATE " + strings.Join(changes, ", ")
	}
	return b.String() + " ON CONFLICT (" + strings.Join(key, ", ") + ") DO UPDATE SET " + strings.Join(changes, ", ")
}

var copyEscapes = strings.NewReplacer(`\`, `\\`, "\n", `\n`, "\r", `\r`, "\t", `\t`)

func (t *TableSink) copy(ctx context.Context, values []Value) error {
	return t.conn.Raw(func(conn any) error {
		data := &copyText{columns: t.columns, values: values}
		_, err := conn.(*stdlib.Conn).Conn().PgConn().CopyFrom(ctx, data, "COPY "+t.into()+" FROM STDIN")
		return err
	})
}

// copyText spells rows in COPY's text format, in which the server parses each value
// as its column's type. It does so as it is read, so the server works meanwhile.
type copyText struct {
	columns []Column
	values  []Value
	text    bytes.Buffer
}

func (c *copyText) Read(p []byte) (int, error) {
	for data := &c.text; data.Len() < min(len(p), 16<<10) && len(c.values) > 0; c.values = c.values[len(c.columns):] {
		for i, v := range c.values[:len(c.columns)] {
			switch kind := c.columns[i].Kind; {
			case v == nil:
				data.WriteString(`\N`)
			case kind == Bytes:
				data.Write(hex.AppendEncode(append(data.AvailableBuffer(), `\\x`...), v))
			case kind == Text, kind == JSON:
				data.WriteString(copyEscapes.Replace(string(v)))
			default:
				data.Write(v)
			}
			data.WriteByte('\t')
		}
		data.Bytes()[data.Len()-1] = '\n'
	}
	return c.text.Read(p)
}
