package transfer_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/kfka-go/eventlog/internal/test/testdb"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/predicate"
	"github.com/kfka-go/eventlog/store/memory"
	"github.com/kfka-go/eventlog/transfer"
)

func TestBadRowsStopATaskOrAreRecorded(t *testing.T) {
	const text = "id,n\n1,1\n2,-2\n3,x\n4,4,4\n1,5\n6,6\n"
	testdb.Each(t, func(t *testing.T, l testdb.Log) {
		tb := newTable(t, l, "t").define(t, "(id INT PRIMARY KEY, n INT CHECK (n > 0))")
		task := taskOf(file(t, "in.csv", text), tb.sink())
		report, err := task.Run(Context(t))
		wantCause(t, err, "row 3: ")
		Equal(t, "what stands, and is counted", fmt.Sprintln(tb.lines(t), report.Sinks[0].Written), "1|1 1\n")

		task.Rejects = tempPath(t, "rejects.jsonl")
		report, err = task.Run(Context(t))
		WantError(t, err, transfer.ErrRejected)
		Equal(t, "what stands, and is counted", fmt.Sprintln(tb.lines(t), report.Sinks[0].Written, report.Rejected), "1|1 6|6 2 4\n")
		rejects := strings.Split(readFile(t, task.Rejects), "\n")
		wanted := []string{`"values":{"id":"2","n":"-2"}`, `is not a number`, `{"row":5,"reason":"line 5 has 3 cells`, `an upsert would`}
		for i, want := range wanted {
			wantCause(t, errors.New(rejects[i]), want)
		}
	})
}

func TestStoppedTaskStoresNothingAfterTheBadRow(t *testing.T) {
	testdb.Each(t, func(t *testing.T, l testdb.Log) {
		tb, source := newTable(t, l, "t").define(t, "(id INT PRIMARY KEY, n INT CHECK (n < 1000000000))"), skewed(16_000)
		source.rows[7000].Values[1] = transfer.Value("1000000000")
		wantCause(t, move(t, source, tb.sink()), `id = "7000"`)
		Equal(t, "rows", testdb.Number(t, l.DB(t), "SELECT COUNT(*) FROM "+tb.quoted()), 7000)
	})
}

func TestLogsBadPayloadsHaveAWayPast(t *testing.T) {
	m, tb := New(t, memory.New()), newTable(t, testdb.Postgres(t), "t")
	for _, payload := range []string{`{"id":7}`, `no JSON`, `{"id":"\u0000"}`, `{"id":8}`} {
		m.Put(kfka.Message{Topic: "t", Payload: []byte(payload)})
	}
	source := &transfer.LogSource{Manager: m.Manager, Fields: []string{"id"}}
	task := taskOf(source, tb.sink())
	wantCause(t, errorOf(task.Run(m.Ctx)), "my_id=id")
	source.Fields, source.Columns = []string{"order_id=id"}, []string{"seq", "order_id"}
	wantCause(t, errorOf(task.Run(m.Ctx)), `seq = "2": the payload`)
	Equal(t, "rows", tb.lines(t), "1|7")
	task.Rejects = tempPath(t, "rejects.jsonl")
	WantError(t, errorOf(task.Run(m.Ctx)), transfer.ErrRejected)
	Equal(t, "rows", tb.lines(t), "1|7 4|8")
}

