package transfer_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kfka-go/eventlog/internal/test/testdb"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/predicate"
	"github.com/kfka-go/eventlog/store/memory"
	"github.com/kfka-go/eventlog/transfer"
)

func file(t *testing.T, name, text string) *transfer.FileSource {
	path := filepath.Join(t.TempDir(), name)
	Check(t, os.WriteFile(path, []byte(text), 0o600))
	return &transfer.FileSource{Path: path}
}

func TestCSVAsPeopleSaveIt(t *testing.T) {
	const clean = "id,name\n1,\"Zoë, A\"\n2,\n"
	want := readAll(t, file(t, "clean.csv", clean))
	for _, text := range []string{
		"\uFEFF" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"id;name\n1;Zoë, A\n2;\n",
		"id\tname\n1\tZoë, A\n2\t",
		"id; name\n1; Zoë, A\n2; \n",
		"Customers\n\n" + clean,
		"Customers;\n;\nid; name\n1;Zoë, A\n;\n2;\n\n",
		"sep=;\nid;name\n1;Zoë, A\n2;\n",
		"id,name,\n1,\"Zoë, A\",\n2,,\n",
	} {
		got := readAll(t, file(t, "saved.CSV", text))
		Equal(t, text, fmt.Sprint(got.schema.Columns, got.text()), fmt.Sprint(want.schema.Columns, want.text()))
	}
}

func namesAndLines(h *held) string {
	var names []string
	for _, c := range h.schema.Columns {
		names = append(names, c.Name)
	}
	return strings.Join(names, "|") + ": " + strings.ReplaceAll(h.lines(), null, "")
}

func TestCSVWithOneReadingIsRead(t *testing.T) {
	for text, want := range map[string]string{
		"sku,title\n7,vase,,\n8,bowl,,\n":            "sku|title: 7|vase 8|bowl",
		",title\n0,vase\n1,bowl\n":                   "column1|title: 0|vase 1|bowl",
		"sku,title\n7,12\" plate\n8,\"a \"\"b\"\"\"": `sku|title: 7|12" plate 8|a "b"`,
		"\"sku\", \"title\"\n7, \"a, b\" \n":         "sku|title: 7|a, b",
		"sku,title,size\n7,vase\n8\n9,bowl,L\n":      "sku|title|size: 7|vase| 8|| 9|bowl|L",
		"sku,title\n7\n8\n":                          "sku|title: 7| 8|",
		"name\nada\n\"\"\nbob\n":                     "name: ada  bob",
		"name\nada\nbob\nDoe, Jane\ncy\ndee\n":       "name: ada bob Doe, Jane cy dee",
		"a,b\r1,\"x\ry\"\r":                          "a|b: 1|x\ny",
		"a;b\n1,5;2,5\n3,5;4,5\n":                    "a|b: 1,5|2,5 3,5|4,5",
		"Stock, May\n\nsku;title\n7;vase\n":          "sku|title: 7|vase",
		"Stock\nsku,title\n7,vase\n":                 "sku|title: 7|vase",
		"Exported,today\n\nsku,title,size\n7,a,L\n":  "sku|title|size: 7|a|L",
		"name,city\nada,London\nbob,Paris\n":         "name|city: ada|London bob|Paris",
		"name,city\n":                                "name|city: ",
	} {
		Equal(t, text, namesAndLines(readAll(t, file(t, "in.csv", text))), want)
	}
}

