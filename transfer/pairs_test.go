package transfer_test

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/kfka-go/eventlog/internal/test/testdb"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/migrations"
	"github.com/kfka-go/eventlog/transfer"
)

// columnType is a type of a database, with awkward values as SQL, separated by bars.
// A type that ends in ~ may come back from another database in another spelling.
type columnType struct{ declared, values string }

var columnTypes = map[migrations.Dialect][]columnType{
	migrations.MySQL: {
		{"TINYINT(1)", "0|1|5|-128"},
		{"TINYINT UNSIGNED", "0|255"},
		{"MEDIUMINT", "-8388608|8388607"},
		{"INT(5) UNSIGNED ZEROFILL", "7|4294967295"},
		{"BIGINT", "-9223372036854775808|9007199254740993"},
		{"BIGINT UNSIGNED", "0|18446744073709551615"},
		{"BIT(1)", "0|1"},
		{"BIT(64)", "5|18446744073709551615"},
		{"YEAR", "0|1901|2155"},
		{"DECIMAL(65,30)", "-0.000000000000000000000000000001|99999999999999999999999999999999999.5"},
		{"DECIMAL(4,0)", "-9999|0"},
		{"FLOAT", "0.1|3.4028234e38|1.17549435e-38|16777217"},
		{"DOUBLE", "0.30000000000000004|1.7976931348623157e308|5e-324|1e22"},
		{"DOUBLE(6,2)", "1.25|-9999.99"},
		{"DATE", "'0000-00-00'|'2024-00-15'|'1000-01-01'|'2024-02-29'|'2023-02-30'"},
		{"TIME(3)", "'-838:59:59'|'24:00:00'|'01:02:03.450'|'-00:00:01'"},
		{"DATETIME(6)", "'0000-00-00'|'9999-12-31 23:59:59.999999'|'2024-03-31 02:30:00'"},
		{"TIMESTAMP(2) NULL", "0|'2038-01-18 03:14:07.25'"},
		{"CHAR(4)", "''|' a'|'😀'"},
		{"VARCHAR(9)", `'a '|'\\N'|'a\0b'|'\t\r\n'|'NULL'|'007'`},
		{"VARCHAR(20) CHARACTER SET latin1", "'Zoë €'"},
		{"TEXT", "REPEAT('é', 30000)|''"},
		{"BINARY(3)", "X'00'|X'ff2020'"},
		{"VARBINARY(9)", "X''|X'5c2700ff'"},
		{"LONGBLOB", "REPEAT(X'00ff', 70000)"},
		{"ENUM('Red','it''s','2','a\\\\b')", `'Red'|'it''s'|'2'|'a\\b'`},
		{"SET('a','B')", "''|'B,a'"},
		{"JSON ~", `'null'|'{"b": [1.5, 18446744073709551615], "a": "é"}'|'"\\u0000"'|'[0.1, 1e-7, 52.520006599999995]'`},
		{"POINT", "POINT(1.5, -2)"},
		{"GEOMETRY", "ST_GeomFromText('LINESTRING(0 0,1 1)')"},
	},
	migrations.Postgres: {
		{"boolean", "true|false"},
		{"smallint", "-32768|0"},
		{"bigint", "9223372036854775807|-1"},
		{"numeric ~", "'NaN'|'Infinity'|1.50|1e40|1e-31"},
		{"numeric(10,2)", "'NaN'|-99999999.99|1"},
		{"numeric(5,-2)", "9999900|0"},
		{"numeric(2,4)", "0.0099|0"},
		{"real", "0.1|'NaN'|'Infinity'|1e-45"},
		{"double precision", "0.30000000000000004|'-Infinity'|1e308"},
		{"double precision ~", "'-0'"},
		{"date", "'infinity'|'0044-03-15 BC'|'12345-01-01'|'0001-01-01'"},
		{"time", "'24:00'|'00:00:00.000001'"},
		{"timetz", "'12:00+05:45'"},
		{"timestamp", "'-infinity'|'0044-03-15 12:00 BC'|'2024-03-31 02:30:00.123456'"},
		{"timestamptz(3)", "'infinity'|'1890-01-01 00:00+01'|'0044-03-15 12:00+00 BC'"},
		{"interval", "'1 mon -2 days 00:00:00.000001'|'-1 year'"},
		{"interval day to minute", "'3 days 04:05'"},
		{"money", "-1234.56"},
		{"text", `''|E'\\N\t\r\n'|'😀 '|'1e5'`},
		{"varchar(3)", "'a  '|'ééé'"},
		{"char(3)", "'a'|''"},
		{"name", "'a b'"},
		{"bytea", `''|'\x005c'`},
		{"uuid", "'0199a2d6-0000-7000-8000-00000000000f'"},
		{"json ~", `'{"a":1, "a":2}'|'1e400'|' [1.0] '|'"\u0000"'`},
		{"jsonb ~", `'{"n": 0.12345678901234567890123}'|'null'|'{"é": [true]}'`},
		{"integer[]", "'{}'|'{{1,NULL},{3,4}}'|'[2:3]={1,2}'"},
		{"numeric(5,2)[]", "'{1.50}'"},
		{"varchar(4)[]", `'{"a,b","NULL"}'`},
		{"inet", "'10.0.0.1'|'::1/64'"},
		{"point", "'(0.1,2)'"},
		{"bit(3)", "B'101'"},
		{"varbit", "B''|B'01'"},
		{"tstzrange", "'[2024-01-01 00:00+02,)'|'empty'"},
		{"tsvector", "'a:1 b'"},
	},
	migrations.SQLite: {
		{"~", "1|1.0|'1'|X'31'|X'ff00'|X''|''|9e999"},
		{"INTEGER ~", "-9223372036854775808|1.5|'abc'|X'37'"},
		{"INT", "9223372036854775807"},
		{"REAL", "0.1|1e308|5e-324|9e999|'x'"},
		{"NUMERIC ~", "1|0.1|'1x'"},
		{"DECIMAL(5,2)", "1.25|1.255|7"},
		{"BOOLEAN ~", "0|1|5|'true'"},
		{"TEXT", "''|'007'|CAST(X'ff' AS TEXT)|CAST(X'610062' AS TEXT)|'😀'"},
		{"VARCHAR(2)", "'ab'|'too long'"},
		{"BLOB ~", "X''|X'00ff'|'text'|3"},
		{"DATE", "'2024-02-29'|'yesterday'|20240229"},
		{"DATETIME ~", "'2024-01-01T12:00:00+02:00'|'2024-01-01 12:00:00.5'|1700000000"},
		{"JSON ~", `'{"a": 1}'|'no'|12`},
		{"UNSIGNED BIG INT", "1"},
		{"STRING ~", "'a'|12"},
	},
}

