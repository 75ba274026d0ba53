package dialect

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/kfka-go/eventlog/transfer/internal/data"
)

func (postgres) family(context.Context, *Session) (string, error) { return "postgres", nil }

func (postgres) hasSchema(string) bool { return true }

func (postgres) catalogueQueries() (columns, indexes, table string) {
	// A name that is too long would be cut, and find another table.
	const relation = `(SELECT to_regclass(concat_ws('.', quote_ident(NULLIF($1, '')), quote_ident($2))) WHERE octet_length($2) < 64)`
	columns = `SELECT attname::text, format_type(atttypid, atttypmod), format_type(base.id, base.mod), attnotnull::int,
		col_description(attrelid, attnum), COALESCE(collname::text, base.name), (NOT collisdeterministic OR base.name = 'citext')::int,
		(attgenerated <> '')::int, (atthasdef OR attidentity <> '' OR own.typdefault IS NOT NULL)::int, (attidentity = 'a')::int,
		COALESCE(pg_get_serial_sequence(attrelid::regclass::text, attname), (
			SELECT refobjid::regclass::text FROM pg_attrdef d JOIN pg_depend ON classid = 'pg_attrdef'::regclass AND objid = d.oid
			JOIN pg_sequence ON seqrelid = refobjid WHERE adrelid = attrelid AND adnum = attnum LIMIT 1))
		FROM pg_attribute JOIN pg_type own ON own.oid = atttypid
		LEFT JOIN pg_collation co ON co.oid = attcollation AND NOT collisdeterministic,
		LATERAL (
			WITH RECURSIVE bases (id, mod) AS (SELECT atttypid, atttypmod
				UNION ALL SELECT typbasetype, typtypmod FROM bases JOIN pg_type t ON t.oid = id AND typtype = 'd')
			SELECT id, mod, typname::text AS name FROM bases JOIN pg_type t ON t.oid = id AND typtype <> 'd') base
		WHERE attrelid = ` + relation + ` AND attnum > 0 AND NOT attisdropped ORDER BY attnum`
	indexes = `SELECT indexrelid::text, attname::text, indisunique::int, indisprimary::int, 0
		FROM pg_index JOIN pg_class i ON i.oid = indexrelid JOIN pg_am ON pg_am.oid = relam AND amname = 'btree'
		CROSS JOIN unnest(indkey) WITH ORDINALITY k (num, n) LEFT JOIN pg_attribute ON attrelid = indrelid AND attnum = num
		WHERE indrelid = ` + relation + ` AND indisvalid AND indpred IS NULL AND n <= indnkeyatts ORDER BY indexrelid, n`
	table = `SELECT obj_description(oid, 'pg_class'), GREATEST(reltuples, 0)::bigint, 1, EXISTS (SELECT FROM pg_trigger
		WHERE NOT tgisinternal AND (tgrelid = c.oid OR tgrelid IN (SELECT relid FROM pg_partition_tree(c.oid))))::int, 0
		FROM pg_class c WHERE oid = ` + relation
	return columns, indexes, table
}

func (postgres) parseType(declared string) data.Column {
	return splitType(declared).column(microsecondScale)
}

const longestPostgresName = 63 // bytes

func (p postgres) plan(ctx context.Context, s *Session, table *Table, isNative func(*data.Column) bool) error {
	for _, name := range append(data.Names(table.Columns), table.Name.Table) {
		if len(name) > longestPostgresName {
			return fmt.Errorf("the name %q is over PostgreSQL's limit of %d bytes", name, longestPostgresName)
		}
	}
	var mayCreate bool
	const asking = "SELECT COALESCE(has_schema_privilege(COALESCE(NULLIF($1, ''), current_schema()), 'CREATE'), false)"
	if err := s.QueryRowContext(ctx, asking, table.Name.Schema).Scan(&mayCreate); err != nil {
		return err
	}
	if !mayCreate {
		return errors.New("this user may not create a table in that schema")
	}
	for i := range table.Columns {
		c := &table.Columns[i]
		isKnownHere := false
		if isNative(c) && c.Type != "" {
			// Only a type that is built in is sure to mean the same in another database.
			const isBuiltIn = "SELECT EXISTS (SELECT FROM pg_type WHERE oid = to_regtype($1) AND typnamespace = 'pg_catalog'::regnamespace)"
			if err := s.QueryRowContext(ctx, isBuiltIn, c.BaseType).Scan(&isKnownHere); err != nil {
				return err
			}
		}
		if isKnownHere {
			retype(c, c.BaseType)
		} else {
			retype(c, p.declare(c))
		}
	}
	return nil
}

func (postgres) declare(c *data.Column) string {
	integers := [...]string{1: "smallint", "smallint", "integer", "integer", "bigint", "bigint", "bigint", "bigint", "numeric(20,0)"}
	float := "double precision"
	if c.Size == 4 {
		float = "real"
	}
	json := "jsonb"
	if c.Family == "postgres" && c.BaseType == "json" {
		json = "json"
	}
	return map[data.Kind]string{
		data.Text:      sizedType(c, "character varying", "text", longestSizedText),
		data.Bytes:     "bytea",
		data.Bool:      "boolean",
		data.Int:       integers[bytesOf(c)],
		data.Uint:      integers[bytesOf(c)+1],
		data.Decimal:   decimalType(c, "numeric", "numeric", mostDecimalDigits, mostDecimalDigits),
		data.Float:     float,
		data.Date:      "date",
		data.TimeOfDay: withSeconds(c, "time"),
		data.DateTime:  withSeconds(c, "timestamp"),
		data.Instant:   withSeconds(c, "timestamptz"),
		data.JSON:      json,
		data.UUID:      "uuid",
	}[c.Kind]
}

func (p postgres) creating(table *Table) []string {
	name := quoteName(p, table.Name)
	parts := withKey(p, definitions(p, table, func(c *data.Column) string { return c.Type }), table.Key)
	statements := []string{"CREATE TABLE " + name + " (" + strings.Join(parts, ", ") + ")"}
	for n, index := range table.Indexes {
		statements = append(statements, creatingIndex(p, index, indexName(table.Name, n), name))
	}
	comment := func(on, text string) {
		if text != "" {
			statements = append(statements, "COMMENT ON "+on+" IS E"+escapedLiteral(text))
		}
	}
	comment("TABLE "+name, table.Comment)
	for _, c := range table.Columns {
		comment("COLUMN "+name+"."+p.Quote(c.Name), c.Comment)
	}
	return statements
}

func (postgres) temporary(name Name) Name {
	return Name{Schema: "pg_temp", Table: name.Table, isTemporary: true}
}