func TestCSVWithTwoReadingsNeedsAFlag(t *testing.T) {
	for _, c := range []struct {
		text, other, separator string
		line                   int
		want                   string
	}{
		{"price\n3,5\n9,75\n", `--header-line 2, its columns are ["3" "5"]`, "", 1, "price: 3,5 9,75"},
		{"Stock, May\nsku,title\n7,vase\n", `--header-line 1, its columns are ["Stock" " May"]`, "", 2, "sku|title: 7|vase"},
		{"Stock,May\nsku,title\n7,vase\n", `--header-line 2`, "", 2, "sku|title: 7|vase"},
		{"name\nDoe, Jane\nRoe, Joe\n", `--header-line 1, its columns are ["name"]`, "", 1, "name: Doe, Jane Roe, Joe"},
		{
			"address\nMain Street, Springfield\nElm Road, Apt 4\n", "--header-line 2", "", 1,
			"address: Main Street, Springfield Elm Road, Apt 4",
		},
		{"name\nBob\n\nSmith, John\nDoe, Jane\n", "--header-line 4", "", 1, "name: Bob Smith, John Doe, Jane"},
		{"id,name\n\nx,Alice,extra\ny,Bob,extra\n", "--header-line 1", "", 3, "x|Alice|extra: y|Bob|extra"},
		{"a,b;c\n1,2;3\n", `--separator ','`, ";", 0, "a,b|c: 1,2|3"},
	} {
		source := file(t, "in.csv", c.text)
		wantCause(t, move(t, source, &held{}), "more than one way", c.other)
		source.Separator, source.HeaderLine = c.separator, c.line
		Equal(t, c.text, namesAndLines(readAll(t, source)), c.want)
	}
}

func TestReportListsTheLinesPassedOver(t *testing.T) {
	report, err := taskOf(file(t, "in.csv", "Stock\n\nsku,title\n7,vase\n,\n\n8,bowl\n"), &held{}).Run(Context(t))
	Check(t, err)
	Equal(t, "lines", fmt.Sprint(report.PassedOver), "{4 [[1 2] [5 6]]}")
}

func TestBadFileNamesTheLineAndTheCause(t *testing.T) {
	for text, cause := range map[string]string{
		"a,b\n1,2\n3,4,5\n6,7\n": "line 3 has 3 cells",
		"a,b\n1,\xe9\n":          "line 2 is not UTF-8; give the file's encoding, as in --encoding",
		"\xe9,b\n1,2\n":          "--encoding",
		"a\x00,\x00b\x00\n\x00":  "--encoding utf-16le",
		"a,a\n1,2\n":             "line 1: column 2",
		"a,b\n1,2\n\"3,4\n5,6\n": "line 3 opens a quotation mark",
		"a,b\n\"1\"x,2\n":        "line 2 has \"x\" after a closing quotation mark",
		"a,b\n1,2\na,b\n":        "line 3 repeats the header",
		"":                       "no header",
	} {
		wantCause(t, move(t, file(t, "bad.csv", text), &held{}), cause)
	}
	source := file(t, "old.csv", "a,b\n1,Zo\xeb \x80\n")
	source.Encoding = "Windows-1252"
	Equal(t, "in another encoding", readAll(t, source).lines(), "1|Zoë €")
	wantCause(t, move(t, file(t, "bad.jsonl", "{\"a\":1}\n{\"a\":1,\"a\":2}"), &held{}), `line 2: the field "a" is repeated`)
	wantCause(t, move(t, file(t, "bad.jsonl", "{\"a\":\"\xe9\"}"), &held{}), "--encoding")
}

func TestJSONLinesKeepEachValueAsItWas(t *testing.T) {
	text := strings.Repeat(`{"n":1,"payload":{"a":1},"topic":"t"}`+"\n", 1500) +
		`{"Payload":"other","late":true,"n":"007","payload":null,"topic":"t"}` + "\n" + `{"n":12345678901234567890.10,"topic":"t"}` + "\n"
	source, out := file(t, "in.jsonl", text), tempPath(t, "out.jsonl")
	Check(t, move(t, source, &transfer.FileSink{Path: out}))
	Equal(t, "the copy's end", readFile(t, out)[len(text)-200:], text[len(text)-200:])

	m := New(t, memory.New())
	Check(t, move(t, source, &transfer.LogSink{Manager: m.Manager, Mapping: transfer.Mapping{Topic: "t", PropertyColumns: []string{"n"}}}))
	Equal(t, "a property", m.History(predicate.All().After(1500))[0].Properties["n"], "007")
	err := move(t, file(t, "in.jsonl", `{"topic":"t","payload":"a"}{"topic":"t","Payload":"b"}`), &transfer.LogSink{Manager: m.Manager})
	wantCause(t, err, "different letter cases")

	numbers := newTable(t, testdb.SQLite(t), "n").define(t, "(n INTEGER)")
	wantCause(t, move(t, file(t, "in.jsonl", `{"n":7}`+"\n"+`{"n":"007"}`), numbers.sink()), "row 2", "leading zeros")
}

