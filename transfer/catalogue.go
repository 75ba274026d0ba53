package transfer

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strconv"

	"github.com/kfka-go/eventlog/migrations"
)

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
