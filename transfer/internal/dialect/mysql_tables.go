package dialect

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/kfka-go/eventlog/transfer/internal/data"
)

func (mysql) family(ctx context.Context, s *Session) (family string, err error) {
	err = s.QueryRowContext(ctx, "SELECT IF(VERSION() LIKE '%MariaDB%', 'mariadb', 'mysql')").Scan(&family)
	return family, err
}

func (mysql) hasSchema(string) bool { return true }

func (mysql) catalogueQueries() (columns, indexes, table string) {
	const ofTable = " WHERE table_schema = COALESCE(NULLIF(?, ''), DATABASE()) AND table_name = ?"
	const isGenerated = "extra RLIKE '(VIRTUAL|STORED) GENERATED'"
	columns = `SELECT column_name, column_type, column_type, is_nullable = 'NO', column_comment, collation_name,
		collation_name NOT RLIKE '(0900|nopad)_bin$', ` + isGenerated + `,
		column_default IS NOT NULL OR extra <> '' OR data_type = 'enum', 0,
		IF(column_default RLIKE '^nextval[(][^()]+[)]$', REGEXP_REPLACE(column_default, '^nextval[(]|[)]$', ''), '')
		FROM information_schema.columns` + ofTable + " ORDER BY ordinal_position"
	indexes = `SELECT index_name, column_name, NOT non_unique, index_name = 'PRIMARY', sub_part
		FROM information_schema.statistics` + ofTable + " AND index_type IN ('BTREE', 'HASH') ORDER BY index_name, seq_in_index"
	const canUndo = "COALESCE((SELECT transactions = 'YES' FROM information_schema.engines e WHERE e.engine = t.engine), 1)"
	const hasTriggers = `EXISTS (SELECT 1 FROM information_schema.triggers
		WHERE event_object_schema = t.table_schema AND event_object_table = t.table_name)`
	table = "SELECT table_comment, table_rows, " + canUndo + ", " + hasTriggers + ", 0 FROM information_schema.tables t" + ofTable
	return columns, indexes, table
}

var mysqlShapes = []string{
	"geometry", "point", "linestring", "polygon", "multipoint", "multilinestring", "multipolygon", "geomcollection", "geometrycollection",
}

func (mysql) parseType(declared string) data.Column {
	t := splitType(declared)
	c := t.column(0)
	switch {
	case t.name == "timestamp":
		c.Kind = data.Instant
	case strings.EqualFold(declared, "tinyint(1)"):
		return data.Column{Kind: data.Bool}
	case t.name == "bit":
		return data.Column{Kind: data.Uint, Size: 8}
	case slices.Contains(mysqlShapes, t.name):
		return data.Column{Kind: data.Bytes}
	case c.Kind == data.Int && strings.Contains(strings.ToLower(declared), "unsigned"):
		c.Kind = data.Uint
	}
	return c
}

const (
	// indexedCharacters is what fits the 3,072 bytes of an index, with some room for numbers.
	indexedCharacters = 700
	// inlineBytes is what the short texts of a row may have together, of InnoDB's 8,126.
	inlineBytes = 6000
	// declaredBytes is what all sized texts of a row may have together, of 65,535.
	declaredBytes = 60_000
	// InnoDB never moves a column out of its row if it has fewer bytes than alwaysInlineBytes.
	alwaysInlineBytes = 256
	// characterBytes is the most that a character takes in utf8mb4.
	characterBytes = 4
)

func (m mysql) plan(ctx context.Context, s *Session, table *Table, isNative func(*data.Column) bool) error {
	if table.Name.Schema != "" { // MariaDB would make a dry run's temporary table in a database that does not exist
		if _, err := s.texts(ctx, "SHOW TABLES FROM "+m.Quote(table.Name.Schema)+" LIKE ''"); err != nil {
			return err
		}
	}
	family, err := m.family(ctx, s)
	if err != nil {
		return err
	}
	inline, declared := 0, 0
	for i := range table.Columns {
		c := &table.Columns[i]
		if isNative(c) && c.Type != "" {
			continue
		}
		if c.Kind == data.Text || c.Kind == data.Bytes {
			bytes := characterBytes * c.Size
			if bytes < alwaysInlineBytes {
				inline += bytes
			}
			declared += bytes
			if most := uniqueShare(table, c.Name); most > 0 && (c.Size == 0 || c.Size > most) {
				c.Size = most // a longer value is refused, since a unique index cannot leave out its end
			} else if most == 0 && (inline > inlineBytes || declared > declaredBytes) {
				c.Size = 0
			}
		}
		retype(c, m.declare(c))
		if c.Kind == data.JSON && family == "mariadb" { // where JSON is only a name for a text with a check
			c.BaseType = "longtext"
		}
	}
	table.Indexes = slices.DeleteFunc(table.Indexes, func(index data.Index) bool {
		places, _ := data.FindAll(table.Schema, index.Columns)
		return !index.Unique && slices.ContainsFunc(places, func(i int) bool { return table.Columns[i].Type == "JSON" })
	})
	for n, index := range table.Indexes {
		table.Indexes[n].Prefixes = prefixesOf(table, index, isNative)
	}
	return nil
}