func TestVerifyNamesTheFirstDifferences(t *testing.T) {
	compare := func(task transfer.Task) string {
		t.Helper()
		report, err := task.Verify(Context(t))
		WantError(t, err, transfer.ErrDifferent)
		return fmt.Sprint(*report.Sinks[0].Comparison)
	}
	testdb.Each(t, func(t *testing.T, l testdb.Log) {
		tb := newTable(t, l, "t")
		Check(t, move(t, skewed(20), tb.sink()))
		Check(t, errorOf(taskOf(skewed(20), tb.sink()).Verify(Context(t))))
		tb.exec(t, "UPDATE @T SET n = 0 WHERE id = 1", "DELETE FROM @T WHERE id = 5", "INSERT INTO @T VALUES (-1, 1)")
		const different, missing = `{the row with id = "1" differs in ["n"]}`, `{the row with id = "5" is missing}`
		const extra = `{the row with id = "-1" is only in the sink}`
		Equal(t, "with a key", compare(taskOf(skewed(20), tb.sink())), "{1 1 1 0 ["+different+" "+missing+" "+extra+"]}")
		keyless := newTable(t, l, "keyless").define(t, "(a TEXT)", "INSERT INTO @T VALUES ('x'), ('')")
		Equal(t, "without", compare(taskOf(texts("a", "x", "x", null), keyless.sink())),
			`{2 0 1 0 [{row 1 is missing} {row 3 is missing} {the row with a = "" is only in the sink}]}`)
	})

	out, m := &transfer.FileSink{Path: tempPath(t, "out.jsonl")}, New(t, memory.New())
	log := &transfer.LogSink{Manager: m.Manager, Mapping: transfer.Mapping{Topic: "t", IDColumn: "id"}}
	Check(t, move(t, texts("id|n", "a|1", "b|2"), out, log))
	Check(t, errorOf(taskOf(texts("id|n", "a|1", "b|2"), out, log).Verify(m.Ctx)))
	Equal(t, "a file", compare(taskOf(texts("id|n", "a|1", "b|3"), out)), "{1 0 1 0 [{row 2 is missing} {line 2 is only in the sink}]}")
	Equal(t, "a log", compare(taskOf(texts("id|n", "b|3", "c|1"), log)), "{1 1 1 0 [{b has another payload} {c is missing}]}")
	WantError(t, errorOf(taskOf(skewed(1), &held{}).Verify(m.Ctx)), errors.ErrUnsupported)
}

func TestJavaImportTakesNamesATTLAndRejects(t *testing.T) {
	l, m := testdb.Postgres(t), New(t, memory.New())
	const columns = "id BIGINT PRIMARY KEY, message_id TEXT, timestamp BIGINT, payload bytea, topic TEXT, type TEXT, userId INT"
	const insert = `INSERT INTO %s VALUES (1, 'expired', 1, '', 't', '', 1),
		(2, 'a', %d, 'first', 't', '', 7), (3, 'a', %[2]d, 'second', 't', '', 7), (4, 'b', %[2]d, '', 't', '', 8)`
	old := l.OwnTable(t, "java", columns)
	testdb.Exec(t, l.DB(t), fmt.Sprintf(insert, old, time.Now().UnixMilli()))
	java := transfer.JavaImport{DB: l.Address, Table: old, Manager: m.Manager, TTL: time.Hour}
	java.PropertyNames = map[string]string{"userid": "userId"}
	WantError(t, errorOf(java.Run(m.Ctx)), kfka.ErrIDConflict)
	java.Rejects = tempPath(t, "rejects.jsonl")
	WantError(t, errorOf(java.Run(m.Ctx)), transfer.ErrRejected)
	WantSeqs(t, m.History(predicate.All().Property("userId", "7", "8", "1")), 1, 2)
	d, err := java.Verify(m.Ctx)
	Check(t, err)
	Equal(t, "rows, missing and different", fmt.Sprint(d.Rows, d.Missing, d.Different, d.Examples), "3 0 1 [a]")
}

func TestStrayQuotationMarkDoesNotSwallowRowsAsOneReject(t *testing.T) {
	task := taskOf(file(t, "in.csv", "a,b\n1,\"x\n2,y\n3,\"z\"\n4,w\n"), &held{})
	task.Rejects = tempPath(t, "rejects.jsonl")
	wantCause(t, errorOf(task.Run(Context(t))), "the row on line 2 may lack a quotation mark")
}

func TestDryRunFindsAnIDThatTwoRowsShare(t *testing.T) {
	task := taskOf(file(t, "in.csv", "id,topic,payload\na,t,1\na,t,1\na,t,2\n"), &transfer.LogSink{Manager: New(t, memory.New()).Manager})
	task.DryRun = true
	wantCause(t, errorOf(task.Run(Context(t))), "row 4", "an earlier row")
}
