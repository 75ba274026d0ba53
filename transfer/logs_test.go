package transfer_test

import (
	"context"
	"encoding/binary"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/kfka-go/eventlog/consumer"
	"github.com/kfka-go/eventlog/evict"
	"github.com/kfka-go/eventlog/internal/test/testdb"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/predicate"
	"github.com/kfka-go/eventlog/store/memory"
	"github.com/kfka-go/eventlog/transfer"
)

func TestWholeLogMovesExactly(t *testing.T) {
	testdb.Each(t, func(t *testing.T, l testdb.Log) {
		from := testdb.SQLite(t).Manager(t, kfka.WithCompression(kfka.Zstd()), kfka.WithRetention(evict.Policy{MaxCount: 2500}))
		from.Fill(3000, kfka.Message{Topic: "t", Properties: map[string]string{"k": "v"}, Payload: make([]byte, 200)})
		from.Sweep()
		_, err := consumer.Open(from.Ctx, from.Manager, "c", predicate.All().After(2990))
		Check(t, err)
		to := l.Manager(t)
		for range 2 { // the second run brings the rest
			from.PutOn("t")
			from.Sweep()
			Check(t, move(t, &transfer.LogSource{Manager: from.Manager}, &transfer.LogSink{Manager: to.Manager}))
		}
		Equal(t, "stats", to.Figures(), from.Figures())
		wantSameText(t, "messages", fmt.Sprint(to.History(predicate.All())), fmt.Sprint(from.History(predicate.All())))
		a, err := from.Subscribe(from.Ctx, predicate.All())
		Check(t, err)
		b, err := to.Subscribe(to.Ctx, predicate.All())
		Check(t, err)
		Equal(t, "the identity in cursors", b.LogID(), a.LogID())
		infos, err := consumer.List(to.Ctx, to.Manager)
		Check(t, err)
		Equal(t, "the consumer's position", infos[0].Position, 2990)
		WantSeqs(t, to.PutOn("t"), 3003)
	})
}

func TestFollowedLogFeedsATable(t *testing.T) {
	m, tb := New(t, memory.New()), newTable(t, testdb.SQLite(t), "report")
	order := kfka.Message{Topic: "orders", Payload: []byte(`{"total": 12.50}`)}
	m.Put(order, kfka.Message{Topic: "other"})
	ctx, stop := context.WithCancel(m.Ctx)
	putSecond := sync.OnceFunc(func() { m.Put(order) }) // progress can be reported twice with one count
	_, err := transfer.Task{
		Source: &transfer.LogSource{
			Manager: m.Manager, Filter: predicate.Topic("orders"), Follow: true,
			Fields: []string{"total"}, Columns: []string{"seq", "total"},
		},
		Sinks: []transfer.Sink{tb.sink()},
		Progress: func(r transfer.Report) {
			if r.Read <= 1 {
				putSecond()
			} else {
				stop()
			}
		},
	}.Run(ctx)
	WantError(t, err, context.Canceled)
	Equal(t, "rows", readAll(t, tb.source()).text(), "\"1\" \"12.50\" \n\"3\" \"12.50\" \n")
}

func TestMessagesSurviveAFile(t *testing.T) {
	from, to := New(t, memory.New()), New(t, memory.New())
	path := tempPath(t, "log.jsonl")
	sent := from.Put(
		kfka.Message{Topic: "t", Payload: []byte{0xFF}},
		kfka.Message{Topic: "t", Type: "y", Payload: []byte("é\n"), Properties: map[string]string{"k": `"`}},
	)
	Check(t, move(t, &transfer.LogSource{Manager: from.Manager}, &transfer.FileSink{Path: path}))
	wantCause(t, move(t, &transfer.LogSource{Manager: from.Manager}, &transfer.FileSink{Path: path}), "exists and is not empty")
	Check(t, move(t, &transfer.FileSource{Path: path}, &transfer.LogSink{Manager: to.Manager}))
	Equal(t, "messages", fmt.Sprint(to.History(predicate.All())), fmt.Sprint(sent))
}

func javaPacked(t *testing.T, payload []byte) []byte {
	packed, err := kfka.Gzip().Compress(payload)
	Check(t, err)
	return append(binary.BigEndian.AppendUint32(nil, uint32(len(payload))), packed...)
}

