package dialect

import (
	"context"
	"database/sql"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	driver "modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/kfka-go/eventlog/transfer/internal/data"
)

type sqlite struct{}

// Quote uses backticks, since SQLite would take an unknown name in double quotes for a string.
func (sqlite) Quote(name string) string { return quoteWith("`", name) }

func (sqlite) placeholder(int, *data.Column) string { return "?" }

func (sqlite) argument(v data.Value, kind data.Kind) any { return typedArgument(v, kind) }

// selecting takes the declared type away, or the driver would parse times.
func (s sqlite) selecting(c *data.Column, _ Purpose) string { return "+" + s.Quote(c.Name) }

func (s sqlite) Ordering(c *data.Column, _ Purpose) string { return s.Quote(c.Name) }

// kindOf goes by the value's storage class, since any column can hold any.
func (sqlite) kindOf(scanned any, c *data.Column) data.Kind {
	switch scanned.(type) {
	case []byte:
		return data.Bytes
	case float64:
		return data.Float
	case int64:
		if c.Kind == data.Bool {
			return data.Bool
		}
		return data.Int
	}
	if slices.Contains([]data.Kind{data.Bytes, data.Bool, data.Int, data.Float}, c.Kind) {
		return data.Text
	}
	return c.Kind
}

func (sqlite) inserting(w *Writer) (beforeValues, after string) { return "", w.onConflict() }

func (sqlite) family(context.Context, *Session) (string, error) { return "sqlite", nil }

func (sqlite) hasSchema(name string) bool { return name == "main" }

func (sqlite) catalogueQueries() (columns, indexes, table string) {
	const isRowID = "(pk AND upper(type) = 'INTEGER' AND (SELECT max(pk) FROM pragma_table_info(?2)) = 1)"
	columns = `SELECT name, type, type, "notnull" OR ` + isRowID + `, '', coll, upper(coll) <> 'BINARY', hidden > 1,
		dflt_value IS NOT NULL OR ` + isRowID + `, 0, '' FROM pragma_table_xinfo(?2) LEFT JOIN (
			SELECT cid AS indexed_cid, coll FROM pragma_index_list(?2) l, pragma_index_xinfo(l.name) WHERE origin = 'pk' AND key
		) ON indexed_cid = cid WHERE hidden <> 1 AND ?1 IS NOT NULL ORDER BY cid`
	indexes = `SELECT '', name, 1, 1, 0, pk AS n FROM pragma_table_info(?2) WHERE pk AND ?1 IS NOT NULL
		UNION ALL SELECT l.name, i.name, l."unique", 0, 0, i.seqno FROM pragma_index_list(?2) l, pragma_index_info(l.name) i
		WHERE l.origin <> 'pk' AND NOT l.partial ORDER BY 1, n`
	table = `SELECT '', 0, 1, EXISTS (SELECT 1 FROM sqlite_schema WHERE type = 'trigger' AND tbl_name = ?2 COLLATE NOCASE),
		EXISTS (SELECT 1 FROM sqlite_schema WHERE type = 'table' AND name = ?2 COLLATE NOCASE AND sql LIKE '%on%conflict%'), ?1`
	return columns, indexes, table
}

// parseType allows for SQLite's one width of number.
func (sqlite) parseType(declared string) data.Column {
	t := splitType(declared)
	c := t.column(microsecondScale)
	switch {
	case c.Kind == data.Int || c.Kind == data.Float:
		c.Size = 8
	case c.Kind == data.Text && strings.Contains(t.name, "int"):
		return data.Column{Kind: data.Int, Size: 8}
	}
	return c
}

func (s sqlite) plan(_ context.Context, _ *Session, table *Table, isNative func(*data.Column) bool) error {
	for i := range table.Columns {
		c := &table.Columns[i]
		switch {
		case !isNative(c):
			retype(c, s.declare(c))
		case strings.EqualFold(c.BaseType, "any"): // which outside a strict table would turn texts into numbers
			retype(c, "")
		default:
			retype(c, c.BaseType)
		}
	}
	return nil
}

// declare has TEXT in a name where SQLite would otherwise turn the value into a float.
func (sqlite) declare(c *data.Column) string {
	unsigned := "INTEGER"
	if bytesOf(c) == 8 {
		unsigned = "U64_TEXT"
	}
	return map[data.Kind]string{
		data.Text:      sizedType(c, "VARCHAR", "TEXT", longestSizedText),
		data.Bytes:     "BLOB",
		data.Bool:      "BOOLEAN",
		data.Int:       "INTEGER",
		data.Uint:      unsigned,
		data.Decimal:   decimalType(c, "DECIMAL_TEXT", "DECIMAL_TEXT", mostDecimalDigits, mostDecimalDigits),
		data.Float:     "REAL",
		data.Date:      "DATE",
		data.TimeOfDay: withSeconds(c, "TIME"),
		data.DateTime:  withSeconds(c, "DATETIME"),
		data.Instant:   withSeconds(c, "TIMESTAMPTZ"),
		data.JSON:      "JSON_TEXT",
		data.UUID:      "UUID_TEXT",
	}[c.Kind]
}

