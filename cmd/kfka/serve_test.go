package main

import (
	"bufio"
	"context"
	"crypto/x509"
	"encoding/pem"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/golang-jwt/jwt/v5"

	"github.com/kfka-go/eventlog/internal/test/testdb"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/internal/test/testweb"
)

type site struct {
	t      *testing.T
	url    string
	client *http.Client
}

// serve runs the server until the test ends, and wants it to end cleanly.
func (s shell) serve(flags string) site {
	s.t.Helper()
	info, printed := io.Pipe()
	done := make(chan int, 1)
	go func() {
		defer printed.Close()
		done <- run(Context(s.t), s.args("serve --listen 127.0.0.1:0 "+flags), nil, io.Discard, printed)
	}()
	line, err := bufio.NewReader(info).ReadString('\n')
	Check(s.t, err)
	go func() { _, _ = io.Copy(io.Discard, info) }()
	s.t.Cleanup(func() { Equal(s.t, "exit code", <-done, 0) })
	address := strings.TrimSpace(strings.TrimPrefix(line, "serving on "))
	return site{s.t, address, &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}}
}

func (s site) want(method, path, body string, change func(*http.Request), status int, text string) string {
	s.t.Helper()
	req, err := http.NewRequestWithContext(context.Background(), method, s.url+path, strings.NewReader(body))
	Check(s.t, err)
	if change != nil {
		change(req)
	}
	response, err := s.client.Do(req)
	Check(s.t, err)
	defer response.Body.Close()
	got, err := io.ReadAll(response.Body)
	Check(s.t, err)
	if response.StatusCode != status || !strings.Contains(response.Proto+string(got), text) {
		s.t.Fatalf("%s %s: got %d %s, want %d with %q", method, path, response.StatusCode, got, status, text)
	}
	return string(got)
}

func bearer(token string) func(*http.Request) {
	return func(r *http.Request) { r.Header.Set("Authorization", "Bearer "+strings.TrimSpace(token)) }
}

func TestWithoutAKeyOnlyLoopbackNamesAreServed(t *testing.T) {
	s := shell{t: t, log: testdb.SQLite(t)}.serve("")
	s.want("GET", "readyz", "", nil, 200, "ok")
	s.want("POST", "v1/messages", `{"topic":"t"}`, nil, 200, `"seq":1`)
	s.want("GET", "metrics", "", nil, 200, `kfka_commit_size_sum{kfka_log="`)
	s.want("GET", "v1/messages", "", func(r *http.Request) { r.Host = "rebound.example.com" }, 403, "Host header")
	s.want("GET", "v1/stats", "", func(r *http.Request) { r.Header.Set("X-Forwarded-For", "192.0.2.1") }, 403, "proxy")
}

func TestExampleAlertsNameMetricsThatExist(t *testing.T) {
	s := shell{t: t, log: testdb.SQLite(t)}.serve("")
	s.want("PUT", "v1/consumer?name=mailer", "", nil, 204, "")
	metrics := s.want("GET", "metrics", "", nil, 200, `{kfka_log="`)
	alerts, err := os.ReadFile("../../examples/alerts.yaml")
	Check(t, err)
	names := regexp.MustCompile(`\b(kfka|messaging)_\w+`).FindAllString(string(alerts), -1)
	for _, name := range names {
		if !strings.Contains(metrics, name+"{") && !strings.Contains(metrics, name+"=") {
			t.Errorf("there is no metric or label %s", name)
		}
	}
}

const testKey = "0123456789abcdef0123456789abcdef"

func TestTokensCarryTheGrant(t *testing.T) {
	sh := shell{t: t, log: testdb.SQLite(t)}
	t.Setenv(keyVariable, "short")
	sh.run("token --read", 2, "needs 32")
	t.Setenv(keyVariable, testKey)
	sh.run("publish -t t -p user=ada hers", 0, "")
	sh.run("publish -t t -p user=bob his", 0, "")
	s, ada := sh.serve(""), strings.TrimSpace(sh.run("token --read -p user=ada --ttl 1d", 0, ""))

	s.want("GET", "healthz", "", nil, 200, "ok")
	s.want("GET", "v1/messages", "", nil, 401, "credentials")
	s.want("GET", "v1/messages?rewind=1", "", bearer(ada), 200, "hers")
	s.want("GET", "v1/messages?rewind=1&access_token="+ada, "", nil, 200, "hers")
	s.want("POST", "v1/messages", `{"topic":"t","properties":{"user":"ada"}}`, bearer(ada), 403, "may not publish")
	s.want("GET", "v1/stats", "", bearer(ada), 403, "may not")
	s.want("GET", "metrics", "", bearer(ada), 403, "may not")

	const future = 1e11
	for _, c := range []struct {
		key    string
		claims jwt.MapClaims
	}{
		{testKey + "x", jwt.MapClaims{"exp": future, "read": "all"}},
		{testKey, jwt.MapClaims{"exp": 1, "read": "all"}},
		{testKey, jwt.MapClaims{"read": "all"}},
		{testKey, jwt.MapClaims{"exp": future, "read": map[string][]string{"topics": {"t"}}}},
	} {
		token, err := jwt.NewWithClaims(jwt.SigningMethodHS256, c.claims).SignedString([]byte(c.key))
		Check(t, err)
		s.want("GET", "v1/messages", "", bearer(token), 401, "credentials")
	}

	page := testweb.Open(t, s.url)
	signIn := func(token string) {
		page.Fill("#sign-in input", token)
		page.Press("#sign-in button", "")
	}
	signIn("wrong")
	page.AwaitText("#sign-in", "The token was refused")
	signIn(sh.run("token --publish", 0, ""))
	page.AwaitTexts("nav a", "Publish")
	page.Eval(`location.hash = '#/messages'`)
	page.AwaitText("main", "You may not read messages")
	page.Press("#sign-out", "")
	page.Await(`document.querySelector("#sign-out")`, "null") // the page before has such a form too
	signIn(ada)
	page.AwaitTexts("td.preview", "hers")
	page.OpenTab(sh.serve("").url).AwaitText("#sign-in", "needs a token") // another port of the same host
}

func TestServesHTTP2OverTLS(t *testing.T) {
	donor := httptest.NewUnstartedServer(nil) // for its certificate, and a client that trusts it
	donor.EnableHTTP2 = true
	donor.StartTLS()
	defer donor.Close()
	key, err := x509.MarshalPKCS8PrivateKey(donor.TLS.Certificates[0].PrivateKey)
	Check(t, err)
	file := filepath.Join(t.TempDir(), "both.pem")
	Check(t, os.WriteFile(file, append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: donor.Certificate().Raw}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...), 0o600))
	s := shell{t: t, log: testdb.SQLite(t)}.serve("--tls-cert " + file + " --tls-key " + file)
	s.client = donor.Client()
	s.want("GET", "", "", nil, 200, "HTTP/2.0<!doctype")
	s.want("GET", "v1/doctor", "", nil, 200, `"journal_mode"`)

	page := testweb.Open(t, s.url+"#/messages")
	page.AwaitTexts("#state", "live")
	s.want("POST", "v1/messages", `{"topic":"t","payload":"sealed"}`, nil, 200, "")
	page.AwaitTexts("td.preview", "sealed")
}
