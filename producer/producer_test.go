package producer_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/kfka-go/eventlog/consumer"
	"github.com/kfka-go/eventlog/evict"
	"github.com/kfka-go/eventlog/internal/test/testdb"
	"github.com/kfka-go/eventlog/internal/test/testgen"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/internal/test/testproc"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/predicate"
	"github.com/kfka-go/eventlog/producer"
	"github.com/kfka-go/eventlog/store/contract"
	"github.com/kfka-go/eventlog/store/memory"
)

func TestMain(m *testing.M) {
	testproc.Serve()
	testdb.Main(m)
}

// rig is a producer whose log can be taken away.
type rig struct {
	Log
	*producer.Producer
	store *switched

	mu      sync.Mutex
	dropped []string
}

// switched is a memory store that fails its commits and look-ups while away is set.
type switched struct {
	*memory.Store
	away atomic.Bool
}

var errAway = errors.New("the log is away")

func (s *switched) Commit(ctx context.Context, c contract.Commit) (int64, error) {
	if s.away.Load() {
		return 0, errAway
	}
	return s.Store.Commit(ctx, c)
}

func (s *switched) Lookup(ctx context.Context, ids []string, found func(contract.Record)) error {
	if s.away.Load() {
		return errAway
	}
	return s.Store.Lookup(ctx, ids, found)
}

func newRig(t *testing.T, opts producer.Options) *rig {
	t.Helper()
	r := &rig{store: &switched{Store: memory.New()}}
	r.Log = New(t, r.store)
	r.store.away.Store(true)
	r.restart(opts)
	return r
}

func ended() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}

func (r *rig) restart(opts producer.Options) {
	r.T.Helper()
	opts.OnDrop = func(msg kfka.Message, _ error) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.dropped = append(r.dropped, msg.Type)
	}
	p, err := producer.New(r.Ctx, r.Manager, opts)
	Check(r.T, err)
	r.Producer = p
	r.T.Cleanup(func() { _ = p.Close(ended()) })
}

func numbered(n, size int) kfka.Message {
	return kfka.Message{Topic: "t", Type: strconv.Itoa(n), Payload: make([]byte, size)}
}

func (r *rig) send(from, to, size int) {
	r.T.Helper()
	for n := from; n <= to; n++ {
		Check(r.T, r.Send(r.Ctx, numbered(n, size)))
	}
}

func (r *rig) recover() error {
	r.store.away.Store(false)
	return r.Flush(r.Ctx)
}

// numbers returns what is in the log, and fails unless it is in order.
func numbers(m Log) (all []int64) {
	m.T.Helper()
	for msg, err := range m.Read(m.Ctx, predicate.Topic("t")) {
		Check(m.T, err)
		n, err := strconv.ParseInt(msg.Type, 10, 64)
		Check(m.T, err)
		if len(all) > 0 && n <= all[len(all)-1] {
			m.T.Fatalf("%d came after %d", n, all[len(all)-1])
		}
		all = append(all, n)
	}
	return all
}

func wantAll(m Log, last int) {
	m.T.Helper()
	if got := numbers(m); !slices.Equal(got, Range(1, int64(last))) {
		m.T.Fatalf("the log has %d messages, want 1 to %d", len(got), last)
	}
}

func TestBufferedIsNotCommitted(t *testing.T) {
	r := newRig(t, producer.Options{})
	msg := numbered(1, 1)
	result, err := r.SendTracked(r.Ctx, msg)
	Check(t, err)
	msg.Payload[0] = 1
	WantError(t, r.Send(r.Ctx, kfka.Message{}), kfka.ErrInvalidMessage)
	WantError(t, r.Flush(ended()), context.Canceled)
	Equal(t, "buffered", r.Producer.Stats().Buffered, 1)

	Check(t, r.recover())
	seq, err := result.Wait(r.Ctx)
	Check(t, err)
	stored, err := r.Get(r.Ctx, result.ID)
	Check(t, err)
	Equal(t, "seq, payload and sent", [3]int64{seq, int64(stored.Payload[0]), r.Producer.Stats().Sent}, [3]int64{1, 0, 1})
	Check(t, r.Close(r.Ctx))
	WantError(t, r.Send(r.Ctx, msg), kfka.ErrClosed)
}

func TestFullBufferBlocksOrRejects(t *testing.T) {
	for _, overflow := range []producer.Overflow{producer.Block, producer.Reject} {
		r := newRig(t, producer.Options{MaxMessages: 10, Overflow: overflow})
		r.send(1, 10, 0)
		err := r.Send(ended(), numbered(11, 0))
		WantError(t, err, producer.ErrFull)
		Equal(t, "it waited", errors.Is(err, context.Canceled), overflow == producer.Block)
		Check(t, r.recover())
		wantAll(r.Log, 10)
	}
}