var awkwardNames = []string{"select", "Ünï cödé", "a\"b", "a`b", "it's", "a?b", "$1", "a.b", "a%s", "--", `a\b`, "kfka_0", "ORDER"}

func quote(l testdb.Log, name string) string { return table{l, name}.quoted() }

// randomTable has a number, of which it may make a key, and a column of each type with each of its values.
type randomTable struct {
	definition, rows string
	count            int
	// plain are the quoted columns whose values come back as they were, and all has the others too.
	plain, all []string
}

func newRandomTable(random *rand.Rand, l testdb.Log, types []columnType) (r randomTable) {
	r.plain, r.all = []string{"n"}, []string{"n"}
	names := random.Perm(len(awkwardNames))
	r.definition = "(n INT NOT NULL, k VARCHAR(9) NOT NULL"
	for i, ct := range types {
		declared, isRespelled := strings.CutSuffix(ct.declared, "~")
		name := quote(l, awkwardNames[names[i]])
		r.definition += ", " + name + " " + declared
		r.all = append(r.all, name)
		if !isRespelled {
			r.plain = append(r.plain, name)
		}
		// Each value has a row of its own, so that a value which is refused hides no other.
		for value := range strings.SplitSeq(ct.values, "|") {
			r.count++
			cells := slices.Repeat([]string{"NULL"}, len(types))
			cells[i] = value
			r.rows += fmt.Sprintf(", (%d, '%s', %s)", r.count, []string{"a", "é", ""}[random.IntN(3)], strings.Join(cells, ", "))
		}
	}
	r.definition += []string{"", ", PRIMARY KEY (n)", ", PRIMARY KEY (k, n)", ", UNIQUE (n, k)"}[random.IntN(4)] + ")"
	r.rows = r.rows[1:]
	return r
}

