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

	. "github.com/kfka-go/eventlog/internal/test/testlog"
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
		"\uFEFF" + strings.ReplaceAll(clean, "\n", "\r\n"), "id;name\n1;Zoë, A\n2;\n", "id\tname\n1\tZoë, A\n2\t",
		"id; name\n1; Zoë, A\n2; \n", "Customers\n\n" + clean, "Customers;\n;\nid; name\n1;Zoë, A\n;\n2;\n\n", "sep=;\nid;name\n1;Zoë, A\n2;\n", "id,name,\n1,\"Zoë, A\",\n2,,\n",
	} {
		got := readAll(t, file(t, "saved.CSV", text))
		Equal(t, text, fmt.Sprint(got.schema.Columns, got.text()), fmt.Sprint(want.schema.Columns, want.text()))
	}
}

func TestBadFileNamesTheLineAndTheCause(t *testing.T) {
	for text, cause := range map[string]string{
		"a,b\n1,2\n3,4,5\n6,7\n": "line 3 has 3 cells",
		"a,b\n1,\xe9\n":          "line 2 is not UTF-8",
		"a,b\r1,2\r":             "carriage return alone",
		"a,a\n1,2\n":             "line 1: column 2",
		"a,b\n1,2\n\"3,4\n":      "line 3",
		"a,b;c\n1,2;3\n":         "the separator could be",
		"":                       "no header",
	} {
		if err := move(t, file(t, "bad.csv", text), &held{}); !strings.Contains(fmt.Sprint(err), cause) {
			t.Errorf("%q: got %v, want %q", text, err, cause)
		}
	}
	err := move(t, file(t, "late.jsonl", strings.Repeat("{\"a\":1}\n", 1000)+`{"b":1}`), &held{})
	Equal(t, "a field that comes late is not dropped", strings.Contains(fmt.Sprint(err), "line 1001"), true)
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
	Equal(t, "it waited", times[1].Sub(times[0]) >= time.Second, true)
	err := move(t, skewed(1), &transfer.HTTPSink{URL: server.URL + "/s3cret"})
	Equal(t, "a redirect fails, without the URL", strings.Contains(fmt.Sprint(err), "302") && !strings.Contains(err.Error(), "s3cret"), true)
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
	_, err := transfer.Task{Source: cutOff{&transfer.FileSource{Path: path}}, Sinks: []transfer.Sink{&transfer.FileSink{Path: path + ".jsonl"}}}.Run(t.Context())
	WantError(t, err, io.EOF)
}