// uniqueShare returns how many characters a column may have for the sake of the unique indexes that it is in, or 0.
func uniqueShare(table *Table, column string) (most int) {
	for _, index := range append(slices.Clip(table.Indexes), data.Index{Columns: table.Key, Unique: true}) {
		places, _ := data.FindAll(table.Schema, index.Columns)
		texts := len(slices.DeleteFunc(places, func(i int) bool { return table.Columns[i].Kind > data.Bytes }))
		if index.Unique && slices.Contains(index.Columns, column) && (most == 0 || indexedCharacters/texts < most) {
			most = indexedCharacters / texts
		}
	}
	return most
}

// prefixesOf indexes the beginning of a long column, which is all that MySQL can.
func prefixesOf(table *Table, index data.Index, isNative func(*data.Column) bool) []int {
	places, _ := data.FindAll(table.Schema, index.Columns)
	prefixes, most := make([]int, len(places)), indexedCharacters/len(index.Columns)
	for n, i := range places {
		c := &table.Columns[i]
		switch {
		case isNative(c) && index.Prefixes != nil:
			prefixes[n] = index.Prefixes[n]
		case !index.Unique && c.Kind <= data.Bytes && (c.Size == 0 || c.Size > most):
			prefixes[n] = most
		}
	}
	return prefixes
}

func (mysql) declare(c *data.Column) string {
	integer := [...]string{1: "TINYINT", 2: "SMALLINT", 3: "MEDIUMINT", 4: "INT", "BIGINT", "BIGINT", "BIGINT", "BIGINT"}[bytesOf(c)]
	float := "DOUBLE"
	if c.Size == 4 {
		float = "FLOAT"
	}
	return map[data.Kind]string{
		data.Text:      sizedType(c, "VARCHAR", "LONGTEXT", 1024),
		data.Bytes:     sizedType(c, "VARBINARY", "LONGBLOB", 3072),
		data.Bool:      "TINYINT(1)",
		data.Int:       integer,
		data.Uint:      integer + " UNSIGNED",
		data.Decimal:   decimalType(c, "DECIMAL", "DECIMAL(65,30)", 65, 30),
		data.Float:     float,
		data.Date:      "DATE",
		data.TimeOfDay: withSeconds(c, "TIME"),
		data.DateTime:  withSeconds(c, "DATETIME"),
		data.Instant:   withSeconds(c, "DATETIME"), // TIMESTAMP ends in 2038
		data.JSON:      "JSON",
		data.UUID:      "CHAR(36)",
	}[c.Kind]
}

func (m mysql) creating(table *Table) []string {
	parts := definitions(m, table, func(c *data.Column) string {
		declared := c.Type
		if c.Collation != "" {
			declared += " COLLATE " + m.Quote(c.Collation)
		}
		if !c.NotNull && !slices.Contains(table.Key, c.Name) {
			declared += " NULL" // which a TIMESTAMP may not be by itself
		}
		return declared + " COMMENT " + escapedLiteral(c.Comment)
	})
	if key, _ := data.FindAll(table.Schema, table.Key); len(key) > 0 {
		primary := data.Index{Columns: table.Key}
		for _, i := range key {
			primary.Prefixes = append(primary.Prefixes, table.Columns[i].KeyPrefix)
		}
		parts = append(parts, "PRIMARY KEY "+m.indexColumns(primary))
	}
	for _, index := range table.Indexes {
		parts = append(parts, indexKind(index)+" "+m.indexColumns(index))
	}
	create := "CREATE TABLE "
	if table.Name.isTemporary {
		create = "CREATE TEMPORARY TABLE "
	}
	// The default collation would take keys that differ in case or in trailing spaces for the same.
	const options = " ENGINE InnoDB CHARACTER SET utf8mb4 COLLATE /*!80017 utf8mb4_0900_bin */ /*M! utf8mb4_nopad_bin */ COMMENT "
	return []string{create + quoteName(m, table.Name) + " (" + strings.Join(parts, ", ") + ")" + options + escapedLiteral(table.Comment)}
}

func (m mysql) indexColumns(index data.Index) string {
	var columns []string
	for n, name := range index.Columns {
		column := m.Quote(name)
		if index.Prefixes[n] > 0 {
			column += fmt.Sprintf("(%d)", index.Prefixes[n])
		}
		columns = append(columns, column)
	}
	return "(" + strings.Join(columns, ", ") + ")"
}

// temporary hides the real table only from the rehearsal's own connection.
func (mysql) temporary(name Name) Name {
	name.isTemporary = true
	return name
}