// dump reads a table without package transfer, and returns its rows by their numbers.
func dump(t *testing.T, tb table, columns []string) map[int]string {
	exact := map[migrations.Dialect]string{
		migrations.MySQL:    "HEX(CAST(%s AS BINARY))",
		migrations.Postgres: "%s::text",
		migrations.SQLite:   "typeof(%[1]s) || hex(%[1]s) || quote(%[1]s)",
	}[tb.Dialect]
	var parts []string
	for _, c := range columns {
		parts = append(parts, "COALESCE("+fmt.Sprintf(exact, c)+", 'NULL')")
	}
	db := tb.DB(t)
	defer db.Close()
	rows, err := db.QueryContext(t.Context(), "SELECT n, concat_ws('|', "+strings.Join(parts, ", ")+") FROM "+tb.quoted())
	Check(t, err)
	defer rows.Close()
	byNumber := map[int]string{}
	for rows.Next() {
		var n int
		var text string
		Check(t, rows.Scan(&n, &text))
		byNumber[n] = text
	}
	Check(t, rows.Err())
	return byNumber
}

var pairSeed = flag.Uint64("seed", 1, "of the random tables")

func TestRandomTablesArriveExactlyOrAreRefusedByName(t *testing.T) {
	testdb.Each(t, func(t *testing.T, a testdb.Log) {
		random := rand.New(rand.NewPCG(*pairSeed, 0))
		types := slices.Clone(columnTypes[a.Dialect])
		random.Shuffle(len(types), reflect.Swapper(types))
		if a.Dialect == migrations.MySQL {
			a = a.With("sql_mode='ALLOW_INVALID_DATES'")
		}
		for n, some := range slices.Collect(slices.Chunk(types, 8)) {
			r := newRandomTable(random, a, some)
			first := newTable(t, a, fmt.Sprint("first", n)).define(t, r.definition, "INSERT INTO @T VALUES "+r.rows)
			testdb.Each(t, func(t *testing.T, b testdb.Log) {
				there := newTable(t, b, "there")
				sink := there.sink()
				sink.Mode = []transfer.Mode{transfer.Fastest, transfer.Prepared, transfer.Values}[random.IntN(3)]
				refused := copyWhatFits(t, first.source(), sink)
				if a.Dialect == b.Dialect {
					Equal(t, "refused by the same kind", refused, 0)
					Equal(t, "the copy", fmt.Sprint(dump(t, there, r.all)), fmt.Sprint(dump(t, first, r.all)))
					return
				}
				back := newTable(t, a, "back").define(t, r.definition)
				refused += copyWhatFits(t, there.source(), back.sink())
				want, got := dump(t, first, r.plain), dump(t, back, r.plain)
				Equal(t, "rows that came back", len(got), r.count-refused)
				for n := range got {
					Equal(t, fmt.Sprintf("row %d of %s", n, r.definition), got[n], want[n])
				}
			})
		}
	})
}

// copyWhatFits returns how many rows were refused. A dry run must foresee that, and a verification must miss just those rows.
func copyWhatFits(t *testing.T, source *transfer.TableSource, sink *transfer.TableSink) int {
	t.Helper()
	task := taskOf(source, sink)
	task.Rejects = tempPath(t, "rejects")
	finish := func(report transfer.Report, err error) transfer.Report {
		t.Helper()
		if !errors.Is(err, transfer.ErrRejected) && !errors.Is(err, transfer.ErrDifferent) {
			Check(t, err)
		}
		return report
	}
	task.DryRun = true
	foreseen := finish(task.Run(Context(t)))
	task.DryRun = false
	done := finish(task.Run(Context(t)))
	rejects := readFile(t, task.Rejects)
	Equal(t, "rows that the dry run refused", foreseen.Rejected, done.Rejected)
	Equal(t, "rejects that name a column", strings.Count(rejects, `"reason":"column `), int(done.Rejected))
	c := finish(task.Verify(Context(t))).Sinks[0].Comparison
	Equal(t, fmt.Sprint("missing, different and extra, of ", c.First), [3]int64{c.Missing, c.Different, c.Extra}, [3]int64{done.Rejected})
	return int(done.Rejected)
}
