package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"

	"github.com/coder/websocket"

	"github.com/kfka-go/eventlog/internal/app/wire"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/kfkahttp"
)

const goAPI = "Go API"

// serving runs use while the log is behind its HTTP API.
func serving(ctx context.Context, k *kfkaLog, authorize kfkahttp.Authorizer, use func(address string) (float64, error)) (float64, error) {
	api, err := kfkahttp.NewHandler(k.Manager, authorize)
	if err != nil {
		return 0, err
	}
	server := httptest.NewServer(api)
	defer server.Close()
	value, err := use(server.Listener.Addr().String())
	return value, errors.Join(err, api.Shutdown(ctx))
}

// served is a contender with a new log behind its HTTP API.
func served(db database, run func(ctx context.Context, k *kfkaLog, address string) (float64, error)) contender {
	return onKfka(ours, db, func(ctx context.Context, _ place, k *kfkaLog) (float64, error) {
		return serving(ctx, k, kfkahttp.AllowAll, func(address string) (float64, error) { return run(ctx, k, address) })
	})
}

// posting publishes over HTTP. It writes its requests by hand and beforehand, as
// load generators do, because net/http's client would take a third of the two cores.
type posting struct {
	system
	requests map[string][]byte // by requestKey
	idle     chan *bufio.ReadWriter
}

// requestKey is the start of the payload, which holds a random number.
func requestKey(msg kfka.Message) string { return string(msg.Payload[:15]) }

func (p posting) publish(_ context.Context, msgs []kfka.Message) error {
	conn := <-p.idle
	defer func() { p.idle <- conn }()
	_, err := conn.Write(p.requests[requestKey(msgs[0])])
	if err := errors.Join(err, conn.Flush()); err != nil {
		return err
	}
	status, err := conn.ReadSlice('\n')
	if err != nil || !bytes.HasPrefix(status, []byte("HTTP/1.1 200")) {
		return errors.Join(err, fmt.Errorf("the answer began with %q", status))
	}
	for line := status; err == nil && line[0] != '{'; { // the body is one line
		line, err = conn.ReadSlice('\n')
	}
	return err
}

func postingRate(ctx context.Context, k *kfkaLog, address string, l load) (float64, error) {
	p := posting{k, map[string][]byte{}, make(chan *bufio.ReadWriter, l.Publishers)}
	for _, msg := range newEvents(l.Size) {
		body := wire.Append(nil, msg)
		const request = "POST /v1/messages HTTP/1.1\r\nHost: bench\r\nContent-Length: %d\r\n\r\n%s"
		p.requests[requestKey(msg)] = fmt.Appendf(nil, request, len(body), body)
	}
	for range l.Publishers {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		if err != nil {
			return 0, err
		}
		defer conn.Close()
		p.idle <- bufio.NewReadWriter(bufio.NewReader(conn), bufio.NewWriter(conn))
	}
	return l.rate(ctx, p)
}

var messageMark = []byte(`{"seq":`)

func get(ctx context.Context, url string, read func(io.Reader) error) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	return read(response.Body)
}

// A route reads the first want messages of a query, and returns how many came.
type route func(ctx context.Context, address, query string, want int64) (int64, error)

func byEvents(ctx context.Context, address, query string, want int64) (got int64, err error) {
	err = get(ctx, "http://"+address+"/v1/stream?"+query, func(body io.Reader) error {
		lines := bufio.NewScanner(body)
		lines.Buffer(make([]byte, 64<<10), wire.MaxValueBytes)
		for got < want && lines.Scan() {
			if bytes.HasPrefix(lines.Bytes(), []byte(`data: {"seq"`)) {
				got++
			}
		}
		return lines.Err()
	})
	return got, err
}

func bySocket(ctx context.Context, address, query string, want int64) (got int64, err error) {
	conn, _, err := websocket.Dial(ctx, "ws://"+address+"/v1/ws?"+query, nil) //nolint:bodyclose // Dial has closed the body
	if err != nil {
		return 0, err
	}
	defer conn.CloseNow() //nolint:errcheck // the count is the result
	conn.SetReadLimit(wire.MaxValueBytes)
	var event bytes.Buffer
	for got < want && err == nil {
		event.Reset()
		var r io.Reader
		_, r, err = conn.Reader(context.Background())
		if err == nil {
			_, err = event.ReadFrom(r)
		}
		if bytes.HasPrefix(event.Bytes(), []byte(`{"event":"message"`)) {
			got++
		}
	}
	return got, err
}

func byPages(ctx context.Context, address, query string, want int64) (got int64, err error) {
	var page bytes.Buffer
	after, more := "", true
	for more && got < want && err == nil {
		page.Reset()
		err = get(ctx, "http://"+address+"/v1/messages?limit=1000&"+query+after, func(body io.Reader) error {
			_, err := page.ReadFrom(body)
			return err
		})
		got += int64(bytes.Count(page.Bytes(), messageMark))
		_, rest, _ := bytes.Cut(page.Bytes()[max(0, page.Len()-200):], []byte(`],"cursor":"`))
		cursor, rest, _ := bytes.Cut(rest, []byte(`"`))
		after = "&after=" + string(cursor)
		more = bytes.Contains(rest, []byte("true"))
	}
	return got, err
}

func apiWorkloads(e *env, db database) (all []workload) {
	for _, l := range []load{{Size: small, Publishers: 64}, {Size: tiny, Publishers: 16}, {Size: huge, Publishers: 16}} {
		l.Batch, l.Time = 1, e.Time
		t := target{0, goAPI}
		if l.Size == small && db.Kind == "mysql" {
			t.times = 0.5
		}
		name := fmt.Sprintf("http/publish-%d/%s", l.Publishers, l.Size.Name)
		all = append(all, workload{name: name, unit: "msg/s", targets: []target{t}, contenders: []contender{
			served(db, func(ctx context.Context, k *kfkaLog, address string) (float64, error) {
				return postingRate(ctx, k, address, l)
			}),
			onKfka(goAPI, db, func(ctx context.Context, _ place, k *kfkaLog) (float64, error) { return l.rate(ctx, k) }),
		}})
	}
	for _, v := range []volume{tinyVolume, hugeVolume} {
		log := e.kfkaWith(db, v)
		over := func(name string, read route, query string) contender {
			return on(name, log, func(ctx context.Context, k *kfkaLog) (float64, error) {
				return serving(ctx, k, kfkahttp.AllowAll, func(address string) (float64, error) {
					return rate(v.n, func() (int64, error) { return read(ctx, address, query, v.n) })
				})
			})
		}
		targets := []target{{v.shareOfGo(), goAPI}}
		all = append(all, workload{name: "http/pages/" + v.String(), unit: "msg/s", targets: targets, contenders: []contender{
			over(ours, byPages, ""), replaying(goAPI, log, v.n),
		}})
		all = append(all, workload{name: "http/replay/" + v.String(), unit: "msg/s", targets: []target{{0, goAPI}}, contenders: []contender{
			over(ours, byEvents, "after=0"), over("WebSocket", bySocket, "after=0"), replaying(goAPI, log, v.n),
		}})
	}
	return all
}
