package serve_test

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/kfka-go/eventlog/internal/app/serve"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
)

func TestLoopbackOnlyRefusesEverySignOfAProxy(t *testing.T) {
	status := func(change func(*http.Request)) int {
		w := httptest.NewRecorder()
		r := httptest.NewRequestWithContext(t.Context(), http.MethodGet, "http://127.0.0.1:8080/", nil)
		change(r)
		serve.LoopbackOnly(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})).ServeHTTP(w, r)
		return w.Code
	}
	for _, name := range []string{"Accept", "Origin", "Sec-Fetch-Site", "X-Requested-With", "Traceparent"} {
		Equal(t, "the status with "+name, status(func(r *http.Request) { r.Header.Set(name, "x") }), http.StatusOK)
	}
	for _, name := range []string{
		"Forwarded", "Via", "X-Forwarded-For", "X-Forwarded-Proto", "X-Forwarded-Host", "X-Original-Forwarded-For", "X-Real-IP",
		"CF-Connecting-IP", "True-Client-IP", "X-Envoy-External-Address", "X-Original-URL", "Tailscale-User-Login", "CDN-Loop",
		"X-Varnish", "X-Amzn-Trace-Id", "X-Scheme", "X-Host", "X-Azure-Ref", "X-Request-Id", "CloudFront-Viewer-Country", "Fly-Region",
	} {
		Equal(t, "the status with "+name, status(func(r *http.Request) { r.Header.Set(name, "") }), http.StatusForbidden)
	}
	Equal(t, "the status over HTTP/1.0", status(func(r *http.Request) { r.ProtoMinor = 0 }), http.StatusForbidden)
}
