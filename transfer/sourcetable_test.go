package transfer_test

import (
	"context"
	"database/sql"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/kfka-go/eventlog/internal/test/testdb"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/migrations"
	"github.com/kfka-go/eventlog/transfer"
)

func TestRowThatCommitsLateArrives(t *testing.T) {
	testdb.Each(t, func(t *testing.T, l testdb.Log) {
		from := newTable(t, l, "from").define(t, "(a INT, b VARCHAR(9), PRIMARY KEY (a, b))", "INSERT INTO @T VALUES (2, 'b'), (2, 'd')")
		to, out := newTable(t, testdb.SQLite(t), "to"), tempPath(t, "out.jsonl")
		toTable, toFile := taskOf(from.source(), to.sink()), taskOf(from.source(), &transfer.FileSink{Path: out})
		toTable.Checkpoint, toFile.Checkpoint = tempPath(t, "table"), tempPath(t, "file")
		runBoth := func() error {
			Check(t, errorOf(toTable.Run(Context(t))))
			return errorOf(toFile.Run(Context(t)))
		}
		Check(t, runBoth())
		from.exec(t, "INSERT INTO @T VALUES (2, 'e'), (3, 'a')")
		Check(t, runBoth())
		Equal(t, "lines", strings.Count(readFile(t, out), "\n"), 4)
		from.exec(t, "INSERT INTO @T VALUES (2, 'c')")
		wantCause(t, runBoth(), "1 rows have come before the checkpoint's position")
		Equal(t, "rows", to.lines(t), "2|b 2|c 2|d 2|e 3|a")
	})
}

// interrupted runs a task until its first batch is stored.
func interrupted(t *testing.T, task transfer.Task) {
	t.Helper()
	task.Transform = func(_ transfer.Schema, row transfer.Row) (bool, error) {
		if row.Number > 2000 {
			return false, io.ErrClosedPipe
		}
		return true, nil
	}
	WantError(t, errorOf(task.Run(Context(t))), io.ErrClosedPipe)
}

func TestInterruptedCopyFindsARowThatCameBeforeItsPosition(t *testing.T) {
	l := testdb.SQLite(t)
	from, to := newTable(t, l, "from"), newTable(t, testdb.SQLite(t), "to")
	Check(t, move(t, skewed(3000), from.sink()))
	task := taskOf(from.source(), to.sink())
	task.Checkpoint = tempPath(t, "checkpoint")
	interrupted(t, task)
	from.exec(t, "INSERT INTO @T VALUES (-1, 0)")
	Check(t, errorOf(task.Run(Context(t))))
	Check(t, errorOf(task.Verify(Context(t))))
}

func TestCheckpointOfFormat1IsResumed(t *testing.T) {
	from := newTable(t, testdb.SQLite(t), "from")
	Check(t, move(t, skewed(10), from.sink()))
	for position, want := range map[string]int{">6": 3, "=6": 4} {
		got := &held{}
		task := taskOf(from.source(), got)
		task.Checkpoint = tempPath(t, "checkpoint")
		taskName := "table " + from.name + " in " + from.Address + " to [held]"
		saved := fmt.Sprintf(`{"task":%q,"position":%q}`, taskName, base64.StdEncoding.EncodeToString([]byte(position)))
		Check(t, os.WriteFile(task.Checkpoint, []byte(saved), 0o600))
		Check(t, errorOf(task.Run(Context(t))))
		Equal(t, "rows after "+position, len(got.rows), want)
	}
}

func TestReadersShareASnapshot(t *testing.T) {
	testdb.Each(t, func(t *testing.T, l testdb.Log) {
		const count = 42_000 // more than two readers and the task hold
		tb := newTable(t, l, "moving")
		Check(t, move(t, skewed(count), tb.sink()))
		if l.Dialect == migrations.SQLite {
			tb.exec(t, "PRAGMA journal_mode = WAL")
		}
		source, got := tb.source(), &held{}
		source.Readers = 2
		task := taskOf(source, got)
		task.Transform = func(_ transfer.Schema, row transfer.Row) (bool, error) {
			if row.Number == 1 {
				tb.exec(t, fmt.Sprint("UPDATE @T SET id = -1 WHERE id = ", count-1))
			}
			return true, nil
		}
		Check(t, errorOf(task.Run(Context(t))))
		Equal(t, "rows", len(got.rows), count)
	})
}

