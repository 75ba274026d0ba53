package testweb

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/kfka-go/eventlog/internal/test/testlog"
)

// scriptPage gives a script the function report, whose texts reach the test in order.
const scriptPage = `<!doctype html><script>
let reported = Promise.resolve();
function report(text) {
  reported = reported.then(() => fetch('/report?text=' + encodeURIComponent(text)));
}
window.onerror = report;
%s
</script>`

// Browser shows a page until the test ends.
type Browser func(t *testing.T, url string)

// EachBrowser runs a test in Chromium and in Firefox.
func EachBrowser(t *testing.T, test func(t *testing.T, browser Browser)) {
	t.Run("chromium", func(t *testing.T) { test(t, func(t *testing.T, url string) { Open(t, url) }) })
	t.Run("firefox", func(t *testing.T) { test(t, openInFirefox) })
}

// Script is a running script. It reports to the test, so the browser needs no driver.
type Script struct {
	t       *testing.T
	ctx     context.Context
	reports chan string
}

// Run starts a script on a page whose origin has api at /v1/.
func (open Browser) Run(t *testing.T, api http.Handler, script string) Script {
	t.Helper()
	s := Script{t: t, ctx: testlog.Context(t), reports: make(chan string)}
	mux := http.NewServeMux()
	mux.Handle("/v1/", api)
	mux.HandleFunc("/{$}", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintf(w, scriptPage, script) })
	mux.HandleFunc("/report", func(_ http.ResponseWriter, r *http.Request) {
		select {
		case s.reports <- r.FormValue("text"):
		case <-s.ctx.Done():
		}
	})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	open(t, server.URL)
	return s
}

// Want stops the test unless these are the script's next reports.
func (s Script) Want(reports ...string) {
	s.t.Helper()
	for _, want := range reports {
		select {
		case got := <-s.reports:
			testlog.Equal(s.t, "the script's report", got, want)
		case <-s.ctx.Done():
			s.t.Fatalf("gave up waiting for the script to report %q", want)
		}
	}
}