func TestTextThatMaySpellBytesNeedsAFlag(t *testing.T) {
	for name, spelling := range map[string]string{"in.csv": "hex", "in.jsonl": "base64"} {
		source := file(t, name, map[string]string{"hex": "b\n\\x00ff\n", "base64": `{"b":"AP8="}`}[spelling])
		tb := newTable(t, testdb.SQLite(t), "b").define(t, "(b BLOB)")
		wantCause(t, move(t, source, tb.sink()), "--binary b="+spelling)
		source.Binary = map[string]string{"b": spelling}
		Check(t, move(t, source, tb.sink()))
		Equal(t, "bytes", tb.lines(t), "\x00\xff")
	}
}

func TestHTTPSinkWaitsAsAskedAndNeverFakesSuccess(t *testing.T) {
	var bodies []string
	var times []time.Time
	statuses := []int{http.StatusTooManyRequests, http.StatusOK, http.StatusFound}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		bodies, times = append(bodies, string(body)), append(times, time.Now())
		w.Header().Set("Retry-After", "1")
		w.Header().Set("Location", "/login")
		w.WriteHeader(statuses[len(bodies)-1])
	}))
	defer server.Close()
	Check(t, move(t, given(pairs, []string{"1", null}, []string{"2", "3"}), &transfer.HTTPSink{URL: server.URL}))
	Equal(t, "body", bodies[1], "[{\"id\":1,\"n\":null},\n{\"id\":2,\"n\":3}]")
	if waited := times[1].Sub(times[0]); waited < time.Second {
		t.Errorf("it waited %v, and was asked to wait a second", waited)
	}
	err := move(t, skewed(1), &transfer.HTTPSink{URL: server.URL + "/s3cret"})
	wantCause(t, err, "302")
	if strings.Contains(fmt.Sprint(err), "s3cret") {
		t.Errorf("the error shows the URL: %v", err)
	}
}

func TestRateIsKept(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		_, err := transfer.Task{Source: skewed(101), Sinks: []transfer.Sink{&held{}}, Rate: 10}.Run(t.Context())
		Check(t, err)
		Equal(t, "time", time.Since(start), 10*time.Second)
	})
}

func TestMistakenSpecIsRefused(t *testing.T) {
	for text, cause := range map[string]string{
		"from: {file: a.csv}\nto: [{db: x, tabel: t}]":               `unknown field "tabel"`,
		`{"from": {"file": "a.csv", "follow": true}, "to": [{}]}`:    `a file source takes no "follow"`,
		"from: {db: x}\nto: [{db: y, table: t, topic: a}]":           `a table sink takes no "topic"`,
		"from: {db: x}\nto: [{db: out.jsonl}]":                       "--to-file",
		"from: {db: x}\nto: [{db: x}]":                               "the same log",
		"from: {db: x, filter: {topics: [a]}}\nto: [{file: a.json}]": "topics",
	} {
		spec, err := transfer.ReadSpec(strings.NewReader(text))
		if err == nil {
			err = spec.Validate()
		}
		if !strings.Contains(fmt.Sprint(err), cause) {
			t.Errorf("got %v, want %q", err, cause)
		}
	}
}

// cutOff is a source whose connection breaks.
type cutOff struct{ *transfer.FileSource }

func (cutOff) Next(context.Context) (transfer.Batch, error) {
	return transfer.Batch{}, fmt.Errorf("get the next page: %w", io.EOF)
}

func TestABrokenSourceIsNotTakenForItsEnd(t *testing.T) {
	path := filepath.Join(t.TempDir(), "rows.csv")
	Check(t, os.WriteFile(path, []byte("a,b\n1,2\n"), 0o600))
	err := move(t, cutOff{&transfer.FileSource{Path: path}}, &transfer.FileSink{Path: path + ".jsonl"})
	WantError(t, err, io.EOF)
}