func TestPolicyThatHidesRowsFailsTheCopy(t *testing.T) {
	l := testdb.Postgres(t)
	reader := l.Name + "_reader"
	testdb.Exec(t, l.DB(t), "CREATE ROLE "+reader)
	owner := l.DB(t)
	t.Cleanup(func() { Check(t, errorOf(owner.ExecContext(context.Background(), "DROP ROLE "+reader))) })
	tb := newTable(t, l, "t").define(t, "(n INT)", "INSERT INTO @T VALUES (1)")
	tb.exec(t, "ALTER TABLE @T ENABLE ROW LEVEL SECURITY", "GRANT SELECT ON @T TO "+reader)
	wantCause(t, move(t, &transfer.TableSource{DB: l.With("role=" + reader).Address, Table: tb.name}, &held{}), "row-level security")
}

func TestLatin1DatabaseGivesAndTakesItsText(t *testing.T) {
	l := testdb.Postgres(t)
	db := l.DB(t)
	testdb.Exec(t, db, "CREATE DATABASE "+l.Name+" ENCODING LATIN1 LOCALE 'C' TEMPLATE template0")
	t.Cleanup(func() {
		Check(t, errorOf(db.ExecContext(context.Background(), "DROP DATABASE "+l.Name+" WITH (FORCE)")))
	})
	tb := table{l.With("dbname=" + l.Name), "names"}
	wantCause(t, move(t, texts("name", "Zoë", "😀"), tb.sink()), "row 2: ", "LATIN1")
	Equal(t, "characters", testdb.Number(t, tb.DB(t), "SELECT length(name) FROM names"), 3)
	Equal(t, "rows", tb.lines(t), "Zoë")
}

func TestQueryRunsInTheZoneOfItsSession(t *testing.T) {
	testdb.EachServer(t, func(t *testing.T, l testdb.Log) {
		zone, instant := "timezone=Asia/Tokyo", "timestamptz(0)"
		if l.Dialect == migrations.MySQL {
			zone, instant = "time_zone="+url.QueryEscape("'+09:00'"), "TIMESTAMP NULL"
		}
		tb := newTable(t, l.With(zone), "t").define(t, "(at "+instant+")")
		tb.exec(t, "INSERT INTO @T VALUES ('2024-01-01 23:00:00'), ('2024-01-02 01:00:00')")
		got := &held{}
		query := "SELECT at FROM " + tb.quoted() + " WHERE at >= '2024-01-02'"
		task := taskOf(&transfer.TableSource{DB: tb.Address, Query: query, Key: []string{"at"}}, got)
		task.Checkpoint = tempPath(t, "checkpoint")
		Check(t, errorOf(task.Run(Context(t))))
		tb.exec(t, "INSERT INTO @T VALUES ('2024-01-02 02:00:00')")
		Check(t, errorOf(task.Run(Context(t))))
		Equal(t, "rows, in UTC", got.lines(), "2024-01-01 16:00:00 2024-01-01 17:00:00")
	})
}

func TestResumedBatchKeepsItsIdempotencyKey(t *testing.T) {
	tb := newTable(t, testdb.Postgres(t), "t")
	Check(t, move(t, skewed(12_000), tb.sink()))
	var keys []string
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		keys = append(keys, r.Header.Get("Idempotency-Key"))
		if len(keys) == 3 {
			w.WriteHeader(http.StatusBadRequest)
		}
	}))
	defer server.Close()
	source := tb.source()
	source.Split, source.Readers = "n", 2
	task := taskOf(source, &transfer.HTTPSink{URL: server.URL})
	task.Checkpoint = tempPath(t, "checkpoint")
	wantCause(t, errorOf(task.Run(Context(t))), "400")
	task.Rate = 10_000 // which would make other batches
	report, err := task.Run(Context(t))
	Check(t, err)
	Equal(t, "the key of the batch that is sent again", keys[3], keys[2])
	Equal(t, "rows of the second run", report.Read, 12_000-1200-2000)
}

func TestKeyThatRepeatsIsRefused(t *testing.T) {
	source := newTable(t, testdb.SQLite(t), "from").define(t, "(k INT, v TEXT)", "INSERT INTO @T VALUES (1, 'a'), (1, 'b')").source()
	source.Key = []string{"k"}
	to := newTable(t, testdb.SQLite(t), "to").sink()
	to.Upsert = true
	wantCause(t, move(t, source, to), "the same key")
}

func TestCopyWithinOneSQLiteFileWithoutAWriteAheadLog(t *testing.T) {
	path := tempPath(t, "shop.db")
	db, err := sql.Open("sqlite", path)
	Check(t, err)
	defer db.Close()
	testdb.Exec(t, db, "CREATE TABLE a (id INT PRIMARY KEY); INSERT INTO a VALUES (1), (2)")
	Check(t, move(t, &transfer.TableSource{DB: path, Table: "a"}, &transfer.TableSink{DB: path, Table: "b", Create: true}))
	Equal(t, "rows", testdb.Number(t, db, "SELECT COUNT(*) FROM b"), 2)
}
