package transfer_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/kfka-go/eventlog/internal/test/testdb"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/store/memory"
	"github.com/kfka-go/eventlog/transfer"
)

func wantSmallHeap(t *testing.T, before int64) {
	if grown := Heap() - before; grown > 50<<20 {
		t.Errorf("the heap grew by %d MiB", grown>>20)
	}
}

func TestLogSourceUnpacksALittleAtATime(t *testing.T) {
	from, to := New(t, memory.New(), kfka.WithCompression(kfka.Zstd())), New(t, memory.New(), kfka.WithCompression(kfka.Zstd()))
	from.Fill(100, kfka.Message{Topic: "t", Payload: make([]byte, 1<<20)})
	before := Heap()
	_, err := transfer.Task{
		Source: &transfer.LogSource{Manager: from.Manager},
		Sinks:  []transfer.Sink{&transfer.LogSink{Manager: to.Manager}},
		Transform: func(transfer.Schema, transfer.Row) (bool, error) {
			wantSmallHeap(t, before)
			return true, nil
		},
	}.Run(from.Ctx)
	Check(t, err)
	Equal(t, "copied", to.Figures().Count, 100)
}

func TestJavaImportUnpacksALittleAtATime(t *testing.T) {
	l := testdb.SQLite(t)
	table := l.OwnTable(t, "java", "id INTEGER PRIMARY KEY, topic TEXT, type TEXT, timestamp BIGINT, payload BLOB")
	testdb.Exec(t, l.DB(t), fmt.Sprintf(`WITH RECURSIVE n(id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM n WHERE id < 100)
		INSERT INTO %s SELECT id, 't', '', 1700000000000, X'%x' FROM n`, table, javaPacked(t, make([]byte, 1<<20))))
	before := Heap()
	m := New(t, memory.New(), kfka.WithCompression(kfka.Zstd()), kfka.WithHooks(kfka.Hooks{
		Publish: func(context.Context, []kfka.Message) (string, func(error)) {
			wantSmallHeap(t, before)
			return "", nil
		},
	}))
	_, err := transfer.JavaImport{DB: l.Address, Table: table, Manager: m.Manager}.Run(m.Ctx)
	Check(t, err)
	Equal(t, "imported", m.Figures().Count, 100)
}
