package e2e

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/kfka-go/eventlog/evict"
	"github.com/kfka-go/eventlog/internal/test/testdb"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/internal/test/testproc"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/predicate"
)

// tableIDs reads the table as a person would.
func tableIDs(t *testing.T, l testdb.Log) (ids []string) {
	t.Helper()
	rows, err := l.DB(t).QueryContext(t.Context(), "SELECT id FROM "+l.Table("messages")+" ORDER BY seq")
	Check(t, err)
	defer rows.Close()
	for rows.Next() {
		var id string
		Check(t, rows.Scan(&id))
		ids = append(ids, id)
	}
	Check(t, rows.Err())
	return ids
}

func TestReplayMeetsLiveWhileOthersPublish(t *testing.T) {
	testdb.Each(t, func(t *testing.T, l testdb.Log) {
		m := l.Manager(t)
		m.Fill(50_000, kfka.Message{Topic: "old"})
		a := writers.Start(t, writerArgs{Log: l, Name: "a", Writers: 4, Each: 300})
		b := writers.Start(t, writerArgs{Log: l, Name: "b", Writers: 4, Each: 300})
		a.Line()
		b.Line()
		in := m.Listen(predicate.All().FromStart())
		a.Wait()
		b.Wait()
		got := in.All()
		WantSeqs(t, got, Range(1, 52_400)...)
		for i, id := range tableIDs(t, l) {
			Equal(t, "ID", got[i].ID, id)
		}
	})
}

// The processes also race to create the tables and an index.
func TestManyProcessesStartAndPublishAtOnce(t *testing.T) {
	testdb.Each(t, func(t *testing.T, l testdb.Log) {
		var processes []*testproc.Process
		var all []writerArgs
		for p := range 4 {
			all = append(all, writerArgs{Log: l, Name: fmt.Sprint(p), Writers: 8, Each: 100, Indexed: []string{"userId"}})
			processes = append(processes, writers.Start(t, all[p]))
		}
		for _, p := range processes {
			p.Wait()
		}
		msgs := l.Manager(t).History(predicate.All())
		WantSeqs(t, msgs, Range(1, 3200)...)
		seqs := map[string]int64{}
		for _, msg := range msgs {
			seqs[msg.ID] = msg.Seq
		}
		for _, a := range all {
			for w := range a.Writers {
				var last int64
				for n := range a.Each {
					if seqs[a.id(w, n)] <= last {
						t.Fatalf("%s is missing or out of order", a.id(w, n))
					}
					last = seqs[a.id(w, n)]
				}
			}
		}
	})
}

var evictor = testproc.NewRole("evictor", func(ctx context.Context, l testdb.Log) error {
	policy := evict.Policy{MaxAge: time.Hour, Interval: time.Hour}
	return withManager(ctx, l, nil, []kfka.Option{kfka.WithRetention(policy)}, func(m *kfka.Manager) error {
		_, err := m.Evict(ctx)
		return err
	})
})

// seedExpired writes rows that were appended in 1970, far faster than publishing could.
func seedExpired(t *testing.T, l testdb.Log, thousands int) {
	t.Helper()
	db := l.DB(t)
	const digits = "(SELECT 0 AS n UNION ALL SELECT 1 UNION ALL SELECT 2 UNION ALL SELECT 3 UNION ALL SELECT 4 " +
		"UNION ALL SELECT 5 UNION ALL SELECT 6 UNION ALL SELECT 7 UNION ALL SELECT 8 UNION ALL SELECT 9)"
	const insert = `INSERT INTO %s (seq, appended_us, size, id, topic, type, time_us, encoding, properties, payload)
		SELECT seq, 1, 13, 10000000 + seq, 'old', '', 1, '', '{}', ''
		FROM (SELECT %d + 1 + a.n + 10*b.n + 100*c.n + 1000*d.n + 10000*e.n AS seq
			FROM %[3]s a, %[3]s b, %[3]s c, %[3]s d, %[3]s e) s
		ORDER BY seq`
	for base := 0; base < thousands*1000; base += 100_000 {
		testdb.Exec(t, db, fmt.Sprintf(insert, l.Table("messages"), base, digits))
	}
	const updateHead = "UPDATE %s SET seq = %d, appended_us = 1, total_count = %[2]d, total_size = %[2]d * 13"
	testdb.Exec(t, db, fmt.Sprintf(updateHead, l.Table("head"), thousands*1000))
}

func TestBacklogDrainsThroughInterruptedEvictors(t *testing.T) {
	const thousands = 100
	testdb.Each(t, func(t *testing.T, l testdb.Log) {
		m, db := l.Manager(t), l.DB(t)
		seedExpired(t, l, thousands)
		const backlog int64 = thousands * 1000

		var published atomic.Int64
		var stop atomic.Bool
		var wg sync.WaitGroup
		halt := func() {
			stop.Store(true)
			wg.Wait()
		}
		defer halt()
		for range 8 {
			wg.Go(func() {
				for !stop.Load() {
					if _, err := m.Publish(m.Ctx, kfka.Message{Topic: "new"}); err != nil {
						t.Error(err)
						return
					}
					published.Add(1)
					time.Sleep(5 * time.Millisecond)
				}
			})
		}

		start := func() []*testproc.Process {
			return []*testproc.Process{evictor.Start(t, l), evictor.Start(t, l), evictor.Start(t, l)}
		}
		hidden := "SELECT floor_seq FROM " + l.Table("head")
		deleted := "SELECT MIN(seq) - 1 FROM " + l.Table("messages")
		for _, query := range []string{hidden, deleted, deleted} { // kill once while hiding, and twice while deleting
			before := testdb.Number(t, db, query)
			publishedBefore := published.Load()
			processes := start()
			Eventually(t, "eviction and publishing both advance", func() bool {
				return testdb.Number(t, db, query) >= min(before+backlog/20, backlog) && published.Load() > publishedBefore+8
			})
			for _, p := range processes {
				p.Kill()
			}
		}
		for _, p := range start() {
			p.Wait()
		}
		halt()
		n := published.Load()
		Equal(t, "rows", testdb.Number(t, db, "SELECT COUNT(*) FROM "+l.Table("messages")), n)
		Equal(t, "stats", m.Figures(), kfka.Stats{Count: n, Bytes: n * 41, FirstSeq: backlog + 1, LastSeq: backlog + n})
	})
}
