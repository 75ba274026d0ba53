package kfkahttp_test

import (
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/kfka-go/eventlog/internal/test/testdb"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/internal/test/testweb"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/kfkahttp"
)

// balancer passes each request to the replica that is current.
type balancer struct {
	current  atomic.Pointer[kfkahttp.Handler]
	requests atomic.Int64
}

func (b *balancer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	replica := b.current.Load()
	b.requests.Add(1)
	replica.ServeHTTP(w, r)
}

// replace ends the streams of the current replica, and puts a new one on the same log in its place.
func (b *balancer) replace(m Log, meanwhile func()) {
	Check(m.T, b.current.Load().Shutdown(m.Ctx))
	meanwhile()
	b.current.Store(serve(m, byUser).api)
}

func TestBrowsersMissNothingAcrossReconnections(t *testing.T) {
	testweb.EachBrowser(t, func(t *testing.T, browser testweb.Browser) {
		m := testdb.SQLite(t).Manager(t)
		m.PutOn("t", "t")
		replicas := new(balancer)
		replicas.current.Store(serve(m, byUser).api)
		script := browser.Run(t, replicas, `
			const source = new EventSource('v1/stream');
			source.addEventListener('open', () => report('open'), {once: true});
			source.onmessage = event => report(JSON.parse(event.data).seq);
			source.addEventListener('reset', event => report(event.data));`)
		script.Want("open")

		// The stream is cut before its first message, so only a heartbeat has carried a cursor.
		replicas.replace(m, func() { m.Put(kfka.Message{Topic: "t", Type: "error"}) })
		script.Want("3")

		// The browser first meets a replica that is shutting down, whose answer has no cursor.
		replicas.replace(m, func() {
			m.PutOn("t")
			before := replicas.requests.Load()
			Eventually(t, "the browser reconnects", func() bool { return replicas.requests.Load() > before })
		})
		script.Want("4")

		replicas.replace(m, func() {
			m.PutOn("t")
			Check(t, m.Clear(m.Ctx))
			m.PutOn("t")
		})
		script.Want(`{"reason":"history_lost"}`, "6")
	})
}

func TestBrowsersGetEveryPayloadOverBothTransports(t *testing.T) {
	testweb.EachBrowser(t, func(t *testing.T, browser testweb.Browser) {
		r := newReplica(t)
		putAwkward(r.Log)
		script := browser.Run(t, r.api, `
			function show(msg) {
			  report(msg.payload_base64 ? atob(msg.payload_base64).length : new Blob([msg.payload]).size);
			}
			new EventSource('v1/stream?after=0').onmessage = event => {
			  const msg = JSON.parse(event.data);
			  show(msg);
			  if (msg.seq === `+fmt.Sprint(len(awkward))+`) openSocket();
			};
			function openSocket() {
			  new WebSocket('ws://' + location.host + '/v1/ws?after=0').onmessage = event => {
			    const frame = JSON.parse(event.data);
			    if (frame.event === 'message') show(frame.data);
			  };
			}`)
		for _, payload := range slices.Concat(awkward, awkward) {
			script.Want(fmt.Sprint(len(payload)))
		}
	})
}
