//go:build unix

package producer_test

import (
	"context"
	"fmt"
	"log/slog"
	"strconv"
	"testing"

	"github.com/kfka-go/eventlog/internal/app/dburl"
	"github.com/kfka-go/eventlog/internal/test/testdb"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/internal/test/testproc"
	"github.com/kfka-go/eventlog/internal/test/testserver"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/producer"
)

func connect(ctx context.Context, l testdb.Log, opts producer.Options) (*producer.Producer, error) {
	return producer.Connect(ctx, func(ctx context.Context) (kfka.MessageStore, error) {
		return dburl.Open(ctx, l.Address, dburl.WithLog(l.Name))
	}, opts, kfka.WithLogger(slog.New(slog.DiscardHandler)))
}

type senderArgs struct {
	Log  testdb.Log
	Dir  string
	From int
}

// durableSender prints each number once Send has accepted it.
var durableSender = testproc.NewRole("sender", func(ctx context.Context, a senderArgs) error {
	p, err := connect(ctx, a.Log, producer.Options{SpillDir: a.Dir, SpillMode: producer.Durable})
	for n := a.From; err == nil && n < a.From+1_000_000; n++ {
		msg := numbered(n, 100)
		msg.ID = msg.Type // the last before a kill may be sent again
		err = p.Send(ctx, msg)
		if err == nil {
			fmt.Println(n)
		}
	}
	return err
})

func TestEveryAcceptedMessageOutlastsAnOutage(t *testing.T) {
	server, ctx := testserver.Start(t, testserver.MySQL), Context(t)

	t.Run("offload", func(t *testing.T) {
		l := server.Log("offload")
		server.Kill()
		p, err := connect(ctx, l, producer.Options{MaxMessages: 1000, SpillDir: t.TempDir()})
		Check(t, err)
		n := 0
		send := func(count int) {
			for range count {
				n++
				Check(t, p.Send(ctx, numbered(n, 100)))
			}
		}
		send(5000)
		server.Restart()
		Eventually(t, "it is sending", func() bool {
			send(100)
			return p.Stats().Sent > 6000
		})
		send(3000)
		server.Kill()
		send(10_000)
		server.Restart()
		send(1000)
		Check(t, p.Close(ctx))
		wantAll(l.Manager(t), n)
	})

	t.Run("durable, and killed", func(t *testing.T) {
		a := senderArgs{Log: server.Log("durable"), Dir: t.TempDir(), From: 1}
		for _, meanwhile := range []func(){func() {}, server.Kill, server.Restart} {
			process := durableSender.Start(t, a)
			for i := range 1000 {
				process.Line()
				if i == 500 {
					meanwhile()
				}
			}
			Check(t, process.Process.Kill())
			a.From += 1000
			for process.Out.Scan() {
				Equal(t, "accepted", process.Out.Text(), strconv.Itoa(a.From))
				a.From++
			}
			process.Kill()
		}
		p, err := connect(ctx, a.Log, producer.Options{SpillDir: a.Dir, SpillMode: producer.Durable})
		Check(t, err)
		last := numbered(a.From, 100)
		last.ID = last.Type
		Check(t, p.Send(ctx, last))
		Check(t, p.Close(ctx))
		wantAll(a.Log.Manager(t), a.From)
	})
}
