package sqlite

import (
	"fmt"
	"strings"

	"github.com/kfka-go/eventlog/internal/base/props"
	"github.com/kfka-go/eventlog/migrations"
	"github.com/kfka-go/eventlog/store/internal/sqlstore"
)

type syntax struct{ sqlstore.Plain }

func (syntax) Dialect() migrations.Dialect { return migrations.SQLite }

func (syntax) Text(s string) any { return s }

func (syntax) Lines(columns ...string) string { return strings.Join(columns, " || '\n' || ") }

func (syntax) ByteLength(text string) string { return "length(CAST(" + text + " AS BLOB))" }

// Now is empty because SQLite's clock is this host's, rounded to milliseconds.
func (syntax) Now() string { return "" }

func (syntax) Property(name string) string {
	opening := "'" + strings.ReplaceAll(props.Opening(name), "'", "''") + "'"
	rest := fmt.Sprintf("substr(properties, nullif(instr(properties, %[1]s), 0) + length(%[1]s))", opening)
	return fmt.Sprintf(`substr(%[1]s, 1, instr(%[1]s, '"') - 1)`, rest)
}

func (s syntax) IndexKey(ix sqlstore.Index, escaped string) (string, any) {
	return s.Property(ix.Property), escaped
}

func (s syntax) CreateIndex(t sqlstore.Tables, ix sqlstore.Index) []string {
	return []string{fmt.Sprintf("CREATE INDEX IF NOT EXISTS %s ON %s (%s)", ix.Name, t.Messages, s.Property(ix.Property))}
}

func (syntax) ListIndexes(t sqlstore.Tables) string {
	return "SELECT name FROM sqlite_master WHERE type = 'index' AND tbl_name = '" + t.Messages + "'"
}

func (syntax) UseIndex(name string) string {
	if name == "" {
		return " NOT INDEXED"
	}
	return " INDEXED BY " + name
}

func (syntax) DeleteByKey(table, keys string) string {
	return "DELETE FROM " + table + " WHERE seq IN (" + keys + ")"
}

func (syntax) UpdateByKey(table string) string { return table }

func (syntax) ReadOnly() string { return "0" }

func (syntax) Upsert(primaryKey, column string) (clause, offered string) {
	return sqlstore.OnConflict(primaryKey, column)
}
