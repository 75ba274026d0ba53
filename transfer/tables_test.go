package transfer_test

import (
	"context"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kfka-go/eventlog/internal/test/testdb"
	"github.com/kfka-go/eventlog/internal/test/testgen"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/internal/test/testproc"
	"github.com/kfka-go/eventlog/migrations"
	"github.com/kfka-go/eventlog/predicate"
	"github.com/kfka-go/eventlog/transfer"
)

// everyType has, for each column, a low value, a high one and an awkward one.
func everyType() heldSource {
	type c = transfer.Column
	s := transfer.Schema{
		Key:     []string{"select"},
		Comment: `it's \ a "table"`,
		Indexes: []transfer.Index{{Columns: []string{"short", "i1"}, Unique: true}, {Columns: []string{"Tëxt `\"?"}}},
	}
	rows := make([][]string, 4)
	for _, column := range []struct {
		transfer.Column
		values [3]string
	}{
		{
			c{Name: "select", Kind: transfer.Int, Size: 8, NotNull: true, Comment: `the ' \ key?`},
			[...]string{"-9223372036854775808", "0", "9007199254740993"},
		},
		{c{Name: "i1", Kind: transfer.Int, Size: 1}, [...]string{"-128", "127", "0"}},
		{c{Name: "u4", Kind: transfer.Uint, Size: 4}, [...]string{"0", "4294967295", "1"}},
		{c{Name: "u8", Kind: transfer.Uint, Size: 8}, [...]string{"0", "18446744073709551615", "9223372036854775808"}},
		{c{Name: "bool", Kind: transfer.Bool}, [...]string{"0", "1", "1"}},
		{
			c{Name: "money", Kind: transfer.Decimal, Size: 38, Scale: 10},
			[...]string{"-0.0000000001", "9999999999999999999999999999.9999999999", "1.5000000000"},
		},
		{c{Name: "f4", Kind: transfer.Float, Size: 4}, [...]string{"-0.5", "0.10000000149011612", "1234.5677490234375"}},
		{c{Name: "f8", Kind: transfer.Float, Size: 8}, [...]string{"-0.25", "0.30000000000000004", "123456.789"}},
		{c{Name: "Tëxt `\"?"}, [...]string{"", "😀 ' \" \\ \\N \t\r\n ?", "NULL "}},
		{c{Name: "short", Size: 3}, [...]string{"a", "A", "éé😀"}},
		{c{Name: "bytes", Kind: transfer.Bytes}, [...]string{"", "\x00\xff\\x00'\x1a", "text"}},
		{c{Name: "date", Kind: transfer.Date}, [...]string{"1000-01-01", "9999-12-31", "2024-02-29"}},
		{c{Name: "clock", Kind: transfer.TimeOfDay, Scale: 6}, [...]string{"00:00:00.000001", "23:59:59.999999", "12:00:00.123456"}},
		{
			c{Name: "local", Kind: transfer.DateTime, Scale: 6},
			[...]string{"1000-01-01 00:00:00.000001", "9999-12-31 23:59:59.999999", "2024-03-31 02:30:00.123456"},
		},
		{
			c{Name: "instant", Kind: transfer.Instant, Scale: 3},
			[...]string{"1969-12-31 23:59:59.999", "2100-01-01 00:00:00.001", "2024-10-27 01:30:00.125"},
		},
		{c{Name: "json", Kind: transfer.JSON}, [...]string{"null", `{"a": [1, "é\\"]}`, `"text"`}},
		{c{Name: "uuid", Kind: transfer.UUID}, [...]string{null, "0199a2d6-0000-7000-8000-00000000000f", null}},
	} {
		s.Columns = append(s.Columns, column.Column)
		last := null
		if column.NotNull {
			last = "9223372036854775807"
		}
		for i, v := range append(column.values[:], last) {
			rows[i] = append(rows[i], v)
		}
	}
	return given(s, rows...)
}

