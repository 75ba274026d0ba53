package transfer

import (
	"bytes"
	"context"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/stdlib"

	"github.com/kfka-go/eventlog/migrations"
)

// maxArguments is below every database's limit for one statement.
const maxArguments = 30_000

// insertion prepares to write rows, which are given as one run of values.
func (t *TableSink) insertion(values []Value) write {
	if t.Mode == Fastest && t.db.dialect == migrations.Postgres && !t.Upsert {
		text := copyText(t.columns, values)
		return func(ctx context.Context) error { return t.copy(ctx, text) }
	}
	args, width := t.arguments(values), len(t.columns)
	rows := max(maxArguments/width, 1)
	if t.Mode == Prepared || t.Mode == Fastest && t.db.dialect == migrations.SQLite {
		rows = 1
	}
	return func(ctx context.Context) error {
		for part := range slices.Chunk(args, rows*width) {
			if err := t.insert(ctx, part); err != nil {
				return err
			}
		}
		return nil
	}
}

// insert keeps the last statement prepared, since most batches have the same number of rows.
func (t *TableSink) insert(ctx context.Context, args []any) (err error) {
	if t.preparedFor != len(args) {
		t.unprepare()
		if t.prepared, err = t.conn.PrepareContext(ctx, t.insertText(len(args)/len(t.columns))); err != nil {
			return err
		}
		t.preparedFor = len(args)
	}
	_, err = t.prepared.ExecContext(ctx, args...)
	return err
}

func (t *TableSink) unprepare() {
	if t.prepared != nil {
		_ = t.prepared.Close() // its connection may have broken
	}
	t.prepared, t.preparedFor = nil, 0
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
	incoming := "excluded.%s"
	if t.db.dialect == migrations.MySQL {
		incoming = "VALUES(%s)"
	}
	var key, changes []string
	for i, c := range t.columns {
		name := t.db.quote(c.Name)
		if slices.Contains(t.key, i) {
			key = append(key, name)
		}
		changes = append(changes, name+" = "+fmt.Sprintf(incoming, name))
	}
	if t.db.dialect == migrations.MySQL {
		return b.String() + " ON DUPLICATE KEY UPDATE " + strings.Join(changes, ", ")
	}
	return b.String() + " ON CONFLICT (" + strings.Join(key, ", ") + ") DO UPDATE SET " + strings.Join(changes, ", ")
}

func (t *TableSink) copy(ctx context.Context, text []byte) error {
	return t.conn.Raw(func(conn any) error {
		_, err := conn.(*stdlib.Conn).Conn().PgConn().CopyFrom(ctx, bytes.NewReader(text), "COPY "+t.into()+" FROM STDIN")
		return err
	})
}

var copyEscapes = strings.NewReplacer(`\`, `\\`, "\n", `\n`, "\r", `\r`, "\t", `\t`)

// copyText spells rows in COPY's text format, in which the server parses each value as its column's type.
func copyText(columns []Column, values []Value) []byte {
	size := 0
	for _, v := range values {
		size += 2*len(v) + 4
	}
	text := make([]byte, 0, size)
	for row := range slices.Chunk(values, len(columns)) {
		for i, v := range row {
			switch kind := columns[i].Kind; {
			case v == nil:
				text = append(text, `\N`...)
			case kind == Bytes:
				text = hex.AppendEncode(append(text, `\\x`...), v)
			case kind == Text, kind == JSON:
				text = append(text, copyEscapes.Replace(string(v))...)
			default:
				text = append(text, v...)
			}
			text = append(text, '\t')
		}
		text[len(text)-1] = '\n'
	}
	return text
}
