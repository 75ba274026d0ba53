//go:build linux

package faults

import (
	"bytes"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/kfka-go/eventlog/consumer"
	"github.com/kfka-go/eventlog/evict"
	"github.com/kfka-go/eventlog/internal/base/retry"
	"github.com/kfka-go/eventlog/internal/test/testdb"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/internal/test/testproc"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/migrations"
	"github.com/kfka-go/eventlog/predicate"
)

// The topic "kept" is checked. "noise" is there to be evicted.
var kept = predicate.Topic("kept")

const projection = "seen"

// clock is the same in every process of a host, and is never set back.
func clock() int64 {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) // cannot fail for this clock
	return now.Nano()
}

// mixed begins the name of a batch that has large payloads among its tiny ones.
const mixed = "mixed-"

// payloadOf returns the message's name, and for some messages of a mixed batch a filling of up to 1 MiB.
func payloadOf(name string) []byte {
	payload := []byte(name)
	batch, place, _ := strings.Cut(name, "/")
	if !strings.HasPrefix(batch, mixed) || place != "0" && place != "7" {
		return payload
	}
	size := crc32.ChecksumIEEE(payload) % (1 << 20)
	return append(payload, bytes.Repeat([]byte(" "+name), 1+int(size)/(1+len(name)))...)
}

// nameIn returns a name that no message has if the payload is damaged.
func nameIn(payload []byte) string {
	name, _, _ := bytes.Cut(payload, []byte(" "))
	if !bytes.Equal(payload, payloadOf(string(name))) {
		return "damaged"
	}
	return string(name)
}

// listen records each delivery. Like a service, it resumes after the last Seq that it has recorded.
func listen(ctx context.Context, m *kfka.Manager, journal io.Writer, after int64) error {
	sub, err := m.Subscribe(ctx, kept.After(after))
	for failures := 0; errors.Is(err, kfka.ErrUnavailable) && retry.Database.Wait(ctx, failures) == nil; failures++ {
		sub, err = m.Subscribe(ctx, kept.After(after))
	}
	if err != nil {
		return err
	}
	defer sub.Close()
	for {
		batch, err := sub.Next(ctx)
		if err != nil {
			return err
		}
		var lines []byte
		for i := range batch.Len() {
			msg, err := batch.Message(i)
			if err != nil {
				return err
			}
			lines = fmt.Appendln(lines, msg.Seq, nameIn(msg.Payload))
		}
		if _, err := journal.Write(lines); err != nil {
			return err
		}
	}
}

type roleArgs struct {
	Log      testdb.Log
	Name     string // differs at each start
	Journal  string
	Appends  string // the journal of its store
	After    int64
	MaxBatch int
	Pause    time.Duration
	// MixSwitch is a file. While it exists, batches are mixed.
	MixSwitch string
	// InTransactions makes a publisher use PublishTx too.
	InTransactions bool
}

func openJournal(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
}

// roleFunc is the work of one member of the crew.
type roleFunc func(ctx context.Context, m *kfka.Manager, journal io.Writer, a roleArgs) error

func newRole(name string, run roleFunc, opts ...kfka.Option) testproc.Role[roleArgs] {
	return testproc.NewRole(name, func(ctx context.Context, a roleArgs) error {
		journal, err := openJournal(a.Journal)
		if err != nil {
			return err
		}
		appends, err := openJournal(a.Appends)
		if err != nil {
			return err
		}
		m, err := connect(ctx, a.Log, appends, opts...)
		if err != nil {
			return err
		}
		return run(ctx, m, journal, a)
	})
}

func listenAsRole(ctx context.Context, m *kfka.Manager, journal io.Writer, a roleArgs) error {
	return listen(ctx, m, journal, a.After)
}

var (
	listener = newRole("listener", listenAsRole)
	// readOnlyListener passes a hole only once another process has settled it.
	readOnlyListener = newRole("read-only listener", listenAsRole, kfka.WithoutSequencing())
)

// replayer reads the history again and again, each time after the last Seq that it has recorded.
var replayer = newRole("replayer", func(ctx context.Context, m *kfka.Manager, journal io.Writer, a roleArgs) error {
	after := a.After
	for retry.Sleep(ctx, 100*time.Millisecond) == nil {
		msgs, err := Collect(m.Read(ctx, kept.After(after)))
		if err != nil && !errors.Is(err, kfka.ErrUnavailable) {
			return err
		}
		var lines []byte
		for _, msg := range msgs {
			lines = fmt.Appendln(lines, msg.Seq, nameIn(msg.Payload))
			after = msg.Seq
		}
		if _, err := journal.Write(lines); err != nil {
			return err
		}
	}
	return nil
})

// projectedKeys is how many keys the projector deals the messages to, by their Seqs.
const projectedKeys = 8

// misbehave fails, is slow or hangs for a few messages, once in each process. On SQLite a
// transaction that lies idle would stop the publishers, so there it only fails.
func misbehave(met map[int64]bool, seq int64, mayWait bool) error {
	if met[seq] {
		return nil
	}
	switch {
	case seq%1009 == 100:
		met[seq] = true
		return errors.New("a failure on purpose")
	case seq%2003 == 200 && mayWait:
		met[seq] = true
		time.Sleep(1200 * time.Millisecond)
	case seq%20_011 == 300 && mayWait:
		met[seq] = true
		time.Sleep(3 * time.Second) // past the lease, and ignoring the handler's context
	}
	return nil
}

// projector writes each Seq into a table where a repeat, or a key out of order, would show.
var projector = newRole("projector", func(ctx context.Context, m *kfka.Manager, _ io.Writer, a roleArgs) error {
	bySeq := consumer.ByKey("seq", func(msg kfka.Message) string { return fmt.Sprint(msg.Seq % projectedKeys) })
	opts := []consumer.Option{consumer.WithPartitioner(bySeq), consumer.WithPartitions(3), consumer.WithLease(2 * time.Second)}
	met := map[int64]bool{}
	open := func() (*consumer.Consumer, error) {
		return consumer.Open(ctx, m, projection, kept, opts...)
	}
	c, err := open()
	for failures := 0; err != nil && retry.Database.Wait(ctx, failures) == nil; failures++ {
		c, err = open()
	}
	if err != nil {
		return err
	}
	return c.Run(ctx, consumer.BatchesTx(func(ctx context.Context, tx *sql.Tx, msgs []kfka.Message) error {
		rows := make([]string, len(msgs))
		for i, msg := range msgs {
			if err := misbehave(met, msg.Seq, a.Log.Dialect != migrations.SQLite); err != nil {
				return err
			}
			rows[i] = fmt.Sprintf("(%d)", msg.Seq)
		}
		_, err := tx.ExecContext(ctx, "INSERT INTO "+projection+" (seq) VALUES "+strings.Join(rows, ","))
		return err
	}), consumer.Options{BatchSize: 5000, MaxBackoff: time.Second})
})

// evictor publishes on the topic "noise", and evicts what has expired there.
var evictor = newRole("evictor", func(ctx context.Context, m *kfka.Manager, _ io.Writer, _ roleArgs) error {
	for retry.Sleep(ctx, 50*time.Millisecond) == nil {
		short, cancel := context.WithTimeout(ctx, 100*time.Millisecond)
		_, _ = m.Publish(short, kfka.Message{Topic: "noise"}) // the append may fail, or be left in flight
		cancel()
	}
	return nil
}, kfka.WithRetention(noisePolicy))

var noisePolicy = evict.Policy{TopicMaxAge: map[string]time.Duration{"noise": 200 * time.Millisecond}, Interval: 100 * time.Millisecond}