func TestEveryPairOfDatabasesRoundTripsEveryType(t *testing.T) {
	testdb.Each(t, func(t *testing.T, a testdb.Log) {
		first, want := newTable(t, a, "first"), everyType()
		Check(t, move(t, want, first.sink()))
		testdb.Each(t, func(t *testing.T, b testdb.Log) {
			for _, mode := range []transfer.Mode{transfer.Fastest, transfer.Prepared, transfer.Values} {
				there, back := newTable(t, b, "there"+string(mode)), newTable(t, a, "back"+string(mode))
				sink := there.sink()
				sink.Mode = mode
				Check(t, move(t, first.source(), sink))
				Check(t, move(t, first.source(), there.sink())) // all are there already
				Check(t, move(t, there.source(), back.sink()))
				got := readAll(t, back.source())
				Equal(t, "rows", got.text(), want.text())
				Equal(t, "the key", fmt.Sprint(got.schema.Key), "[select]")
				Equal(t, "indexes", len(got.schema.Indexes), 2)
				Equal(t, "NOT NULL", [2]bool{got.schema.Columns[0].NotNull, got.schema.Columns[1].NotNull}, [2]bool{true, false})
				if a.Dialect != migrations.SQLite && b.Dialect != migrations.SQLite {
					Equal(t, "the table's comment", got.schema.Comment, want.schema.Comment)
					Equal(t, "a column's comment", got.schema.Columns[0].Comment, want.schema.Columns[0].Comment)
				}
			}
		})
	})
}

func TestValueThatWouldChangeNamesItsRowAndColumn(t *testing.T) {
	testdb.Each(t, func(t *testing.T, l testdb.Log) {
		const columns = "id INT PRIMARY KEY, n BIGINT, d DECIMAL(5,2), s VARCHAR(3), at TIMESTAMP(0) NULL, day DATE, f DOUBLE PRECISION"
		name := l.OwnTable(t, "narrow", columns)
		for column, value := range map[string]string{
			"n": "9223372036854775808", "d": "1.234", "s": "four",
			"at": "2024-01-01 00:00:00.5", "day": "01/02/2024", "f": "9007199254740993",
		} {
			s := transfer.Schema{Columns: []transfer.Column{{Name: "ID"}, {Name: column}}, Key: []string{"ID"}}
			err := move(t, given(s, []string{"1", null}, []string{"7", value}), &transfer.TableSink{DB: l.Address, Table: name})
			if want := fmt.Sprintf(`the row with ID = "7": column %q`, column); !strings.Contains(fmt.Sprint(err), want) {
				t.Errorf("got %v, want %s", err, want)
			}
		}
		Equal(t, "the row before the bad ones", testdb.Number(t, l.DB(t), "SELECT SUM(id) FROM "+name), 1)
	})
}

var pairs = transfer.Schema{
	Columns: []transfer.Column{{Name: "id", Kind: transfer.Int}, {Name: "n", Kind: transfer.Int}},
	Key:     []string{"id"},
	Indexes: []transfer.Index{{Columns: []string{"n"}}},
}

func TestChangedRowNeedsAnUpsert(t *testing.T) {
	testdb.Each(t, func(t *testing.T, l testdb.Log) {
		tb := newTable(t, l, "u")
		changed := func() heldSource { return given(pairs, []string{"1", "5"}, []string{"2", "2"}, []string{"2", "3"}) }
		Check(t, move(t, given(pairs, []string{"1", "1"}), tb.sink()))
		wantCause(t, move(t, changed(), tb.sink()), `id = "1": the table has its key, with another "n"`)
		sink := tb.sink()
		sink.Upsert = true
		Check(t, move(t, changed(), sink))
		query := &transfer.TableSource{DB: l.Address, Query: "SELECT id, n FROM " + tb.quoted(), Key: []string{"id"}}
		Equal(t, "rows", readAll(t, query).text(), "\"1\" \"5\" \n\"2\" \"3\" \n")
	})
}

// skewed has NULLs, one value that outnumbers a range, and a long tail, in the order of n and id.
func skewed(count int) (source heldSource) {
	g, n := testgen.New(1), 0
	var rows [][]string
	for id := range count {
		if id > count/2 {
			n += g.IntN(2) * g.IntN(1000)
		}
		value := fmt.Sprint(n)
		if id < count/10 {
			value = null
		}
		rows = append(rows, []string{fmt.Sprint(id), value})
	}
	return given(pairs, rows...)
}

func TestParallelReadersKeepTheOrder(t *testing.T) {
	testdb.Each(t, func(t *testing.T, l testdb.Log) {
		tb, want := newTable(t, l, "skewed"), skewed(25_000)
		Check(t, move(t, want, tb.sink()))
		for _, split := range []string{"", "n"} {
			source := tb.source()
			source.Split, source.Readers = split, 4
			wantSameText(t, "the rows, in their order", readAll(t, source).text(), want.text())
		}
	})
}

