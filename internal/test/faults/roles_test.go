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
	"math/rand/v2"
	"os"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/kfka-go/eventlog/consumer"
	"github.com/kfka-go/eventlog/evict"
	"github.com/kfka-go/eventlog/internal/base/retry"
	"github.com/kfka-go/eventlog/internal/test/testdb"
	"github.com/kfka-go/eventlog/internal/test/testproc"
	"github.com/kfka-go/eventlog/kfka"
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

// payloadOf returns the message's name, and for some a filling of up to 1 MiB.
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

// publishBatch publishes until it has an answer, always under the same IDs, and
// records the call before it and the answer after it.
func publishBatch(ctx context.Context, m *kfka.Manager, journal io.Writer, name string, size int) error {
	msgs := make([]kfka.Message, size)
	for i := range msgs {
		id := fmt.Sprintf("%s/%d", name, i)
		msgs[i] = kfka.Message{ID: id, Topic: "kept", Payload: payloadOf(id)}
	}
	if _, err := fmt.Fprintln(journal, "call", name, size, clock()); err != nil {
		return err
	}
	for failures := 0; ; failures++ {
		published, err := m.PublishAll(ctx, msgs)
		if err == nil {
			_, err = fmt.Fprintln(journal, "ack", name, published[0].Seq, clock())
			return err
		}
		if errors.Is(err, kfka.ErrIDConflict) || errors.Is(err, kfka.ErrInvalidMessage) {
			return err
		}
		if err := retry.Database.Wait(ctx, failures); err != nil {
			return err
		}
	}
}

// listen records each delivery. Like a service, it resumes after the last that it has recorded.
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
	After    int64
	MaxBatch int
	Pause    time.Duration
	// MixSwitch is a file. While it exists, batches are mixed.
	MixSwitch string
}

func newRole(name string, run func(context.Context, *kfka.Manager, io.Writer, roleArgs) error, opts ...kfka.Option) testproc.Role[roleArgs] {
	return testproc.NewRole(name, func(ctx context.Context, a roleArgs) error {
		journal, err := os.OpenFile(a.Journal, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
		if err != nil {
			return err
		}
		m, err := connect(ctx, a.Log, opts...)
		if err != nil {
			return err
		}
		return run(ctx, m, journal, a)
	})
}

var publisher = newRole("publisher", func(ctx context.Context, m *kfka.Manager, journal io.Writer, a roleArgs) error {
	g, ctx := errgroup.WithContext(ctx)
	for w := range 3 {
		g.Go(func() (err error) {
			for n := 0; err == nil; n++ {
				name := fmt.Sprintf("%s.%d.%d", a.Name, w, n)
				if _, absent := os.Stat(a.MixSwitch); absent == nil {
					name = mixed + name
				}
				if err = publishBatch(ctx, m, journal, name, 1+rand.IntN(2)*rand.IntN(a.MaxBatch)); err == nil {
					err = retry.Sleep(ctx, rand.N(a.Pause))
				}
			}
			return err
		})
	}
	return g.Wait()
})

var listener = newRole("listener", func(ctx context.Context, m *kfka.Manager, journal io.Writer, a roleArgs) error {
	return listen(ctx, m, journal, a.After)
})

// projector writes each Seq into a table where a repeat would show.
var projector = newRole("projector", func(ctx context.Context, m *kfka.Manager, _ io.Writer, _ roleArgs) error {
	open := func() (*consumer.Consumer, error) {
		return consumer.Open(ctx, m, projection, kept, consumer.WithPartitioner(consumer.RoundRobin()), consumer.WithPartitions(3), consumer.WithLease(2*time.Second))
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
			rows[i] = fmt.Sprintf("(%d)", msg.Seq)
		}
		_, err := tx.ExecContext(ctx, "INSERT INTO "+projection+" (seq) VALUES "+strings.Join(rows, ","))
		return err
	}), consumer.Options{BatchSize: 5000, MaxBackoff: time.Second})
})

// evictor makes its own noise, and records each try, since each may take a Seq.
var evictor = newRole("evictor", func(ctx context.Context, m *kfka.Manager, journal io.Writer, _ roleArgs) (err error) {
	for err == nil {
		if _, err = fmt.Fprintln(journal, "noise - 0 0"); err == nil {
			// A retry after its first try has expired would rightly be a new message, so there is none that late.
			short, cancel := context.WithTimeout(ctx, 100*time.Millisecond)
			if _, _ = m.Publish(short, kfka.Message{Topic: "noise"}); short.Err() != nil { // unless the process was frozen
				_, err = fmt.Fprintln(journal, "noise - 0 0")
			}
			cancel()
			err = errors.Join(err, retry.Sleep(ctx, 50*time.Millisecond))
		}
	}
	return err
}, kfka.WithRetention(noisePolicy))

var noisePolicy = evict.Policy{TopicMaxAge: map[string]time.Duration{"noise": 200 * time.Millisecond}, Interval: 100 * time.Millisecond}