const usualTypeNames = `(big|tiny|small|medium)?int(eger)?|(var)?char|real|blob|boolean|numeric|date|time\w*|datetime|\w*text`

// usualType needs no quotation marks. Inside quotation marks, SQLite takes any text for a type.
var usualType = regexp.MustCompile(`(?i)^(` + usualTypeNames + `)?(\([\d,]+\))?$`)

func (s sqlite) creating(table *Table) []string {
	parts := definitions(s, table, func(c *data.Column) string {
		if usualType.MatchString(c.Type) {
			return c.Type
		}
		return s.Quote(c.Type)
	})
	statements := []string{"CREATE TABLE " + quoteName(s, table.Name) + " (" + strings.Join(withKey(s, parts, table.Key), ", ") + ")"}
	for n, index := range table.Indexes {
		name := quoteName(s, Name{Schema: table.Name.Schema, Table: indexName(table.Name, n)})
		statements = append(statements, creatingIndex(s, index, name, s.Quote(table.Name.Table)))
	}
	return statements
}

func (sqlite) temporary(name Name) Name {
	return Name{Schema: "temp", Table: name.Table, isTemporary: true}
}

// begin takes the lock on the file only to write there.
func (sqlite) begin(ctx context.Context, conn *sql.Conn, purpose Purpose) (*sql.Tx, error) {
	return conn.BeginTx(ctx, &sql.TxOptions{ReadOnly: purpose != Writing})
}

func (sqlite) share(ctx context.Context, db *DB, purpose Purpose, _ int, _ *Name) ([]*Session, error) {
	return beginOne(ctx, db, purpose)
}

func (sqlite) copyIfLocking(ctx context.Context, db *DB) (*DB, error) {
	var mode string
	if err := db.pool.QueryRowContext(ctx, "PRAGMA journal_mode").Scan(&mode); err != nil || mode == "wal" {
		return db, err
	}
	folder, err := os.MkdirTemp("", "kfka-transfer")
	if err != nil {
		return db, err
	}
	db.folder = folder
	path := filepath.Join(folder, "copy.db")
	if _, err := db.pool.ExecContext(ctx, "VACUUM INTO ?", path); err != nil {
		return db, err
	}
	copied, err := Open(path, false)
	if err != nil {
		return db, err
	}
	copied.folder = folder
	return copied, db.pool.Close()
}

func (sqlite) TakesAsItIs(sink, source *data.Column) bool {
	return strings.EqualFold(sink.BaseType, source.BaseType) || sink.BaseType == ""
}

// SQLite turns what looks like a number into one, unless the column's type has one of these in its name.
var keepsText = regexp.MustCompile(`(?i)^$|char|clob|text|blob`)

func (sqlite) CheckOf(c *data.Column) Check {
	switch {
	case c.Kind == data.Float:
		return inexactIf(func(v data.Value) bool { return string(v) == "NaN" })
	case c.Kind != data.Decimal && c.Kind != data.Text && c.Kind != data.JSON, keepsText.MatchString(c.BaseType):
		return nil
	}
	return inexactIf(func(v data.Value) bool {
		if !data.LooksLikeNumber(v) {
			return false
		}
		stored, err := data.Fit(v, &data.Column{Kind: data.Int})
		if err != nil {
			stored, err = data.Fit(v, &data.Column{Kind: data.Float})
		}
		return err != nil || c.Kind == data.Text && string(stored) != string(v)
	})
}

func (sqlite) load(*Writer, []data.Row) Work { return nil }

func (sqlite) rowsAtOnce() int { return 1 }

func (sqlite) namesStatements() bool { return true }

func (sqlite) afterInsert(context.Context, *Session) error { return nil }

// beforeCommit has no counter to move, since SQLite's follow what is inserted.
func (sqlite) beforeCommit(context.Context, *Session, *Writer, []data.Row) error { return nil }

func (sqlite) UpsertsByAnyIndex() bool { return false }

func (sqlite) IsRowFault(err error) bool {
	const primaryCode = 0xff
	e, ok := errors.AsType[*driver.Error](err)
	return ok && slices.Contains([]int{sqlite3.SQLITE_CONSTRAINT, sqlite3.SQLITE_MISMATCH, sqlite3.SQLITE_TOOBIG}, e.Code()&primaryCode)
}

func (sqlite) IsDeadlock(error) bool { return false }

func (sqlite) Writers() int { return 1 }
