package kfkahttp_test

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/internal/test/testport"
	"github.com/kfka-go/eventlog/internal/test/testweb"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/kfkahttp"
)

func serveAt(t *testing.T, port int, handler http.Handler) *httptest.Server {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", fmt.Sprint("127.0.0.1:", port))
	Check(t, err)
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: handler}}
	server.Start()
	return server
}

func TestConsoleGoesOnThroughARestartBehindNginx(t *testing.T) {
	r := newReplica(t)
	r.PutOn("t")
	port := testport.Reserve(t)
	first := serveAt(t, port, withConsole(r.api))
	url := testweb.Nginx(t, first.URL, "") + "/admin/#/"
	overview := testweb.Open(t, url+"overview")
	overview.AwaitTexts(".figures div:first-child dd", "1")
	overview.Eval(`Object.defineProperty(document, 'hidden', {value: false})`) // as in a window of its own
	page := overview.OpenTab(url + "messages")
	page.AwaitTexts(shownSeqs, "1")

	Check(t, r.api.Shutdown(r.Ctx))
	first.Close()
	page.AwaitTexts("#state", "reconnecting")
	overview.AwaitText(".stale", "a proxy answered 502")
	r.PutOn("t")

	second := serveAt(t, port, withConsole(serve(r.Log, byUser).api))
	defer second.Close()
	defer second.CloseClientConnections()
	page.AwaitTexts(shownSeqs, "2,1")
	page.AwaitTexts("#state", "live")
	overview.AwaitTexts(".figures div:first-child dd", "2")
	page.Do(chromedp.Navigate("about:blank"))
}

// muted writes nothing more once its switch has been on, as a connection to a frozen server would.
// If it went on later, the stream would have a gap, which no real connection has.
type muted struct {
	http.ResponseWriter
	isOn     *atomic.Bool
	silenced *atomic.Int64 // counts the responses that have fallen silent
	isSilent bool
}

func (m *muted) Write(b []byte) (int, error) {
	if m.isOn.Load() && !m.isSilent {
		m.isSilent = true
		m.silenced.Add(1)
	}
	if m.isSilent {
		return len(b), nil
	}
	return m.ResponseWriter.Write(b)
}

func (m *muted) Unwrap() http.ResponseWriter { return m.ResponseWriter }

func TestClientNoticesASilentServer(t *testing.T) {
	testweb.EachBrowser(t, func(t *testing.T, browser testweb.Browser) {
		r := newReplica(t, kfkahttp.WithHeartbeat(100*time.Millisecond))
		var isFrozen atomic.Bool
		var silenced atomic.Int64
		api := http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			r.api.ServeHTTP(&muted{ResponseWriter: w, isOn: &isFrozen, silenced: &silenced}, req)
		})
		script := browser.Run(t, api, `
			import('./v1/client.js').then(({follow}) => follow('topic=t', {
				onState: state => report(state),
				onMessage: msg => report(msg.seq),
			}));`)
		script.Want("connecting", "live")
		isFrozen.Store(true)
		r.PutOn("t")
		script.Want("reconnecting")
		Eventually(t, "the next connection has met the silence too", func() bool { return silenced.Load() >= 2 })
		isFrozen.Store(false)
		script.Want("live", "1")
	})
}

func TestEightTabsWorkOverHTTP1(t *testing.T) {
	r := newReplica(t)
	r.PutOn("t")
	tabs := []testweb.Page{openConsole(t, r.api, "messages")}
	for range 7 {
		tabs[len(tabs)-1].AwaitTexts("#state", "live")
		tabs = append(tabs, tabs[0].OpenTab(tabs[0].Eval("location.href")))
	}
	r.Put(kfka.Message{Topic: "t", Payload: make([]byte, 500_000)})
	for _, tab := range tabs {
		tab.AwaitTexts(shownSeqs, "2,1")
	}
}

func TestDraftIsPublishedOnceWhateverHappensToTheAnswer(t *testing.T) {
	r := newReplica(t)
	var losesAnswers atomic.Bool
	page := openConsole(t, http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if req.Method == http.MethodPost && losesAnswers.Load() {
			r.api.ServeHTTP(httptest.NewRecorder(), req)
			w.WriteHeader(http.StatusGatewayTimeout)
			return
		}
		r.api.ServeHTTP(w, req)
	}), "publish")
	page.Fill("[name=topic]", "orders ")
	page.Press("#add-property", "")
	page.Fill("[placeholder=name]", "name")
	page.Fill("[placeholder=value]", "Doe, Jane")
	losesAnswers.Store(true)
	page.Do(chromedp.DoubleClick("#send"))
	page.AwaitText("#outcome", "no answer yet")
	page.Do(chromedp.Reload())
	page.AwaitText("#outcome", "no answer yet")
	losesAnswers.Store(false)
	page.AwaitText("#outcome", "Published as message 1")
	page.Press("#another", "")
	page.Press("#send", "")
	page.AwaitText("#outcome", "Published as message 2")
	Equal(t, "messages", r.Figures().Count, 2)
	r.get("message?seq=1").want(t, 200, `"topic":"orders "`)
	r.get("message?seq=1").want(t, 200, `{"name":"Doe, Jane"}`)
}
