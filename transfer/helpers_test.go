package transfer_test

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/kfka-go/eventlog/internal/test/testdb"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/internal/test/testproc"
	"github.com/kfka-go/eventlog/migrations"
	"github.com/kfka-go/eventlog/transfer"
)

func TestMain(m *testing.M) {
	testproc.Serve()
	testdb.Main(m)
}

// held is a source and a sink of a user's own, in memory.
type held struct {
	schema transfer.Schema
	rows   []transfer.Row
	next   int
}

func (h *held) String() string { return "held" }
func (h *held) Close() error   { return nil }

type heldSource struct{ *held }

func (h heldSource) Open(context.Context, string) (transfer.Schema, error) { return h.schema, nil }

func (h heldSource) Next(context.Context) (transfer.Batch, error) {
	rows := h.rows[h.next:min(h.next+5000, len(h.rows))]
	h.next += len(rows)
	if len(rows) == 0 {
		return transfer.Batch{}, io.EOF
	}
	return transfer.Batch{Rows: slices.Clone(rows)}, nil
}

func (h *held) Open(_ context.Context, s transfer.Schema, _ transfer.Start) error {
	h.schema = s
	return nil
}

func (h *held) Write(_ context.Context, rows []transfer.Row) error {
	h.rows = append(h.rows, rows...)
	return nil
}

func (h *held) text() string {
	var b strings.Builder
	for _, row := range h.rows {
		for _, v := range row.Values {
			if v == nil {
				v = transfer.Value(null)
			}
			fmt.Fprintf(&b, "%q ", v)
		}
		b.WriteByte('\n')
	}
	return b.String()
}

const null = "<NULL>"

func given(s transfer.Schema, rows ...[]string) heldSource {
	h := &held{schema: s}
	for n, cells := range rows {
		row := transfer.Row{Number: int64(n + 1), Values: make([]transfer.Value, len(cells))}
		for i, cell := range cells {
			if cell != null {
				row.Values[i] = transfer.Value(cell)
			}
		}
		h.rows = append(h.rows, row)
	}
	return heldSource{h}
}

func move(t *testing.T, source transfer.Source, sinks ...transfer.Sink) error {
	t.Helper()
	_, err := transfer.Task{Source: source, Sinks: sinks}.Run(Context(t))
	return err
}

func readAll(t *testing.T, source transfer.Source) *held {
	t.Helper()
	h := &held{}
	Check(t, move(t, source, h))
	return h
}

// table is an awkward name that is dropped with the test.
type table struct {
	testdb.Log
	name string
}

func newTable(t *testing.T, l testdb.Log, suffix string) table {
	tb, db := table{l, l.Name + " it's \"`?$1 " + suffix}, l.DB(t)
	t.Cleanup(func() {
		_, err := db.ExecContext(context.Background(), "DROP TABLE IF EXISTS "+tb.quoted())
		Check(t, err)
	})
	return tb
}

func (tb table) quoted() string {
	mark := `"`
	if tb.Dialect == migrations.MySQL {
		mark = "`"
	}
	return mark + strings.ReplaceAll(tb.name, mark, mark+mark) + mark
}

func (tb table) source() *transfer.TableSource {
	return &transfer.TableSource{DB: tb.Address, Table: tb.name}
}

func (tb table) sink() *transfer.TableSink {
	return &transfer.TableSink{DB: tb.Address, Table: tb.name, Create: true}
}

// define makes the table, and runs statements in which @T stands for its name.
func (tb table) define(t *testing.T, columns string, statements ...string) table {
	t.Helper()
	tb.exec(t, append([]string{"CREATE TABLE @T " + columns}, statements...)...)
	return tb
}

func (tb table) exec(t *testing.T, statements ...string) {
	t.Helper()
	db := tb.DB(t)
	defer db.Close()
	for _, statement := range statements {
		testdb.Exec(t, db, strings.ReplaceAll(statement, "@T", tb.quoted()))
	}
}

// lines returns the rows in order, with bars between their values.
func (h *held) lines() string {
	var lines []string
	for _, row := range h.rows {
		var cells []string
		for _, v := range row.Values {
			if v == nil {
				v = transfer.Value(null)
			}
			cells = append(cells, string(v))
		}
		lines = append(lines, strings.Join(cells, "|"))
	}
	return strings.Join(lines, " ")
}

func (tb table) lines(t *testing.T) string {
	t.Helper()
	return readAll(t, tb.source()).lines()
}

// texts returns a source of text columns, which the first row names. Bars separate the values.
func texts(header string, rows ...string) heldSource {
	var s transfer.Schema
	for name := range strings.SplitSeq(header, "|") {
		s.Columns = append(s.Columns, transfer.Column{Name: name})
	}
	var cells [][]string
	for _, row := range rows {
		cells = append(cells, strings.Split(row, "|"))
	}
	return given(s, cells...)
}

func wantCause(t *testing.T, err error, causes ...string) {
	t.Helper()
	for _, cause := range causes {
		if err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("got the error %v, want one with %q", err, cause)
		}
	}
}

// wantSameText shows where two long texts first differ.
func wantSameText(t *testing.T, what, got, want string) {
	t.Helper()
	if got == want {
		return
	}
	same := 0
	for same < min(len(got), len(want)) && got[same] == want[same] {
		same++
	}
	t.Fatalf("%s: from byte %d on, got %.200q, want %.200q", what, same, got[same:], want[same:])
}

func taskOf(source transfer.Source, sinks ...transfer.Sink) transfer.Task {
	return transfer.Task{Source: source, Sinks: sinks}
}

func errorOf[T any](_ T, err error) error { return err }

func tempPath(t *testing.T, name string) string { return filepath.Join(t.TempDir(), name) }

func readFile(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	Check(t, err)
	return string(text)
}
