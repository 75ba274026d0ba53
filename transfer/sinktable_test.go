package transfer_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/kfka-go/eventlog/internal/test/testdb"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/migrations"
	"github.com/kfka-go/eventlog/transfer"
)

func TestKeysThatACollationMergesAreNamed(t *testing.T) {
	testdb.Each(t, func(t *testing.T, l testdb.Log) {
		collations := map[migrations.Dialect]string{
			migrations.MySQL: "utf8mb4_general_ci", migrations.Postgres: l.Name, migrations.SQLite: "NOCASE",
		}
		collation := collations[l.Dialect]
		if l.Dialect == migrations.Postgres {
			makeObject(t, l, "COLLATION "+collation, " (provider = icu, locale = 'und-u-ks-level2', deterministic = false)")
		}
		tb := newTable(t, l, "ci").define(t, "(k VARCHAR(9) COLLATE "+collation+" PRIMARY KEY, v INT)")
		for _, upsert := range []bool{true, false} {
			sink := tb.sink()
			sink.Upsert = upsert
			wantCause(t, move(t, texts("k|v", "ab|1", "AB|2"), sink), "row 2", "by the collation "+collation, `k = "ab"`)
			Equal(t, "rows", tb.lines(t), "ab|1")
		}
	})
}

// makeObject creates an object in PostgreSQL, which is dropped with the test.
func makeObject(t *testing.T, l testdb.Log, what, definition string) {
	db := l.DB(t)
	testdb.Exec(t, db, "CREATE "+what+definition)
	t.Cleanup(func() {
		_, err := db.ExecContext(context.Background(), "DROP "+what+" CASCADE")
		Check(t, err)
	})
}

func TestValuesThatAServerWouldChangeAreRefused(t *testing.T) {
	testdb.EachServer(t, func(t *testing.T, l testdb.Log) {
		cases := map[string][2]string{ // a value that fits, and one that does not
			"ENUM('Red')": {"Red", "RED"}, "SET('a','b')": {"a,b", "b,a"}, "TINYTEXT": {"a ", strings.Repeat("a", 255) + " "},
			"VARCHAR(3) CHARACTER SET latin1": {"é", "😀"}, "BIT(2)": {"3", "4"}, "TINYINT(1)": {"5", "200"},
		}
		if l.Dialect == migrations.Postgres {
			makeObject(t, l, "DOMAIN "+l.Name, " AS numeric(10,2) CHECK (VALUE >= 0)")
			cases = map[string][2]string{
				l.Name:           {"1.5", "1.555"},
				"numeric(5,-2)":  {"1200", "1250"},
				"money":          {"$1,234.50", "1.005"},
				"MONEY":          {"12.50", "12,50"},
				"numeric(3,1)[]": {"{1.5}", "{1.55}"},
				"real[]":         {"{0.5}", "{0.12345678901234567890}"},
				"date[]":         {"{2024-01-01}", `{"2024-01-01 10:00+02"}`},
				"oid":            {"1", "-1"},
				"tsrange":        {"[2024-01-01 10:00,)", "[2024-01-01 10:00+05,)"},
				"interval":       {"0.000001 sec", "0.0000001 sec"},
				"interval(0)":    {"1 hour", "0.5 seconds"},
				"name":           {"a", strings.Repeat("a", 64)},
				"char(3)":        {"a", "a "},
				"jsonb":          {`{"a":1}`, `{"a":1,"a":2}`},
			}
		}
		for declared, values := range cases {
			t.Run(declared, func(t *testing.T) {
				tb := newTable(t, l, "t").define(t, "(id INT PRIMARY KEY, v "+declared+")")
				for _, dryRun := range []bool{true, false, false} {
					task := taskOf(texts("id|v", "1|"+values[0], "2|"+values[1]), tb.sink())
					task.DryRun = dryRun
					wantCause(t, errorOf(task.Run(Context(t))), "row 2: ")
				}
				Check(t, errorOf(taskOf(texts("id|v", "1|"+values[0]), tb.sink()).Verify(Context(t))))
			})
		}
	})
}

