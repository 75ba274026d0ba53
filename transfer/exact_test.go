package transfer_test

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/kfka-go/eventlog/internal/test/testdb"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/migrations"
	"github.com/kfka-go/eventlog/transfer"
)

func TestFloatsInJSONArriveExactly(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var text strings.Builder
	for id := range 1000 {
		anyFloat := math.Float64frombits(random.Uint64() &^ (1 << 62)) // never infinite
		fmt.Fprintf(&text, `{"id":%d,"j":[%v,%v,%v,1.0,0.0,"0.1"]}`+"\n", id, 100*random.Float64(), anyFloat, 1e30*random.NormFloat64())
	}
	testdb.EachServer(t, func(t *testing.T, l testdb.Log) {
		first, second := newTable(t, l, "first"), newTable(t, l, "second")
		fromFile, fromTable := taskOf(file(t, "in.jsonl", text.String()), first.sink()), taskOf(first.source(), second.sink())
		for _, task := range []transfer.Task{fromFile, fromTable} {
			Check(t, errorOf(task.Run(Context(t))))
			Check(t, errorOf(task.Verify(Context(t))))
		}
		// No spelling makes MySQL read this one right.
		task := taskOf(file(t, "in.jsonl", `{"j":[-9.957986872765896e-175]}`), newTable(t, l, "rare").sink())
		if _, err := task.Run(Context(t)); err != nil {
			wantCause(t, err, "would not be stored exactly")
		} else {
			Check(t, errorOf(task.Verify(Context(t))))
		}
	})
}

func TestSequenceIsMovedPastTheRows(t *testing.T) {
	testdb.EachServer(t, func(t *testing.T, l testdb.Log) {
		db, sequence := l.DB(t), l.Name+"_sequence"
		if testdb.Number(t, db, "SELECT COUNT(*) FROM (SELECT VERSION() AS v) s WHERE v LIKE '%MariaDB%' OR v LIKE 'PostgreSQL%'") == 0 {
			t.Skip("only MariaDB and PostgreSQL have sequences")
		}
		testdb.Exec(t, db, "CREATE SEQUENCE "+sequence)
		t.Cleanup(func() { _, _ = db.ExecContext(context.Background(), "DROP SEQUENCE "+sequence) })
		next := map[migrations.Dialect]string{migrations.MySQL: "nextval(%s)", migrations.Postgres: "nextval('%s')"}[l.Dialect]
		tb := newTable(t, l, "t").define(t, "(id INT PRIMARY KEY DEFAULT "+fmt.Sprintf(next, sequence)+", v TEXT)")
		Check(t, move(t, texts("id|v", "1|a", "5|b"), tb.sink()))
		tb.exec(t, "INSERT INTO @T (v) VALUES ('c')")
		Equal(t, "rows", tb.lines(t), "1|a 5|b 6|c")
	})
}
