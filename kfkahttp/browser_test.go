package kfkahttp_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/kfka-go/eventlog/consumer"
	"github.com/kfka-go/eventlog/internal/test/testdb"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/internal/test/testweb"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/kfkahttp"
	"github.com/kfka-go/eventlog/predicate"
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

func TestConsole(t *testing.T) {
	r := newReplica(t)
	_, err := consumer.Open(r.Ctx, r.Manager, "mailer", predicate.Topic("orders"))
	Check(t, err)
	order := func(n int) {
		r.Put(kfka.Message{
			Topic: []string{"orders", "payments", "shipping"}[n%3], Type: []string{"placed", "settled", "dispatched"}[n%3],
			Properties: map[string]string{"userId": fmt.Sprint(100 + n%7)}, Payload: fmt.Appendf(nil, `{"order":%d,"cents":%d}`, 5000+n/3, 990+n/3*310%7000),
		})
	}
	for n := range 60 {
		order(n)
	}
	mux := http.NewServeMux()
	mux.Handle("/admin/", kfkahttp.Console())
	mux.Handle("/admin/v1/", r.api)
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	page := testweb.Open(t, server.URL+"/admin/")
	const rows = `document.querySelectorAll('#messages tr').length`
	page.Await(rows, "50")
	page.Eval(`older.click()`)
	page.Await(rows, "60")
	page.Await(`consumers.innerText.split(/\s+/).join(' ').trim()`, "mailer 0 0 20")
	for n := range 150 {
		order(n)
		time.Sleep(time.Duration(n%30) * time.Millisecond)
	}
	page.Await(`/peak [1-9]/.test(rate.textContent)`, "true")
	page.Do(chromedp.Click("#messages tr"))
	page.Screenshot("console")

	page.Do(chromedp.SendKeys("#filter [name=topic]", "*"), chromedp.Click("#filter button"))
	page.Await(rows, "50")
	page.Eval(`document.querySelector('#filter').reset()`)

	const markup = `<img src=x onerror=alert(1)>`
	page.Do(chromedp.SendKeys("#filter [name=topic]", "<img*"), chromedp.Click("#filter button"))
	page.Await(rows, "0")
	page.Do(chromedp.SendKeys("#publish [name=topic]", markup), chromedp.SendKeys("#publish [name=properties]", "<b>="+markup),
		chromedp.SendKeys("#publish [name=payload]", markup), chromedp.Click("#publish button"))
	page.Await(rows, "1")
	page.Do(chromedp.Click("#messages tr"))
	Equal(t, "times as text, and as markup", page.Eval(`[document.body.textContent.split('`+markup+`').length - 1, document.querySelectorAll('img, b').length]`), "5,0")
}