func TestTableWorksAfterACopy(t *testing.T) {
	testdb.Each(t, func(t *testing.T, l testdb.Log) {
		counters := map[migrations.Dialect][]string{
			migrations.MySQL:    {"INT AUTO_INCREMENT"},
			migrations.SQLite:   {"INTEGER"},
			migrations.Postgres: {"serial", "INT GENERATED ALWAYS AS IDENTITY"},
		}
		for i, counter := range counters[l.Dialect] {
			columns := "(id " + counter + " PRIMARY KEY, n INT, twice INT GENERATED ALWAYS AS (2 * n) STORED)"
			tb := newTable(t, l, fmt.Sprint(i)).define(t, columns)
			for _, upsert := range []bool{false, false, true} {
				sink := tb.sink()
				sink.Upsert = upsert
				Check(t, move(t, texts("id|n|twice", "1|1|2", "7|2|4"), sink))
			}
			tb.exec(t, "INSERT INTO @T (n) VALUES (3)")
			Equal(t, "rows", tb.lines(t), "1|1|2 7|2|4 8|3|6")
		}
	})
}

func TestNameWithADotHasASchema(t *testing.T) {
	l := testdb.Postgres(t)
	makeObject(t, l, "SCHEMA "+l.Name, "")
	for _, name := range []string{l.Name + ".orders", `"` + l.Name + `"."a.b"`} {
		Check(t, move(t, skewed(3), &transfer.TableSink{DB: l.Address, Table: name, Create: true}))
		Equal(t, "rows in the schema", testdb.Number(t, l.DB(t), "SELECT COUNT(*) FROM "+name), 3)
		Equal(t, "rows read", len(readAll(t, &transfer.TableSource{DB: l.Address, Table: name}).rows), 3)
	}
	Equal(t, "a name that has a dot itself", newTable(t, l, "a.b").define(t, "(n INT)", "INSERT INTO @T VALUES (1)").lines(t), "1")
	m := testdb.MySQL(t)
	name := m.OwnTable(t, "own", "id INT, n INT")
	var database string
	Check(t, m.DB(t).QueryRowContext(t.Context(), "SELECT DATABASE()").Scan(&database))
	Check(t, move(t, skewed(3), &transfer.TableSink{DB: m.Address, Table: database + "." + name}))
}

func TestTableThatCannotBeMadeLeavesNothing(t *testing.T) {
	testdb.EachServer(t, func(t *testing.T, l testdb.Log) {
		for _, dryRun := range []bool{true, false} {
			first, tb := newTable(t, testdb.SQLite(t), "first"), newTable(t, l, "long")
			task := taskOf(texts(strings.Repeat("x", 65), "1"), first.sink(), tb.sink())
			task.DryRun = dryRun
			wantCause(t, errorOf(task.Run(Context(t))), strings.Repeat("x", 63))
			wantCause(t, move(t, tb.source(), &held{}), "no such table")
			wantCause(t, move(t, first.source(), &held{}), "no such table")
			task = taskOf(skewed(1), &transfer.TableSink{DB: l.Address, Table: "no_such_schema.t", Create: true})
			task.DryRun = dryRun
			wantCause(t, errorOf(task.Run(Context(t))), "no_such_schema")
		}
	})
}

func TestWideTableFitsMySQL(t *testing.T) {
	for _, size := range []int{50, 1000} {
		s := transfer.Schema{Key: []string{"c0", "c1"}, Indexes: []transfer.Index{{Columns: []string{"c2", "c3", "c70"}}}}
		var row []string
		for i := range 100 {
			s.Columns = append(s.Columns, transfer.Column{Name: fmt.Sprint("c", i), Size: size})
			row = append(row, strings.Repeat("😀", min(size, 300)))
		}
		tb := newTable(t, testdb.MySQL(t), "wide")
		Check(t, move(t, given(s, row), tb.sink()))
		Check(t, errorOf(taskOf(given(s, row), tb.sink()).Verify(Context(t))))
	}
}