var runSpec = testproc.NewRole("transfer", func(ctx context.Context, spec transfer.Spec) error {
	_, err := spec.Run(ctx, func(transfer.Report) { fmt.Println("progress") })
	return err
})

func TestKilledTaskResumesWithNothingLostOrRepeated(t *testing.T) {
	testdb.Each(t, func(t *testing.T, l testdb.Log) {
		const count = 14_000
		from, to := newTable(t, testdb.SQLite(t), "from"), newTable(t, l, "to")
		want := skewed(count)
		Check(t, move(t, want, from.sink()))
		spec := transfer.Spec{
			From: transfer.SourceSpec{DB: from.Address, Table: from.name, Split: "n", Readers: 2},
			To: []transfer.SinkSpec{
				{DB: l.Address, Table: to.name, Create: true},
				{DB: l.Address, Log: l.Name, Topic: "t", TypeColumn: "id"},
			},
			Checkpoint: filepath.Join(t.TempDir(), "checkpoint"),
		}
		for _, batches := range []int{1, 6} {
			p := runSpec.Start(t, spec)
			for range batches {
				p.Line()
			}
			p.Kill()
		}
		report, err := spec.Run(Context(t), nil)
		Check(t, err)
		if report.Read >= count-count/10 {
			t.Fatalf("the last run read %d of %d rows, and so has started again", report.Read, count)
		}
		wantSameText(t, "the table", readAll(t, to.source()).text(), want.text())
		msgs := l.Manager(t).History(predicate.All())
		Equal(t, "messages", len(msgs), count)
		for i, msg := range msgs {
			Equal(t, "the row", msg.Type, fmt.Sprint(i))
		}
	})
}

type failing struct{ held }

func (*failing) Write(context.Context, []transfer.Row) error { return io.ErrClosedPipe }

func TestReportCountsEachSinkAndHidesNoFailure(t *testing.T) {
	odd := func(_ transfer.Schema, row transfer.Row) (bool, error) { return row.Number%2 == 1, nil }
	report, err := transfer.Task{Source: skewed(10), Sinks: []transfer.Sink{&held{}, &failing{}}, Transform: odd}.Run(Context(t))
	WantError(t, err, io.ErrClosedPipe)
	Equal(t, "rows read and dropped", [2]int64{report.Read, report.Dropped}, [2]int64{10, 5})
	Equal(t, "the sinks", fmt.Sprint(report.Sinks), "[{held 5  <nil>} {held 0 io: read/write on closed pipe <nil>}]")
}

func TestDryRunChangesNothing(t *testing.T) {
	testdb.Each(t, func(t *testing.T, l testdb.Log) {
		tb := newTable(t, l, "dry")
		_, err := transfer.Task{Source: everyType(), Sinks: []transfer.Sink{tb.sink()}, DryRun: true}.Run(Context(t))
		Check(t, err)
		wantCause(t, move(t, tb.source(), &held{}), "no such table")
	})
}

func TestMySQLChangesNothingBehindTheTasksBack(t *testing.T) {
	l := testdb.MySQL(t)
	name := l.OwnTable(t, "quirks", "id INT PRIMARY KEY, email VARCHAR(9) UNIQUE, d DOUBLE(6,2), y YEAR, e ENUM('a','b'), c CHAR(5)")
	upsert := func(column string, rows ...[]string) error {
		schema := transfer.Schema{Columns: []transfer.Column{{Name: "id"}, {Name: column}}}
		return move(t, given(schema, rows...), &transfer.TableSink{DB: l.Address, Table: name, Upsert: true})
	}
	Check(t, upsert("email", []string{"1", "old"}, []string{"1", "a"}))
	for column, value := range map[string]string{"email": "a", "d": "1.239", "y": "24", "e": "2", "c": "a "} {
		if upsert(column, []string{"2", value}) == nil {
			t.Errorf("column %s has taken %q", column, value)
		}
	}
	Equal(t, "the row", testdb.Number(t, l.DB(t), "SELECT SUM(id) FROM "+name+" WHERE email = 'a'"), 1)
}