func TestEveryDropIsReportedAndTheNewestStay(t *testing.T) {
	for name, opts := range map[string]producer.Options{
		"memory":  {},
		"offload": {SpillDir: t.TempDir(), SpillBytes: 300 << 10},
		"durable": {SpillDir: t.TempDir(), SpillBytes: 300 << 10, SpillMode: producer.Durable},
	} {
		t.Run(name, func(t *testing.T) {
			opts.MaxBytes, opts.Overflow = 50<<10, producer.DropOldest
			r := newRig(t, opts)
			r.send(1, 1000, 1000)
			WantError(t, r.recover(), producer.ErrDropped)
			Check(t, r.Flush(r.Ctx))
			kept := numbers(r.Log)
			Equal(t, "the last 20", fmt.Sprint(kept[len(kept)-20:]), fmt.Sprint(Range(981, 1000)))
			Equal(t, "kept and reported", len(kept)+len(r.dropped), 1000)
			Equal(t, "counted", r.Producer.Stats().Dropped, int64(len(r.dropped)))
			for _, n := range kept {
				if slices.Contains(r.dropped, fmt.Sprint(n)) {
					t.Fatalf("message %d is in the log, but was reported as dropped", n)
				}
			}
		})
	}
}

func TestFullSpillRejects(t *testing.T) {
	r := newRig(t, producer.Options{MaxMessages: 10, Overflow: producer.Reject, SpillDir: t.TempDir(), SpillBytes: 1 << 20})
	n := 0
	for r.Send(r.Ctx, numbered(n+1, 10<<10)) == nil {
		n++
	}
	if n <= 70 || n >= 130 {
		t.Fatalf("%d messages of 10 KiB fitted in 1 MiB, want about 100", n)
	}
	Check(t, r.recover())
	wantAll(r.Log, n)
}

func TestRefusedMessageBlocksNoOther(t *testing.T) {
	for _, opts := range []producer.Options{{}, {SpillDir: t.TempDir(), SpillMode: producer.Durable}} {
		r := newRig(t, opts)
		New(t, r.store.Store).Put(kfka.Message{ID: "taken", Topic: "other"})
		r.send(1, 5, 0)
		refused, err := r.SendTracked(r.Ctx, kfka.Message{ID: "taken", Topic: "t", Type: "refused"})
		Check(t, err)
		r.send(6, 10, 0)
		WantError(t, r.recover(), kfka.ErrIDConflict)
		_, err = refused.Wait(r.Ctx)
		WantError(t, err, kfka.ErrIDConflict)
		wantAll(r.Log, 10)
		Equal(t, "reported", fmt.Sprint(r.dropped), "[refused]")
	}
}

func TestCloseSaysWhatIsLeftAndWhere(t *testing.T) {
	dir := t.TempDir()
	for _, c := range []struct {
		opts producer.Options
		want producer.UnsentError
	}{
		{producer.Options{}, producer.UnsentError{Lost: 30}},
		{producer.Options{SpillDir: dir, MaxMessages: 8}, producer.UnsentError{Saved: 30, Dir: dir}},
		{producer.Options{SpillDir: dir, MaxMessages: 8, SpillMode: producer.Volatile}, producer.UnsentError{Lost: 30, Dir: dir}},
	} {
		r := newRig(t, c.opts)
		r.send(1, 30, 0)
		left, _ := errors.AsType[*producer.UnsentError](r.Close(ended()))
		Equal(t, "left", *left, c.want)
		r.restart(c.opts)
		Check(t, r.recover())
		wantAll(r.Log, int(c.want.Saved))
		Check(t, r.Close(r.Ctx))
	}
}

func TestSpillHasOneOwnerAndIsNeverDiscarded(t *testing.T) {
	opts := producer.Options{SpillDir: t.TempDir(), SpillMode: producer.Durable}
	r := newRig(t, opts)
	_, err := producer.New(r.Ctx, r.Manager, opts)
	if want := "in use by another producer"; err == nil || !strings.Contains(err.Error(), want) {
		t.Fatalf("a second producer got the error %v, want %q", err, want)
	}
	r.send(1, 100, 10<<10)
	WantError(t, r.Close(ended()), producer.ErrUnsent)

	path := filepath.Join(opts.SpillDir, "spill.db")
	file, err := os.ReadFile(path)
	Check(t, err)
	for _, from := range []int{len(file) / 2, 0} { // some of the rows; then everything
		copy(file[from:], strings.Repeat("x", len(file)/4))
		Check(t, os.WriteFile(path, file, 0o600))
		p, err := producer.New(r.Ctx, r.Manager, opts)
		if err == nil {
			r.store.away.Store(false)
			err = errors.Join(p.Flush(r.Ctx), p.Close(r.Ctx))
		}
		WantError(t, err, producer.ErrSpill)
		info, err := os.Stat(path)
		Check(t, err)
		Equal(t, "size", info.Size(), int64(len(file)))
	}
}

