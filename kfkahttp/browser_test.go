package kfkahttp_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/kfka-go/eventlog/consumer"
	"github.com/kfka-go/eventlog/internal/testdb"
	. "github.com/kfka-go/eventlog/internal/testlog"
	"github.com/kfka-go/eventlog/internal/testweb"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/kfkahttp"
	"github.com/kfka-go/eventlog/predicate"
)

// balancer serves the console, and the API of whichever replica is current.
func balancer(t *testing.T, first replica) (url string, current *atomic.Pointer[kfkahttp.Handler]) {
	current = new(atomic.Pointer[kfkahttp.Handler])
	current.Store(first.api)
	mux := http.NewServeMux()
	mux.Handle("/admin/", kfkahttp.Console())
	mux.HandleFunc("/admin/v1/", func(w http.ResponseWriter, r *http.Request) { current.Load().ServeHTTP(w, r) })
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return server.URL + "/admin/", current
}

func TestBrowserReconnectsToAnotherReplicaWithoutGapOrRepeat(t *testing.T) {
	l := testdb.SQLite(t)
	a, b := serve(l.Manager(t), byUser), serve(l.Manager(t), byUser)
	a.Fill(30, kfka.Message{Topic: "t", Type: "error"})
	url, current := balancer(t, a)
	page := testweb.Open(t, url)
	page.Eval(`(window.seqs = [], new EventSource('v1/stream?rewind=20').onmessage = e => seqs.push(JSON.parse(e.data).seq))`)
	page.Await(`seqs.length`, "20")
	current.Store(b.api)
	Check(t, a.api.Shutdown(a.Ctx))
	a.Fill(25, kfka.Message{Topic: "t"})
	page.Await(`seqs.at(-1)`, "55")
	Equal(t, "seqs", page.Eval(`'[' + seqs.join(' ') + ']'`), fmt.Sprint(Range(11, 55)))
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
	url, _ := balancer(t, r)
	page := testweb.Open(t, url)
	const rows = `document.querySelectorAll('#messages tr').length`
	page.Await(rows, "50")
	page.Eval(`older.click()`)
	page.Await(rows, "60")
	page.Await(`consumers.innerText.split(/\s+/).join(' ').trim()`, "mailer 0 0 60")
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
