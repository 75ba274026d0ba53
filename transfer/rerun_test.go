package transfer_test

import (
	"os"
	"strings"
	"testing"

	"github.com/kfka-go/eventlog/internal/test/testdb"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/transfer"
)

func TestCheckpointRefusesAnotherFileOrANewTable(t *testing.T) {
	source, tb := file(t, "in.csv", "id,v\n1,a\n2,b\n"), newTable(t, testdb.SQLite(t), "t")
	task := taskOf(source, tb.sink())
	task.Checkpoint = tempPath(t, "checkpoint")
	Check(t, errorOf(task.Run(Context(t))))
	tb.exec(t, "DROP TABLE @T")
	wantCause(t, errorOf(task.Run(Context(t))), "is gone")
	wantCause(t, move(t, tb.source(), &held{}), "no such table")
	Check(t, os.WriteFile(source.Path, []byte("id,v\n3,c\n4,d\n"), 0o600))
	wantCause(t, errorOf(task.Run(Context(t))), "the file has changed")
}

func TestRejectsAreRecordedOnceAndInNoOtherFile(t *testing.T) {
	from := newTable(t, testdb.SQLite(t), "from").define(t, "(id INT PRIMARY KEY, n INT)", "INSERT INTO @T VALUES (1, -1), (2, 2), (3, -1)")
	to := newTable(t, testdb.SQLite(t), "to").define(t, "(id INT PRIMARY KEY, n INT CHECK (n > 0))")
	task := taskOf(from.source(), to.sink())
	task.Checkpoint, task.Rejects = tempPath(t, "checkpoint"), tempPath(t, "rejects")
	for range 2 {
		WantError(t, errorOf(task.Run(Context(t))), transfer.ErrRejected)
		Equal(t, "the lines of rejects", strings.Count(readFile(t, task.Rejects), "\n"), 2)
	}
	task.Rejects = file(t, "notes", "a\nprecious").Path
	wantCause(t, errorOf(task.Run(Context(t))), "holds something else")
	Equal(t, "the other file", readFile(t, task.Rejects), "a\nprecious")
}