// Outages, restarts and repeats come at random while the buffer is far too small.
func TestOrderHoldsBetweenMemoryAndDisk(t *testing.T) {
	for seed := range uint64(4) {
		g := testgen.New(seed)
		opts := producer.Options{MaxMessages: 1 + g.IntN(20), SpillDir: t.TempDir(), SpillMode: producer.SpillMode(seed % 2)}
		r, n := newRig(t, opts), 0
		var results []*producer.Result
		for range 40 {
			r.store.away.Store(g.IntN(3) == 0)
			for range g.IntN(25) {
				n++
				msg := numbered(n, g.IntN(100))
				msg.ID = msg.Type
				for range 1 + g.IntN(5)/4 {
					result, err := r.SendTracked(r.Ctx, msg)
					Check(t, err)
					results = append(results, result)
				}
			}
			if g.IntN(8) == 0 {
				_ = r.Close(ended())
				r.restart(opts)
			}
		}
		Check(t, r.recover())
		wantAll(r.Log, n)
		for _, result := range results {
			if seq, err := result.Wait(r.Ctx); !errors.Is(err, producer.ErrUnsent) && (err != nil || fmt.Sprint(seq) != result.ID) {
				t.Fatalf("seed %d: message %s has seq %d, %v", seed, result.ID, seq, err)
			}
		}
	}
}

func TestDroppedMessagesLeaveTheHeap(t *testing.T) {
	const limit = 8 << 20
	r := newRig(t, producer.Options{MaxBytes: limit, Overflow: producer.DropOldest})
	before := Heap()
	r.send(1, 60, 1<<20)
	if grown := Heap() - before; grown > 2*limit {
		t.Fatalf("the heap grew by %d MiB with a buffer of %d MiB", grown>>20, limit>>20)
	}
}

func TestHeapStaysFlatWhileAGigabyteSpills(t *testing.T) {
	const size = 256 << 10
	count := 4096
	if testing.Short() {
		count /= 8
	}
	p, err := producer.Connect(t.Context(), func(context.Context) (kfka.MessageStore, error) { return nil, errAway },
		producer.Options{MaxBytes: 16 << 20, SpillDir: t.TempDir(), SpillMode: producer.Volatile, SpillBytes: 2 << 30},
		kfka.WithLogger(slog.New(slog.DiscardHandler)))
	Check(t, err)
	defer func() { WantError(t, p.Close(ended()), producer.ErrUnsent) }()
	before, msg := Heap(), numbered(0, size)
	for n := range count {
		Check(t, p.Send(Context(t), msg))
		if n%256 == 255 && Heap()-before > 40<<20 {
			t.Fatalf("after %d MiB the heap has grown by %d", n*size>>20, (Heap()-before)>>20)
		}
	}
	Eventually(t, "all is on disk", func() bool { return p.Stats().Spilled == int64(count) })
}

// With the memory store, a producer and a consumer are a queue inside one process.
func Example_inProcessQueue() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	handled := evict.Policy{MaxAge: time.Second, WaitForConsumers: true} // frees what has been handled
	m, err := kfka.New(ctx, memory.New(), kfka.WithRetention(handled))
	if err != nil {
		log.Fatal(err)
	}
	defer m.Close(context.Background())
	workers, err := consumer.Open(ctx, m, "resize", predicate.Topic("images"), consumer.WithPartitioner(consumer.RoundRobin()))
	if err != nil {
		log.Fatal(err)
	}
	p, err := producer.New(ctx, m, producer.Options{})
	if err != nil {
		log.Fatal(err)
	}
	for range 100 {
		if err := p.Send(ctx, kfka.Message{Topic: "images"}); err != nil {
			log.Fatal(err)
		}
	}

	var count atomic.Int64
	err = workers.Run(ctx, consumer.Each(func(context.Context, kfka.Message) error {
		if count.Add(1) == 100 {
			stop()
		}
		return nil
	}), consumer.Options{Workers: 4})
	fmt.Println(count.Load(), err, p.Close(context.Background()))
	// Output: 100 <nil> <nil>
}
