package consumer_test

import (
	"context"
	"testing"

	"github.com/kfka-go/eventlog/consumer"
	"github.com/kfka-go/eventlog/internal/test/testdb"
	"github.com/kfka-go/eventlog/internal/test/testgen"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/store/memory"
)

func TestCompressedBacklogIsBufferedByItsUnpackedSize(t *testing.T) {
	testdb.EachStore(t, func(t *testing.T, s testdb.Stores) {
		m := New(t, s.Open(), kfka.WithCompression(kfka.Zstd()))
		m.Fill(100, kfka.Message{Topic: "t", Payload: make([]byte, 1<<20)})
		before := Heap()
		wantSmallHeap := func(after string, msgs []kfka.Message) {
			if grown := Heap() - before; grown > 40<<20 || len(msgs) > 10 {
				t.Errorf("%s: got %d messages of 1 MiB, and the heap grew by %d MiB", after, len(msgs), grown>>20)
			}
		}

		pulling := open(m, onT)
		peeked, err := pulling.Peek(m.Ctx, exactly(100))
		Check(t, err)
		wantSmallHeap("Peek", peeked)
		wantSmallHeap("Fetch", fetch(m, pulling, exactly(100)))
		Check(t, pulling.Close(m.Ctx))

		before = Heap()
		pushing := openAs(m, "pushing", onT)
		run(m, pushing, consumer.Batches(func(_ context.Context, msgs []kfka.Message) error {
			wantSmallHeap("Run", msgs)
			return nil
		}), consumer.Options{})
		Check(t, pushing.WaitFor(m.Ctx, 100))
	})
}

// Large messages split one read into several deliveries, and a restart may fall between any two.
func TestMixedSizesArriveOnceAcrossRestarts(t *testing.T) {
	const count = 300
	m, random := New(t, memory.New(), kfka.WithCompression(kfka.Zstd())), testgen.New(1)
	for range count {
		m.Put(kfka.Message{Topic: "t", Payload: make([]byte, 1<<random.IntN(22))})
	}
	var handled [count + 1]int // each element has one user at a time
	for backlog := int64(count); backlog > 0; {
		c := open(m, onT, consumer.WithPartitioner(consumer.RoundRobin()), consumer.WithPartitions(3))
		ctx, stop := context.WithCancel(m.Ctx)
		calls := make(chan struct{}, min(backlog, int64(1+random.IntN(100)))-1)
		Check(t, c.Run(ctx, consumer.Each(func(_ context.Context, msg kfka.Message) error {
			handled[msg.Seq]++
			select {
			case calls <- struct{}{}:
			default:
				stop()
			}
			return nil
		}), consumer.Options{Workers: 1 + random.IntN(3)}))
		stop()
		pending, err := c.Pending(m.Ctx)
		Check(t, err)
		backlog = pending.Count
	}
	for seq := 1; seq <= count; seq++ {
		if handled[seq] != 1 {
			t.Errorf("message %d was handled %d times", seq, handled[seq])
		}
	}
}

func TestDeadKeysBacklogStaysOutOfMemory(t *testing.T) {
	m := testdb.SQLite(t).Manager(t)
	m.Fill(600, kfka.Message{Topic: "t", Key: "dead", Payload: make([]byte, 100<<10)})
	before := Heap()
	run(m, open(m, onT, byKey), failFor("dead", errFlaky, new(seen)), quietly(consumer.Options{Workers: 8}))
	awaitStatus(m, "all has been set aside", func(s consumer.Status) bool { return s.Position == 600 })
	if grown := Heap() - before; grown > 20<<20 {
		t.Errorf("with 60 MiB behind a dead key, the heap grew by %d MiB", grown>>20)
	}
}
