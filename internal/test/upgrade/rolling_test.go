package upgrade

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/kfka-go/eventlog/consumer"
	"github.com/kfka-go/eventlog/evict"
	"github.com/kfka-go/eventlog/internal/test/testdb"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/migrations"
)

func TestRollingDeployLosesAndSkipsNothing(t *testing.T) {
	testdb.Each(t, func(t *testing.T, l testdb.Log) {
		old := startOld(t, l)
		old.do("fill", 3000, "orders")
		old.do("work", "publish", "stage", "listen", "consume", "evict")
		Eventually(t, "every job of the old process is under way", func() bool {
			r := ask[report](old, "report")
			return len(r.Rounds) == 3 && len(r.Listened) > 3000 && len(r.Consumed) > 0
		})

		m := l.Manager(t)
		acknowledged := publishWithHoles(t, l, m)
		Eventually(t, "the old process fails to publish and to evict", func() bool {
			failures := ask[report](old, "report").Failures
			return failures["publish"] != "" && failures["evict"] != ""
		})
		for _, command := range []string{"stats", "snapshot", "put late orders", "clear", "keep 1"} {
			if a := old.try(command); a.Error == "" {
				t.Errorf("after the migration the old process answers %q with %.200s", command, a.Value)
			}
		}
		seen := ask[report](old, "report")
		t.Logf("the old process's errors: %q", seen.Failures)
		old.kill()

		consumed := Seqs(consumeAll(t, m, "audit", 1, consumer.WithLease(2*time.Second)))
		msgs := m.History(orders)
		seqOf := map[string]int64{}
		for _, msg := range msgs {
			seqOf[msg.ID] = msg.Seq
		}
		Equal(t, "distinct IDs", len(seqOf), len(msgs))
		for id, seq := range seen.Published {
			Equal(t, "Seq of "+id, seqOf[id], seq)
		}
		for _, msg := range acknowledged {
			Equal(t, "Seq of "+msg.ID, seqOf[msg.ID], msg.Seq)
		}
		for _, id := range seen.Staged {
			if seqOf[id] == 0 {
				t.Errorf("%s was committed, and is not in the log", id)
			}
		}
		wantExactTotals(t, l, m)

		WantSeqs(t, msgs[:len(seen.Listened)], seen.Listened...)
		consumedByOld := distinct(seen.Consumed)
		WantSeqs(t, msgs[:len(consumedByOld)], consumedByOld...)
		WantSeqs(t, msgs, distinct(append(consumedByOld, consumed...))...)

		if _, opened := launchOld(t, l); !opened.TooNew {
			t.Fatalf("a restarted old process got the error %q, want ErrSchemaTooNew", opened.Error)
		}
	})
}

// distinct allows for what a consumer gets again after a failure.
func distinct(seqs []int64) []int64 {
	return slices.Compact(slices.Sorted(slices.Values(seqs)))
}

// publishWithHoles leaves numbers out on a server, where an append that meets its ID has already drawn numbers.
func publishWithHoles(t *testing.T, l testdb.Log, m Log) (acknowledged []kfka.Message) {
	other := l.Manager(t)
	for round := range 10 {
		msg := kfka.Message{ID: fmt.Sprint("new-", round), Topic: "orders"}
		acknowledged = append(acknowledged, m.Put(msg)...)
		acknowledged = append(acknowledged, other.Put(msg, kfka.Message{Topic: "orders"})...)
	}
	first := acknowledged[0].Seq
	last := acknowledged[len(acknowledged)-1].Seq
	rows := testdb.Number(t, l.DB(t), fmt.Sprintf("SELECT COUNT(*) FROM %s WHERE seq BETWEEN %d AND %d", l.Table("messages"), first, last))
	if l.Dialect != migrations.SQLite && rows == last-first+1 {
		t.Fatalf("there is no hole from %d to %d", first, last)
	}
	return acknowledged
}

func TestOldReadFailsRatherThanSkipWhatANewProcessEvicts(t *testing.T) {
	testdb.Each(t, func(t *testing.T, l testdb.Log) {
		old := startOld(t, l)
		old.do("fill", 8000, "orders")
		old.do("begin-read")
		l.Manager(t, kfka.WithRetention(evict.Policy{MaxCount: 10})).Sweep()

		rest := old.try("end-read")
		var seqs []int64
		Check(t, json.Unmarshal(rest.Value, &seqs))
		wantSame(t, "Seqs", seqs, Range(2, int64(len(seqs))+1))
		if rest.Error == "" {
			t.Fatalf("the read ended without an error, after %d more messages", len(seqs))
		}
	})
}

func TestOldProcessMayWriteAndEvictBeforeEveryStatement(t *testing.T) {
	testdb.Each(t, func(t *testing.T, l testdb.Log) {
		old := startUsed(t, l)
		want := ids(ordersOf(old))
		step := 0
		stopped := false
		Check(t, migrateInSteps(Context(t), t, l, func(string) {
			step++
			id := fmt.Sprint("step-", step)
			stopped = stopped || old.try("put", id, "orders").Error != ""
			if stopped {
				return
			}
			want = append(want, id)
			// The ID comes back after its message, which may have been copied, has been evicted.
			old.do("expire", "short")
			old.do("put", "again", "short")
		}))
		if !stopped {
			t.Fatal("the old process was never stopped")
		}
		m := l.Manager(t)
		wantSame(t, "orders", ids(m.History(orders)), want)
		_, err := m.Get(m.Ctx, "again")
		Check(t, err)
		wantExactTotals(t, l, m)
		m.Sweep()
		Equal(t, "rows after a sweep", testdb.Number(t, l.DB(t), "SELECT COUNT(*) FROM "+l.Table("messages")), m.Figures().Count)
	})
}

func ordersOf(old *oldProcess) []kfka.Message {
	return slices.DeleteFunc(ask[snapshot](old, "snapshot").Messages, func(msg kfka.Message) bool { return msg.Topic != "orders" })
}

func TestDumpDelaysTheMigrationAndNotTheOldProcess(t *testing.T) {
	testdb.EachServer(t, func(t *testing.T, l testdb.Log) {
		old := startUsed(t, l)
		dump := testdb.Begin(t, l.DB(t))
		_, err := dump.ExecContext(Context(t), "SELECT MAX(seq) FROM "+l.Table("messages"))
		Check(t, err)

		isSecondTry := nth(2, isRename)
		if l.Dialect == migrations.Postgres {
			const firstTry = 5 // the statement that locks the messages
			isSecondTry = nth(firstTry+1, isChange)
		}
		var before snapshot
		Check(t, migrateInSteps(Context(t), t, l, func(statement string) {
			if isSecondTry(statement) {
				old.do("put", "meanwhile", "orders")
				before = ask[snapshot](old, "snapshot")
				Check(t, dump.Rollback())
			}
		}))
		wantMigrated(t, l, before)
	})
}
