package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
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

// reception is how long it took until every client had every message.
type reception struct {
	Took time.Duration
	// DelayP99 is from each message's time to its arrival, at every timedEvery-th client, in milliseconds.
	DelayP99 float64
}

const (
	crowd      = 2000
	timedEvery = 100
	// broadcastTime is about how long a broadcast lasts.
	broadcastTime = 3 * time.Second
)

var audienceRole = newRole("audience", func(ctx context.Context, a audience, ready func()) (reception, error) {
	var start time.Time
	if a.ConnectLate {
		ready()
		start = time.Now()
	}
	var g errgroup.Group
	connected := make(chan error, a.Clients)
	delays := make([][]float64, a.Clients)
	for i := range a.Clients {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", a.Address)
		if err != nil {
			return reception{}, err
		}
		defer conn.Close()
		g.Go(func() (err error) {
			delays[i], err = a.listen(conn, connected, i%timedEvery == 0)
			return err
		})
	}
	for range a.Clients {
		if err := <-connected; err != nil {
			return reception{}, err
		}
	}
	if !a.ConnectLate {
		ready()
		start = time.Now()
	}
	time.Sleep(a.Idle)
	err := g.Wait()
	r := reception{Took: time.Since(start)}
	if all := slices.Concat(delays...); len(all) > 0 {
		r.DelayP99 = quantile(all, 0.99)
	}
	return r, err
})

func (a audience) listen(conn net.Conn, connected chan<- error, isTimed bool) (delays []float64, err error) {
	err = conn.SetDeadline(time.Now().Add(time.Minute))
	_, writeErr := fmt.Fprintf(conn, "GET /v1/stream?%s HTTP/1.1\r\nHost: bench\r\n\r\n", a.Query)
	response, readErr := http.ReadResponse(bufio.NewReaderSize(conn, 16<<10), nil) //nolint:bodyclose // the connection is closed
	connected <- errors.Join(err, writeErr, readErr)
	if readErr != nil {
		return nil, readErr
	}
	got := 0
	for lines := bufio.NewScanner(response.Body); got < a.Want && lines.Scan(); {
		if !bytes.HasPrefix(lines.Bytes(), []byte(`data: {"seq"`)) {
			continue
		}
		got++
		if isTimed {
			var msg struct{ Time time.Time }
			if err := json.Unmarshal(lines.Bytes()[len("data: "):], &msg); err != nil {
				return nil, err
			}
			delays = append(delays, millis(time.Since(msg.Time)))
		}
	}
	return delays, arrived(int64(got), int64(a.Want))
}

// fanOut is messages for a crowd of streams. Each is published once the last has been accepted, and its interval has passed.
type fanOut struct {
	messages int
	interval time.Duration
}

func (b fanOut) run(ctx context.Context, address string, ready func() error, publish func([]kfka.Message) error) (reception, error) {
	pool := newEvents(small)
	received, err := audienceRole.run(ctx, 1, audience{Address: address, Clients: crowd, Want: b.messages}, func() error {
		err := ready()
		start := time.Now()
		for i := 0; i < b.messages && err == nil; i++ {
			time.Sleep(time.Until(start.Add(time.Duration(i) * b.interval)))
			err = publish(pool.batch(int64(i), 1))
		}
		return err
	})
	if err != nil {
		return reception{}, err
	}
	return received[0], nil
}

func (b fanOut) rate(r reception) float64 { return float64(crowd*b.messages) / r.Took.Seconds() }

func (b fanOut) through(ctx context.Context, k *kfkaLog, address string) (reception, error) {
	return b.run(ctx, address, nothing, func(msgs []kfka.Message) error { return k.publish(ctx, msgs) })
}

// broadcastWorkloads has the most deliveries a second, and the delay when they are held to four times go-sse's.
func broadcastWorkloads(db database) []workload {
	const lead = 4
	fastest := served(db, func(ctx context.Context, k *kfkaLog, address string) (float64, error) {
		b := fanOut{messages: 1500}
		r, err := b.through(ctx, k, address)
		return b.rate(r), err
	})
	steady := served(db, func(ctx context.Context, k *kfkaLog, address string) (float64, error) {
		theirs, err := goSSEBroadcast(ctx)
		if err != nil {
			return 0, err
		}
		interval := time.Duration(crowd / (lead * theirs) * float64(time.Second))
		r, err := fanOut{messages: int(broadcastTime / interval), interval: interval}.through(ctx, k, address)
		return r.DelayP99, err
	})
	return []workload{
		{name: "sse/broadcast-2000/rate", unit: "deliveries/s", targets: []target{{lead, goSSE}}, contenders: []contender{
			fastest, {goSSE, goSSEBroadcast},
		}},
		{name: "sse/broadcast-2000/p99-at-4x", unit: "ms", targets: []target{{100, ""}}, contenders: []contender{steady}},
	}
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
	b := fanOut{messages: 200}
	ready := func() error { return await(ctx, &counter.subscribed, crowd) }
	r, err := b.run(ctx, server.Listener.Addr().String(), ready, func(msgs []kfka.Message) error {
		event := &sse.Message{ID: sse.ID(newID())}
		event.AppendData(string(wire.Append(nil, msgs[0])))
		return events.Publish(event)
	})
	return b.rate(r), errors.Join(err, events.Shutdown(ctx))
}

// whileIdle measures the server with 10,000 clients that get nothing.
func whileIdle(ctx context.Context, address string, measure func() (float64, error)) (value float64, err error) {
	idle := audience{Address: address, Query: "topic=quiet", Clients: users, Idle: 1500 * time.Millisecond}
	_, err = audienceRole.run(ctx, 1, idle, func() (err error) {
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
	returning := audience{Address: address, Query: "topic=topic-07&after=15000", Clients: 5000, Want: int(missed), ConnectLate: true}
	var received []reception
	opened, err := k.counted(ctx, "Connections", func() (err error) {
		received, err = audienceRole.run(ctx, 1, returning, nothing)
		return err
	})
	if err != nil {
		return 0, 0, err
	}
	return received[0].Took.Seconds(), float64(opened), nil
}

func sseWorkloads(db database) []workload {
	if db.Kind != "mysql" {
		return nil
	}
	one := func(name, unit string, run func(context.Context, *kfkaLog, string) (float64, error), targets ...target) workload {
		return workload{name: name, unit: unit, targets: targets, contenders: []contender{served(db, run)}}
	}
	return append(broadcastWorkloads(db),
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
	)
}
