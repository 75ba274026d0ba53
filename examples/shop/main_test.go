package main

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	. "github.com/kfka-go/eventlog/internal/test/testlog"
)

type client struct {
	t   *testing.T
	url string
}

// start runs the shop until stop is called or the test ends.
func start(t *testing.T, address string) (c client, stop func()) {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	Check(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error, 1)
	go func() {
		defer listener.Close()
		done <- run(ctx, address, listener)
	}()
	stop = sync.OnceFunc(func() {
		http.DefaultClient.CloseIdleConnections()
		cancel()
		Check(t, <-done)
	})
	t.Cleanup(stop)
	return client{t, "http://" + listener.Addr().String()}, stop
}

func (c client) open(method, path, body string, wantStatus int) io.Reader {
	c.t.Helper()
	request, err := http.NewRequestWithContext(Context(c.t), method, c.url+path, strings.NewReader(body))
	Check(c.t, err)
	response, err := http.DefaultClient.Do(request)
	Check(c.t, err)
	c.t.Cleanup(func() { response.Body.Close() })
	Equal(c.t, method+" "+path, response.StatusCode, wantStatus)
	return response.Body
}

func (c client) place(item string) (o order) {
	c.t.Helper()
	Check(c.t, json.NewDecoder(c.open("POST", "/orders?item="+item, "", http.StatusOK)).Decode(&o))
	return o
}

// follow opens the stream that the page uses. Each call of expect checks the next event.
func (c client) follow() (expect func(want string)) {
	lines := bufio.NewScanner(c.open("GET", "/events/v1/stream?topic=orders&latest=true", "", http.StatusOK))
	return func(want string) {
		c.t.Helper()
		for lines.Scan() {
			data, isData := strings.CutPrefix(lines.Text(), "data: ")
			isHeartbeat := data == "{}"
			if !isData || isHeartbeat {
				continue
			}
			var msg struct {
				Payload string `json:"payload"`
			}
			Check(c.t, json.Unmarshal([]byte(data), &msg))
			var o order
			Check(c.t, json.Unmarshal([]byte(msg.Payload), &o))
			Equal(c.t, "the next event", o.Item+" "+o.Status, want)
			return
		}
		c.t.Fatalf("the stream ended before %q: %v", want, lines.Err())
	}
}

func TestOnlyPaidOrdersShipAndARestartKeepsThem(t *testing.T) {
	address := filepath.Join(t.TempDir(), "shop.db")
	c, stop := start(t, address)
	teapot := c.place("teapot")
	expect := c.follow()
	expect("teapot placed")
	c.open("POST", "/orders/"+teapot.ID+"/pay", "", http.StatusOK)
	c.open("POST", "/orders/"+teapot.ID+"/cancel", "", http.StatusConflict)
	expect("teapot paid")
	expect("teapot shipped")

	kettle := c.place("kettle")
	c.open("POST", "/orders/"+kettle.ID+"/cancel", "", http.StatusOK)
	c.open("POST", "/orders/"+kettle.ID+"/pay", "", http.StatusConflict)
	c.open("POST", "/orders/unknown/pay", "", http.StatusNotFound)
	expect("kettle placed")
	expect("kettle cancelled")
	stop()

	c, _ = start(t, address)
	expect = c.follow()
	expect("teapot shipped")
	expect("kettle cancelled")
	cup := c.place("cup")
	c.open("POST", "/orders/"+cup.ID+"/pay", "", http.StatusOK)
	expect("cup placed")
	expect("cup paid")
	expect("cup shipped")

	c.open("GET", "/", "", http.StatusOK)
	c.open("GET", "/events/v1/client.js", "", http.StatusOK)
	c.open("POST", "/events/v1/messages", `{"topic":"orders"}`, http.StatusForbidden)
}
