package postgres

import (
	"fmt"
	"strings"

	"github.com/jmoiron/sqlx"

	"github.com/kfka-go/eventlog/internal/base/props"
	"github.com/kfka-go/eventlog/migrations"
	"github.com/kfka-go/eventlog/store/internal/sqlstore"
)

// indexedCharacters is how much of a property's value its index holds.
const indexedCharacters = 200

type syntax struct{}

func (syntax) Dialect() migrations.Dialect { return migrations.Postgres }

func (syntax) Bind(text string) string { return sqlx.Rebind(sqlx.DOLLAR, text) }

// Number is an argument, because pgx remembers each text that it has seen.
func (syntax) Number(n int64) sqlstore.Fragment { return sqlstore.Fragment{Text: "?", Args: []any{n}} }

// Limit hides the number from the planner. With stale statistics that would fetch and
// sort the whole range; with a limit that it cannot see, it picks the plan that starts soonest.
func (syntax) Limit(rows int) sqlstore.Fragment {
	return sqlstore.Fragment{Text: " LIMIT (SELECT ?::bigint)", Args: []any{int64(rows)}}
}

// Page adds a limit that the planner can see. It prices the hidden one at a tenth of
// the range, and on a large log would compile each statement to machine code.
func (syntax) Page(query sqlstore.Fragment, rows int) sqlstore.Fragment {
	return sqlstore.Fragment{Text: "SELECT * FROM (" + query.Text + ") page LIMIT ?", Args: append(query.Args, int64(rows))}
}

func (syntax) Text(s string) any { return s }

func (syntax) Lines(columns ...string) string {
	return `concat_ws(E'\n', ` + strings.Join(columns, ", ") + ")"
}

func (syntax) ByteLength(text string) string { return "octet_length(" + text + ")" }

func (syntax) Now() string { return "(date_part('epoch', clock_timestamp()) * 1000000)::bigint" }

func (syntax) ReadOnly() string { return "current_setting('transaction_read_only') = 'on'" }

// literal means the same whatever standard_conforming_strings is, and holds no
// question mark that could be taken for a placeholder.
var literal = strings.NewReplacer(`\`, `\\`, `'`, `''`, `?`, `\x3f`)

func regclass(name string) string { return "E'" + literal.Replace(name) + "'::regclass" }

func (syntax) Property(name string) string {
	return fmt.Sprintf(`(CASE WHEN strpos(properties, E'%[1]s') > 0 THEN split_part(split_part(properties, E'%[1]s', 2), '"', 1) END)`,
		literal.Replace(props.Opening(name)))
}

func (s syntax) IndexKey(ix sqlstore.Index, escaped string) (string, any) {
	return fmt.Sprintf("left(%s, %d)", s.Property(ix.Property), indexedCharacters), fmt.Sprintf("%.*s", indexedCharacters, escaped)
}

func (s syntax) CreateIndex(t sqlstore.Tables, ix sqlstore.Index) []string {
	return []string{createIndex("", ix.Name, t, s.definition(ix))}
}

func (s syntax) definition(ix sqlstore.Index) string {
	key, _ := s.IndexKey(ix, "")
	return "(" + key + ", seq)"
}

func createIndex(manner, name string, t sqlstore.Tables, definition string) string {
	return fmt.Sprintf("CREATE INDEX %sIF NOT EXISTS %s ON %s %s", manner, name, t.Messages, definition)
}

func (syntax) ListIndexes(t sqlstore.Tables) string {
	return "SELECT relname::text FROM pg_index JOIN pg_class ON oid = indexrelid " +
		"WHERE indisvalid AND indrelid = " + regclass(t.Messages)
}

// UseIndex is empty because PostgreSQL has no hints.
func (syntax) UseIndex(string) string { return "" }

func (syntax) DeleteByKey(table, keys string) string {
	return "DELETE FROM " + table + " WHERE seq IN (" + keys + ")"
}

func (syntax) UpdateByKey(table string) string { return table }

func (syntax) Upsert(primaryKey, column string) (clause, offered string) {
	return sqlstore.OnConflict(primaryKey, column)
}

func (syntax) KeyedTopic() string { return "topic" }

func (syntax) DeleteFrom(table string) string { return "DELETE FROM " + table }

// KeepRow is the one lock that an UPDATE since the snapshot does not fail, under repeatable read.
func (syntax) KeepRow() string { return " FOR KEY SHARE" }
