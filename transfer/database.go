package transfer

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/kfka-go/eventlog/internal/dburl"
	"github.com/kfka-go/eventlog/migrations"
	"github.com/kfka-go/eventlog/store/sqlite"
)

// database is a pool of the task's own, so its sessions can be set up as the task needs.
type database struct {
	*sql.DB
	dialect migrations.Dialect
}

var errNoTable = errors.New("there is no such table")

// openDatabase fails with errNoTable rather than create a SQLite file, unless it may.
func openDatabase(address string, create bool) (*database, error) {
	dialect, err := dburl.Dialect(address)
	if err != nil {
		return nil, err
	}
	if dialect == migrations.SQLite && !create {
		path, err := sqlite.Path(address)
		if _, statErr := os.Stat(path); err != nil || statErr != nil {
			return nil, fmt.Errorf("%w: %w", errNoTable, cmp.Or(err, statErr))
		}
	}
	db, _, err := dburl.OpenDB(address)
	if err != nil {
		return nil, err
	}
	return &database{db, dialect}, nil
}

func (d *database) close() error {
	if d == nil {
		return nil
	}
	return d.Close()
}

// session returns a connection on which values are spelled the same everywhere, and never cut.
func (d *database) session(ctx context.Context) (*sql.Conn, error) {
	conn, err := d.Conn(ctx)
	setUp := map[migrations.Dialect]string{
		migrations.MySQL:    "SET NAMES utf8mb4, time_zone = '+00:00', autocommit = 1, net_write_timeout = 86400, sql_mode = 'STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO'",
		migrations.Postgres: "SELECT set_config('TimeZone', 'UTC', false), set_config('DateStyle', 'ISO', false), set_config('extra_float_digits', '3', false)",
	}[d.dialect]
	if err == nil && setUp != "" {
		if _, err = conn.ExecContext(ctx, setUp); err != nil {
			err = errors.Join(err, conn.Close())
		}
	}
	return conn, err
}

func (d *database) quote(name string) string {
	mark := "`" // SQLite would take an unknown name in double quotes for a string
	if d.dialect == migrations.Postgres {
		mark = `"`
	}
	return mark + strings.ReplaceAll(name, mark, mark+mark) + mark
}

func (d *database) quoteAll(names []string) string {
	quoted := make([]string, len(names))
	for i, name := range names {
		quoted[i] = d.quote(name)
	}
	return strings.Join(quoted, ", ")
}

