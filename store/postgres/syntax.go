package postgres

import (
	"fmt"
	"strings"

	"github.com/kfka-go/eventlog/internal/props"
	"github.com/kfka-go/eventlog/migrations"
	"github.com/kfka-go/eventlog/store/internal/sqlstore"
)

// indexedCharacters is how much of a property's value its index holds.
const indexedCharacters = 200

type syntax struct{}

func (syntax) Dialect() migrations.Dialect { return migrations.Postgres }

func (syntax) Text(s string) any { return s }

func (syntax) Lines(columns ...string) string {
	return `concat_ws(E'\n', ` + strings.Join(columns, ", ") + ")"
}

func (syntax) Now() string { return "(EXTRACT(EPOCH FROM clock_timestamp()) * 1000000)::bigint" }

func (syntax) ReadOnly() string { return "current_setting('transaction_read_only') = 'on'" }

// literal means the same whatever standard_conforming_strings is, and holds no
// question mark that could be taken for a placeholder.
var literal = strings.NewReplacer(`\`, `\\`, `'`, `''`, `?`, `\x3f`)

func (syntax) Property(name string) string {
	return fmt.Sprintf(`(CASE WHEN strpos(properties, E'%[1]s') > 0 THEN split_part(split_part(properties, E'%[1]s', 2), '"', 1) END)`,
		literal.Replace(props.Opening(name)))
}

func (s syntax) IndexKey(ix sqlstore.Index, escaped string) (string, any) {
	return fmt.Sprintf("left(%s, %d)", s.Property(ix.Property), indexedCharacters), fmt.Sprintf("%.*s", indexedCharacters, escaped)
}

func (s syntax) CreateIndex(t sqlstore.Tables, ix sqlstore.Index) []string {
	return []string{s.createIndex(t, ix, "")}
}

func (s syntax) createIndex(t sqlstore.Tables, ix sqlstore.Index, manner string) string {
	key, _ := s.IndexKey(ix, "")
	return fmt.Sprintf("CREATE INDEX %sIF NOT EXISTS %s ON %s (%s, seq)", manner, ix.Name, t.Messages, key)
}

func (syntax) ListIndexes(t sqlstore.Tables) string {
	return "SELECT relname::text FROM pg_index JOIN pg_class ON oid = indexrelid " +
		"WHERE indisvalid AND indrelid = E'" + literal.Replace(t.Messages) + "'::regclass"
}

// UseIndex is empty because PostgreSQL has no hints.
func (syntax) UseIndex(string) string { return "" }

func (syntax) DeleteByKey(table, keys string) string {
	return "DELETE FROM " + table + " WHERE seq IN (" + keys + ")"
}

func (syntax) UpdateByKey(table string) string { return table }
