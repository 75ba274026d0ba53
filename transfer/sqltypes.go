package transfer

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/kfka-go/eventlog/migrations"
)

var typeArguments = regexp.MustCompile(`\(\s*(\d+)?\s*(?:,\s*(\d+))?.*\)`)

// namedTypes have the same meaning wherever they exist.
var namedTypes = map[string]Column{
	"bool": {Kind: Bool}, "boolean": {Kind: Bool},
	"tinyint": {Kind: Int, Size: 1}, "smallint": {Kind: Int, Size: 2}, "int2": {Kind: Int, Size: 2}, "year": {Kind: Int, Size: 2},
	"mediumint": {Kind: Int, Size: 3}, "int": {Kind: Int, Size: 4}, "integer": {Kind: Int, Size: 4}, "int4": {Kind: Int, Size: 4},
	"bigint": {Kind: Int, Size: 8}, "int8": {Kind: Int, Size: 8}, "u64_text": {Kind: Uint, Size: 8},
	"decimal": {Kind: Decimal}, "numeric": {Kind: Decimal}, "decimal_text": {Kind: Decimal},
	"float": {Kind: Float, Size: 4}, "real": {Kind: Float, Size: 4}, "float4": {Kind: Float, Size: 4},
	"double": {Kind: Float, Size: 8}, "double precision": {Kind: Float, Size: 8}, "float8": {Kind: Float, Size: 8},
	"date": {Kind: Date}, "time": {Kind: TimeOfDay}, "time without time zone": {Kind: TimeOfDay},
	"datetime": {Kind: DateTime}, "timestamp": {Kind: DateTime}, "timestamp without time zone": {Kind: DateTime},
	"timestamptz": {Kind: Instant}, "timestamp with time zone": {Kind: Instant},
	"json": {Kind: JSON}, "jsonb": {Kind: JSON}, "json_text": {Kind: JSON}, "uuid": {Kind: UUID}, "uuid_text": {Kind: UUID},
	"binary": {Kind: Bytes}, "varbinary": {Kind: Bytes}, "bytea": {Kind: Bytes}, "longblob": {Kind: Bytes}, "geometry": {Kind: Bytes},
	"blob": {Kind: Bytes}, "tinyblob": {Kind: Bytes}, "mediumblob": {Kind: Bytes},
}

// parseType reads a declared type. What it does not know, such as an array or an enum, travels as Text.
func (d *database) parseType(declared string) Column {
	c := d.kindOf(declared)
	c.declared = strings.ToLower(declared)
	return c
}

func (d *database) kindOf(declared string) Column {
	declared = strings.ToLower(declared)
	args := append(typeArguments.FindStringSubmatch(declared), "", "", "")
	first, firstErr := strconv.Atoi(args[1])
	second, _ := strconv.Atoi(args[2])
	name := strings.Join(strings.Fields(strings.NewReplacer("unsigned", "", "zerofill", "").Replace(typeArguments.ReplaceAllString(declared, " "))), " ")
	c := namedTypes[name]
	switch c.Kind {
	case Decimal:
		c.Size, c.Scale = first, second
	case TimeOfDay, DateTime, Instant:
		if c.Scale = first; firstErr != nil && d.dialect != migrations.MySQL {
			c.Scale = 6
		}
	case Text, Bytes:
		if strings.Contains(name, "char") && !strings.Contains(name, "[") || strings.Contains(name, "binary") {
			c.Size = first
		}
	default:
	}
	switch d.dialect {
	case migrations.MySQL:
		return mysqlType(c, name, declared)
	case migrations.SQLite:
		return sqliteType(c, name)
	default:
		return c
	}
}

func mysqlType(c Column, name, declared string) Column {
	switch {
	case name == "timestamp":
		c.Kind = Instant
	case declared == "tinyint(1)":
		return Column{Kind: Bool}
	case name == "bit":
		return Column{Kind: Uint, Size: 8}
	case c.Kind == Int && strings.Contains(declared, "unsigned"):
		c.Kind = Uint
	}
	return c
}

// sqliteType allows for SQLite's one width of number.
func sqliteType(c Column, name string) Column {
	switch {
	case c.Kind == Int, c.Kind == Float:
		c.Size = 8
	case c.Kind == Text && strings.Contains(name, "int"):
		return Column{Kind: Int, Size: 8}
	}
	return c
}