// literal is for DDL, which takes no arguments.
func (d *database) literal(s string) string {
	quoted := "'" + strings.NewReplacer(`\`, `\\`, `'`, `''`).Replace(s) + "'"
	if d.dialect == migrations.Postgres {
		return "E" + quoted
	}
	return quoted
}

// placeholder returns the nth, from 1.
func (d *database) placeholder(n int) string {
	if d.dialect == migrations.Postgres {
		return "$" + strconv.Itoa(n)
	}
	return "?"
}

// argument returns v as a driver takes it.
func (d *database) argument(v Value, c Column) any {
	switch {
	case v == nil:
		return nil
	case c.Kind == Bytes:
		return []byte(v)
	case d.dialect == migrations.Postgres: // it parses text as the column's type
	case c.Kind == Uint && d.dialect == migrations.MySQL:
		if n, err := strconv.ParseUint(string(v), 10, 64); err == nil {
			return n
		}
	case c.Kind == Int, c.Kind == Bool:
		if n, err := strconv.ParseInt(string(v), 10, 64); err == nil {
			return n
		}
	case c.Kind == Float:
		if f, err := strconv.ParseFloat(string(v), 64); err == nil {
			return f
		}
	}
	return string(v)
}

// each calls use with every row of a query. The values share one new allocation.
func each(ctx context.Context, conn *sql.Conn, query string, args []any, use func([]Value) error) error {
	rows, err := conn.QueryContext(ctx, query, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	names, err := rows.Columns()
	cells, dest := make([]cell, len(names)), make([]any, len(names))
	var buffer []byte
	for i := range dest {
		cells[i].buffer, dest[i] = &buffer, &cells[i]
	}
	for err == nil && rows.Next() {
		buffer = buffer[:0]
		if err := rows.Scan(dest...); err != nil {
			return err
		}
		own, values, start := append([]byte{}, buffer...), make([]Value, len(cells)), 0
		for i, c := range cells {
			if !c.null {
				values[i], start = own[start:c.end:c.end], c.end
			}
		}
		err = use(values)
	}
	return cmp.Or(err, rows.Err())
}

// cell adds one column of a row to a buffer.
type cell struct {
	buffer *[]byte
	end    int
	null   bool
}

func (c *cell) Scan(src any) error {
	b := *c.buffer
	switch v := src.(type) {
	case nil:
	case []byte:
		b = append(b, v...)
	case string:
		b = append(b, v...)
	case int64:
		b = strconv.AppendInt(b, v, 10)
	case float64:
		b = strconv.AppendFloat(b, v, 'g', -1, 64)
	default:
		b = fmt.Append(b, v)
	}
	*c.buffer, c.end, c.null = b, len(b), src == nil
	return nil
}

// catalogue is the queries for one table, whose name is their only argument:
// its columns (name, type, not null, comment); its indexes' columns (index,
// column, unique, primary); and its comment and size.
var catalogue = map[migrations.Dialect][3]string{
	migrations.MySQL: {
		"SELECT column_name, column_type, is_nullable = 'NO', column_comment FROM information_schema.columns WHERE table_schema = DATABASE() AND table_name = ? ORDER BY ordinal_position",
		"SELECT index_name, column_name, NOT non_unique, index_name = 'PRIMARY' FROM information_schema.statistics WHERE table_schema = DATABASE() AND table_name = ? AND index_type = 'BTREE' ORDER BY index_name, seq_in_index",
		"SELECT table_comment, table_rows FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name = ?",
	},
	migrations.Postgres: {
		"SELECT attname::text, format_type(atttypid, atttypmod), attnotnull::int, col_description(attrelid, attnum) FROM pg_attribute WHERE attrelid = to_regclass(quote_ident($1)) AND attnum > 0 AND NOT attisdropped ORDER BY attnum",
		"SELECT indexrelid::text, attname::text, indisunique::int, indisprimary::int FROM pg_index CROSS JOIN unnest(indkey) WITH ORDINALITY k (num, n) LEFT JOIN pg_attribute ON attrelid = indrelid AND attnum = num " +
			"WHERE indrelid = to_regclass(quote_ident($1)) AND indpred IS NULL AND n <= indnkeyatts ORDER BY indexrelid, n",
		"SELECT obj_description(oid, 'pg_class'), GREATEST(reltuples, 0)::bigint FROM pg_class WHERE oid = to_regclass(quote_ident($1))",
	},
	migrations.SQLite: {
		"SELECT name, type, \"notnull\" OR pk, '' FROM pragma_table_xinfo(?) WHERE hidden <> 1 ORDER BY cid",
		"SELECT '', name, 1, 1, pk AS n FROM pragma_table_info(?1) WHERE pk UNION ALL SELECT l.name, i.name, l.\"unique\", 0, i.seqno FROM pragma_index_list(?1) l, pragma_index_info(l.name) i WHERE l.origin <> 'pk' AND NOT l.partial ORDER BY 1, n",
		"SELECT '', 0 WHERE ? IS NOT NULL",
	},
}

// describeTable returns a table's schema. Partial indexes and those on expressions are left out.
func (d *database) describeTable(ctx context.Context, conn *sql.Conn, table string) (s Schema, err error) {
	s.Origin = "table " + table
	type index struct {
		Index
		name    string
		primary bool
	}
	var indexes []index
	for i, use := range []func(v []Value){
		func(v []Value) {
			c := d.parseType(string(v[1]))
			c.Name, c.NotNull, c.Comment = string(v[0]), string(v[2]) == "1", string(v[3])
			s.Columns = append(s.Columns, c)
		},
		func(v []Value) {
			if len(indexes) == 0 || indexes[len(indexes)-1].name != string(v[0]) {
				indexes = append(indexes, index{Index{Unique: string(v[2]) == "1"}, string(v[0]), string(v[3]) == "1"})
			}
			indexes[len(indexes)-1].Columns = append(indexes[len(indexes)-1].Columns, string(v[1]))
		},
		func(v []Value) { s.Comment = string(v[0]); s.Rows, _ = strconv.ParseInt(string(v[1]), 10, 64) },
	} {
		if err := each(ctx, conn, catalogue[d.dialect][i], []any{table}, func(v []Value) error { use(v); return nil }); err != nil {
			return s, err
		}
	}
	for _, ix := range indexes {
		if ix.primary {
			s.Key = ix.Columns
		} else if !slices.Contains(ix.Columns, "") {
			s.Indexes = append(s.Indexes, ix.Index)
		}
	}
	if len(s.Columns) == 0 {
		err = fmt.Errorf("%w: %q", errNoTable, table)
	}
	return s, err
}

func (d *database) describeQuery(ctx context.Context, conn *sql.Conn, from string) (s Schema, err error) {
	rows, err := conn.QueryContext(ctx, "SELECT * FROM "+from+" WHERE 1 = 0")
	if err != nil {
		return s, err
	}
	defer rows.Close()
	types, err := rows.ColumnTypes()
	for _, t := range types {
		c := d.parseType(t.DatabaseTypeName())
		if c.Name = t.Name(); c.Kind >= TimeOfDay && c.Kind <= Instant {
			c.Scale = 6
		}
		if size, scale, ok := t.DecimalSize(); ok && c.Kind == Decimal && size <= 1000 {
			c.Size, c.Scale = int(size), int(scale)
		}
		s.Columns = append(s.Columns, c)
	}
	return s, cmp.Or(err, rows.Err())
}

func (d *database) selectList(columns []Column) string {
	list := make([]string, len(columns))
	for i, c := range columns {
		list[i] = fmt.Sprintf("%s AS kfka_%d", d.selecting(c), i) // so that ORDER BY still means the column
	}
	return "SELECT " + strings.Join(list, ", ")
}