func TestJavaTablesOfEveryVersionAreImported(t *testing.T) {
	for version, v := range map[string]struct{ columns, keys, ids string }{
		"0.5": {"id BIGINT PRIMARY KEY", "%d", "1 2 10"},
		"1.2": {"id BIGINT PRIMARY KEY, message_id CHAR(12)", "%[1]d, 'r%[2]d'", "r99 r98 r90"},
		"2.0": {"message_id VARBINARY(36) PRIMARY KEY", "'%06d'", "000001 000002 000010"},
	} {
		t.Run(version, func(t *testing.T) {
			l := testdb.MySQL(t)
			const commonColumns = "timestamp BIGINT, payload BLOB, topic VARCHAR(255), type VARCHAR(255), userId INT"
			old := l.OwnTable(t, "java", v.columns+", "+commonColumns)
			db, m := l.DB(t), l.Manager(t)
			millis := int64(1700000000123)
			add := func(n int, payload []byte, user string) {
				keys, _, _ := strings.Cut(fmt.Sprintf(v.keys, n, 100-n), "%!")
				const insert = "INSERT INTO %s VALUES (%s, %d, X'%x', 'Chat', 'said', %s)"
				testdb.Exec(t, db, fmt.Sprintf(insert, old, keys, millis, payload, user))
			}
			lookalike := append([]byte{0, 0, 0, 9}, javaPacked(t, []byte("x"))[4:]...)
			add(1, []byte("plain"), "7")
			add(2, javaPacked(t, []byte("packed")), "NULL")
			add(10, lookalike, "8")
			java := transfer.JavaImport{DB: l.Address, Table: old, Manager: m.Manager}
			_, err := java.Run(m.Ctx)
			Check(t, err)
			msgs := m.History(predicate.All())
			Equal(t, "IDs", msgs[0].ID+" "+msgs[1].ID+" "+msgs[2].ID, v.ids)
			Equal(t, "the topic", msgs[0].Topic, "Chat")
			Equal(t, "the time", msgs[0].Time.UnixMilli(), millis)
			Equal(t, "properties", fmt.Sprint(msgs[0].Properties, msgs[1].Properties), "map[userId:7] map[]")
			Equal(t, "the packed payload", string(msgs[1].Payload), "packed")
			Equal(t, "the payload that only looks packed", string(msgs[2].Payload), string(lookalike))

			add(12, nil, "NULL")
			d, err := java.Verify(m.Ctx)
			Check(t, err)
			Equal(t, "rows and missing", [2]int64{d.Rows, d.Missing}, [2]int64{4, 1})
			ctx, stop := context.WithCancel(m.Ctx)
			done := make(chan error)
			go func() { done <- java.Follow(ctx) }()
			Eventually(t, "it has caught up", func() bool { return m.Figures().Count == 4 })
			add(11, javaPacked(t, nil), "NULL") // commits behind 12
			Eventually(t, "the late row is found", func() bool { return m.Figures().Count == 5 })
			stop()
			WantError(t, <-done, context.Canceled)

			// What the log has evicted comes back only on request, and holds up no newer row.
			Check(t, m.Clear(m.Ctx))
			millis = time.Now().Add(time.Minute).UnixMilli()
			add(14, nil, "NULL")
			_, err = java.Run(m.Ctx)
			WantError(t, err, transfer.ErrEvicted)
			d, err = java.Verify(m.Ctx)
			Check(t, err)
			Equal(t, "in the log, and maybe evicted", [2]int64{m.Figures().Count, d.MaybeEvicted}, [2]int64{1, 5})
			java.Refill = true
			ctx, stop = context.WithCancel(m.Ctx)
			go func() { done <- java.Follow(ctx) }()
			Eventually(t, "it has refilled", func() bool { return m.Figures().Count == 6 })
			stop()
			WantError(t, <-done, context.Canceled)

			add(13, javaPacked(t, make([]byte, kfka.DefaultMaxPayload+1)), "NULL")
			_, err = java.Run(m.Ctx)
			WantError(t, err, kfka.ErrInvalidMessage)
		})
	}
}

func Example() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "orders.csv")
	if err := os.WriteFile(path, []byte("customer;total\nada;12.50\n"), 0o600); err != nil {
		log.Fatal(err)
	}
	m, err := kfka.New(ctx, memory.New())
	if err != nil {
		log.Fatal(err)
	}
	defer m.Close(ctx)

	mapping := transfer.Mapping{Topic: "orders", PropertyColumns: []string{"customer"}}
	_, err = transfer.Task{
		Source: &transfer.FileSource{Path: path},
		Sinks:  []transfer.Sink{&transfer.LogSink{Manager: m, Mapping: mapping}},
	}.Run(ctx)
	if err != nil {
		log.Fatal(err)
	}
	for msg, err := range m.Read(ctx, predicate.All()) {
		fmt.Println(msg.Properties, string(msg.Payload), err)
	}
	// Output: map[customer:ada] {"customer":"ada","total":"12.50"} <nil>
}