func TestTableWithoutTransactionsGetsNoRowTwice(t *testing.T) {
	l := testdb.MySQL(t)
	from := newTable(t, l, "from").define(t, "(id INT PRIMARY KEY) ENGINE MEMORY", "INSERT INTO @T VALUES (1), (2)")
	made, own := newTable(t, l, "made"), newTable(t, l, "own").define(t, "(id INT PRIMARY KEY) ENGINE MEMORY", "INSERT INTO @T VALUES (2)")
	for range 2 {
		Check(t, move(t, from.source(), made.sink(), own.sink()))
	}
	Equal(t, "rows", made.lines(t)+", "+own.lines(t), "1 2, 1 2")
}

func TestColumnThatNeedsAValueIsFoundFirst(t *testing.T) {
	testdb.Each(t, func(t *testing.T, l testdb.Log) {
		tb := newTable(t, l, "t").define(t, "(a INT, b INT NOT NULL, c INT NOT NULL DEFAULT 1)")
		wantCause(t, move(t, texts("a", "1"), tb.sink()), `its column "b" needs a value`)
		Check(t, move(t, texts("b", "1"), tb.sink()))
	})
}

// Two batches are sent at once, so one can wait for a lock of the other's.
func TestRowsThatRepeatOrReferAcrossBatchesArrive(t *testing.T) {
	testdb.EachServer(t, func(t *testing.T, l testdb.Log) {
		name := l.Name + "_tree"
		l.OwnTable(t, "tree", "id BIGINT PRIMARY KEY, n BIGINT, FOREIGN KEY (n) REFERENCES "+name+" (id)")
		var rows [][]string
		for i := range 12_000 {
			id := i - i/5000 // the last row of each batch comes again in the next
			rows = append(rows, []string{fmt.Sprint(id), fmt.Sprint(id / 2)})
		}
		Check(t, move(t, given(pairs, rows...), &transfer.TableSink{DB: l.Address, Table: name}))
		Equal(t, "rows", testdb.Number(t, l.DB(t), "SELECT COUNT(*) FROM "+name), 11_998)
	})
}

func TestTriggersSeeAllEarlierRows(t *testing.T) {
	l := testdb.Postgres(t)
	tb, function := newTable(t, l, "t"), l.Name+"_count"
	const body = "$f$ BEGIN NEW.n = (SELECT MAX(id) FROM @T); RETURN NEW; END $f$"
	tb.define(t, "(id INT PRIMARY KEY, n INT)",
		"CREATE FUNCTION "+function+"() RETURNS trigger AS "+body+" LANGUAGE plpgsql",
		"CREATE TRIGGER counting BEFORE INSERT ON @T FOR EACH ROW EXECUTE FUNCTION "+function+"()")
	defer tb.exec(t, "DROP FUNCTION "+function+" CASCADE")
	Check(t, move(t, skewed(11_000), tb.sink()))
	Equal(t, "rows that saw the one before", testdb.Number(t, l.DB(t), "SELECT COUNT(*) FROM "+tb.quoted()+" WHERE n = id - 1"), 10_999)
}

func TestSQLitesConflictClausesDropNoRow(t *testing.T) {
	for _, clause := range []string{"IGNORE", "REPLACE"} {
		tb := newTable(t, testdb.SQLite(t), "t").define(t, "(id INT PRIMARY KEY, v TEXT UNIQUE ON CONFLICT "+clause+")")
		wantCause(t, move(t, texts("id|v", "1|a", "2|a"), tb.sink()), "row 2", "UNIQUE")
		Equal(t, "rows", tb.lines(t), "1|a")
	}
}

func TestUpsertIsVerifiedByTheLastRowOfEachKey(t *testing.T) {
	to := newTable(t, testdb.SQLite(t), "t").define(t, "(id INT PRIMARY KEY, v TEXT)").sink()
	to.Upsert = true
	task := taskOf(file(t, "in.csv", "id,v\n1,a\n1,b\n"), to)
	Check(t, errorOf(task.Run(Context(t))))
	Check(t, errorOf(task.Verify(Context(t))))
}