// declare returns the type that holds every value of c. keyed is the number of columns of a key that c is in.
func (d *database) declare(c Column, keyed int) string {
	sized := func(name, unsized string, most int) string {
		if c.Size > 0 && c.Size <= most {
			return fmt.Sprintf("%s(%d)", name, c.Size)
		}
		return unsized
	}
	decimal := func(name, unsized string, digits, scale int) string {
		if c.Size > 0 && c.Size <= digits && c.Scale <= scale {
			return fmt.Sprintf("%s(%d,%d)", name, c.Size, c.Scale)
		}
		return unsized
	}
	size, seconds := cmp.Or(c.Size, 8), fmt.Sprintf("(%d)", min(c.Scale, 6))
	ofSize := func(bytes int, name, otherwise string) string {
		if size == bytes {
			return name
		}
		return otherwise
	}
	var types map[Kind]string
	switch d.dialect {
	case migrations.MySQL:
		if keyed > 0 && c.Size == 0 { // MySQL has no key on a long type
			c.Size = 700 / keyed
		}
		integer := [...]string{1: "TINYINT", 2: "SMALLINT", 3: "MEDIUMINT", 4: "INT", 8: "BIGINT"}[min(size, 8)]
		types = map[Kind]string{
			Text: sized("VARCHAR", "LONGTEXT", 1024), Bytes: sized("VARBINARY", "LONGBLOB", 3072), Bool: "BOOLEAN", Int: integer, Uint: integer + " UNSIGNED",
			Decimal: decimal("DECIMAL", "DECIMAL(65,30)", 65, 30), Float: ofSize(4, "FLOAT", "DOUBLE"),
			Date: "DATE", TimeOfDay: "TIME" + seconds, DateTime: "DATETIME" + seconds, JSON: "JSON", UUID: "CHAR(36)",
			Instant: "DATETIME" + seconds, // TIMESTAMP ends in 2038
		}
	case migrations.Postgres:
		integers := [...]string{1: "smallint", 2: "smallint", 3: "integer", 4: "integer", 5: "bigint", 8: "bigint", 9: "numeric(20,0)"}
		types = map[Kind]string{
			Text: sized("varchar", "text", 1<<20), Bytes: "bytea", Bool: "boolean", Int: integers[min(size, 8)], Uint: integers[min(size, 8)+1],
			Decimal: decimal("numeric", "numeric", 1000, 1000), Float: ofSize(4, "real", "double precision"),
			Date: "date", TimeOfDay: "time" + seconds, DateTime: "timestamp" + seconds, Instant: "timestamptz" + seconds, JSON: "jsonb", UUID: "uuid",
		}
	default: // TEXT in a name keeps SQLite from turning the value into a float
		types = map[Kind]string{
			Text: sized("VARCHAR", "TEXT", 1<<20), Bytes: "BLOB", Bool: "BOOLEAN", Int: "INTEGER", Uint: ofSize(8, "U64_TEXT", "INTEGER"),
			Decimal: decimal("DECIMAL_TEXT", "DECIMAL_TEXT", 1000, 1000), Float: "REAL",
			Date: "DATE", TimeOfDay: "TIME" + seconds, DateTime: "DATETIME" + seconds, Instant: "TIMESTAMPTZ" + seconds, JSON: "JSON_TEXT", UUID: "UUID_TEXT",
		}
	}
	return types[c.Kind]
}

// selecting returns an expression that gives a column's values as its Kind spells them.
func (d *database) selecting(c Column) string {
	name := d.quote(c.Name)
	switch {
	case d.dialect == migrations.SQLite:
		return "+" + name // without a declared type, the driver leaves times alone
	case c.Kind == Bytes, c.Kind == Text && d.dialect == migrations.MySQL:
		return name
	case d.dialect == migrations.MySQL && c.Kind == Float:
		return "CAST(" + name + " + 0e0 AS CHAR)" // a FLOAT alone is printed with six digits
	case d.dialect == migrations.MySQL && c.Kind == Uint:
		return name + " + 0"
	case d.dialect == migrations.MySQL && c.Kind >= Date:
		return "CAST(" + name + " AS CHAR)"
	case d.dialect == migrations.MySQL:
		return name
	case c.Kind == Bool:
		return name + "::int::text"
	case c.Kind == Float:
		return name + "::float8::text"
	case c.Kind == Instant:
		return "(" + name + " AT TIME ZONE 'UTC')::text"
	}
	return name + "::text"
}
