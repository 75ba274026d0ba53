package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"time"

	"github.com/tmaxmax/go-sse"
	"golang.org/x/sync/errgroup"

	"github.com/kfka-go/eventlog/internal/app/wire"
	"github.com/kfka-go/eventlog/kfka"
)

const goSSE = "go-sse"

// audience is clients of server-sent events, each of which waits for Want messages.
type audience struct {
	Address, Query string
	Clients        int
	Want           int
	Idle           time.Duration // if set, they wait for nothing but this
	ConnectLate    bool          // connecting is part of what is timed
}

// audienceRole returns how long it took until every client had every message.
var audienceRole = newRole("audience", func(ctx context.Context, a audience, ready func()) (time.Duration, error) {
	var start time.Time
	if a.ConnectLate {
		ready()
		start = time.Now()
	}
	var g errgroup.Group
	connected := make(chan error, a.Clients)
	for range a.Clients {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", a.Address)
		if err != nil {
			return 0, err
		}
		defer conn.Close()
		g.Go(func() error { return a.listen(conn, connected) })
	}
	for range a.Clients {
		if err := <-connected; err != nil {
			return 0, err
		}
	}
	if !a.ConnectLate {
		ready()
		start = time.Now()
	}
	time.Sleep(a.Idle)
	err := g.Wait()
	return time.Since(start), err
})

func (a audience) listen(conn net.Conn, connected chan<- error) error {
	err := conn.SetDeadline(time.Now().Add(time.Minute))
	_, writeErr := fmt.Fprintf(conn, "GET /v1/stream?%s HTTP/1.1\r\nHost: bench\r\n\r\n", a.Query)
	response, readErr := http.ReadResponse(bufio.NewReaderSize(conn, 16<<10), nil) //nolint:bodyclose // the connection is closed
	if connected <- errors.Join(err, writeErr, readErr); readErr != nil {
		return readErr
	}
	got := 0
	for lines := bufio.NewScanner(response.Body); got < a.Want && lines.Scan(); {
		if bytes.HasPrefix(lines.Bytes(), []byte(`data: {"seq"`)) {
			got++
		}
	}
	return arrived(int64(got), int64(a.Want))
}

// broadcastRate publishes one message after another, each as soon as the last is accepted.
func broadcastRate(ctx context.Context, address string, ready func() error, publish func([]kfka.Message) error) (float64, error) {
	a, pool := audience{Address: address, Clients: 2000, Want: 100}, newEvents(small)
	took, err := audienceRole.run(ctx, 1, a, func() error {
		err := ready()
		for i := int64(0); i < int64(a.Want) && err == nil; i++ {
			err = publish(pool.batch(i, 1))
		}
		return err
	})
	if err != nil {
		return 0, err
	}
	return float64(a.Clients*a.Want) / took[0].Seconds(), nil
}

// countingReplayer tells when go-sse's clients have subscribed.
type countingReplayer struct {
	subscribed atomic.Int64
}

func (p *countingReplayer) Put(msg *sse.Message, _ []string) (*sse.Message, error) { return msg, nil }

func (p *countingReplayer) Replay(s sse.Subscription) error {
	p.subscribed.Add(1)
	return s.Client.Flush() // the headers
}

func goSSEBroadcast(ctx context.Context) (float64, error) {
	counter := &countingReplayer{}
	events := &sse.Server{Provider: &sse.Joe{Replayer: counter}}
	server := httptest.NewUnstartedServer(events)
	server.Config.ErrorLog = log.New(new(lineCount), "", 0) // it complains of each client at shutdown
	server.Start()
	defer server.Close()
	value, err := broadcastRate(ctx, server.Listener.Addr().String(), func() error { return await(ctx, &counter.subscribed, 2000) }, func(msgs []kfka.Message) error {
		event := &sse.Message{ID: sse.ID(newID())}
		event.AppendData(string(wire.Append(nil, msgs[0])))
		return events.Publish(event)
	})
	return value, errors.Join(err, events.Shutdown(ctx))
}

// whileIdle measures the server with 10,000 clients that get nothing.
func whileIdle(ctx context.Context, address string, measure func() (float64, error)) (value float64, err error) {
	_, err = audienceRole.run(ctx, 1, audience{Address: address, Query: "topic=quiet", Clients: users, Idle: 1500 * time.Millisecond}, func() (err error) {
		value, err = measure()
		return err
	})
	return value, err
}

func reconnectStorm(ctx context.Context, k *kfkaLog, address string) (seconds, connections float64, err error) {
	if err := fill(ctx, k, small, 20_000); err != nil {
		return 0, 0, err
	}
	missed, err := number(ctx, k.pool, "SELECT COUNT(*) FROM "+k.table+" WHERE seq > 15000 AND topic = 'topic-07'")
	if err != nil {
		return 0, 0, err
	}
	var took []time.Duration
	opened, err := k.counted(ctx, "Connections", func() (err error) {
		took, err = audienceRole.run(ctx, 1, audience{Address: address, Query: "topic=topic-07&after=15000", Clients: 5000, Want: int(missed), ConnectLate: true}, nothing)
		return err
	})
	if err != nil {
		return 0, 0, err
	}
	return took[0].Seconds(), float64(opened), nil
}

func sseWorkloads(db database) []workload {
	if db.Kind != "mysql" {
		return nil
	}
	one := func(name, unit string, run func(context.Context, *kfkaLog, string) (float64, error), targets ...target) workload {
		return workload{name: name, unit: unit, targets: targets, contenders: []contender{served(db, run)}}
	}
	return []workload{
		{name: "sse/broadcast-2000", unit: "deliveries/s", targets: []target{{2, goSSE}}, contenders: []contender{
			served(db, func(ctx context.Context, k *kfkaLog, address string) (float64, error) {
				return broadcastRate(ctx, address, nothing, func(msgs []kfka.Message) error { return k.publish(ctx, msgs) })
			}),
			{goSSE, goSSEBroadcast},
		}},
		one("sse/idle-10k/memory", "KiB each", func(ctx context.Context, _ *kfkaLog, address string) (float64, error) {
			before := heapAndStacks()
			return whileIdle(ctx, address, func() (float64, error) { return (heapAndStacks() - before) / users / 1024, nil })
		}, target{40, ""}),
		one("sse/idle-10k/queries", "queries a second", func(ctx context.Context, k *kfkaLog, address string) (float64, error) {
			return whileIdle(ctx, address, func() (float64, error) {
				n, err := k.counted(ctx, "Questions", func() error { time.Sleep(time.Second); return nil })
				return float64(n - 1), err
			})
		}, target{25, ""}),
		one("sse/reconnect-5000/time", "s", func(ctx context.Context, k *kfkaLog, address string) (float64, error) {
			seconds, _, err := reconnectStorm(ctx, k, address)
			return seconds, err
		}),
		one("sse/reconnect-5000/connections", "opened", func(ctx context.Context, k *kfkaLog, address string) (float64, error) {
			_, connections, err := reconnectStorm(ctx, k, address)
			return connections, err
		}, target{12, ""}),
	}
}
