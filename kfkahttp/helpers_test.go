package kfkahttp_test

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"

	"github.com/kfka-go/eventlog/internal/test/testdb"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/kfkahttp"
	"github.com/kfka-go/eventlog/predicate"
	"github.com/kfka-go/eventlog/store/memory"
)

func TestMain(m *testing.M) { testdb.Main(m) }

const prefix = "/some/prefix"

// byUser lets the user in the header see and publish their own messages. Without the header, all is allowed.
func byUser(r *http.Request) (kfkahttp.Grant, error) {
	switch user := r.Header.Get("User"); user {
	case "":
		return kfkahttp.AllowAll(r)
	case "stranger":
		return kfkahttp.Grant{}, errors.New("a secret reason")
	case "nobody":
		return kfkahttp.Grant{}, nil
	default:
		own := predicate.All().Property("user", user)
		return kfkahttp.Grant{Read: &own, Publish: &own, Erase: &own}, nil
	}
}

func of(user, id string) kfka.Message {
	return kfka.Message{ID: id, Topic: "t", Properties: map[string]string{"user": user}}
}

type replica struct {
	Log
	api    *kfkahttp.Handler
	server *httptest.Server
}

func serve(m Log, authorize kfkahttp.Authorizer, opts ...kfkahttp.Option) replica {
	m.T.Helper()
	api, err := kfkahttp.NewHandler(m.Manager, authorize, opts...)
	Check(m.T, err)
	server := httptest.NewServer(api)
	m.T.Cleanup(server.Close)
	return replica{m, api, server}
}

func newReplica(t *testing.T, opts ...kfkahttp.Option) replica {
	return serve(New(t, memory.New()), byUser, opts...)
}

func (r replica) request(method, target, body string, headers ...string) *http.Request {
	r.T.Helper()
	req, err := http.NewRequestWithContext(r.Ctx, method, r.server.URL+prefix+"/v1/"+target, strings.NewReader(body))
	Check(r.T, err)
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	return req
}

var description = sync.OnceValues(func() (*openapi3.T, error) { return openapi3.NewLoader().LoadFromFile("openapi.yaml") })

type answer struct {
	Status         int
	Detail, Resume string
	Messages       []kfka.Message        `json:"-"`
	Seqs           []struct{ Seq int64 } `json:"messages"`
	Cursor         string
	More           bool
	Before         int64
	text           string
	header         http.Header
}

// call also holds every answer to the OpenAPI description.
func (r replica) call(method, target, body string, headers ...string) answer {
	r.T.Helper()
	req := r.request(method, target, body, headers...)
	response, err := r.server.Client().Do(req)
	Check(r.T, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	Check(r.T, err)
	a := answer{Status: response.StatusCode, text: string(text), header: response.Header}
	if method != http.MethodHead && strings.Contains(response.Header.Get("Content-Type"), "json") {
		Check(r.T, json.Unmarshal(text, &a))
	}
	for _, msg := range a.Seqs {
		a.Messages = append(a.Messages, kfka.Message{Seq: msg.Seq})
	}
	spec, err := description()
	Check(r.T, err)
	item := spec.Paths.Value(strings.TrimPrefix(req.URL.Path, prefix))
	isDescribed := item != nil && item.GetOperation(method) != nil
	if isDescribed && (a.Status != http.StatusOK || response.Header.Get("Content-Type") == "application/json") {
		route := &routers.Route{Spec: spec, Operation: item.GetOperation(method)}
		Check(r.T, openapi3filter.ValidateResponse(r.Ctx, &openapi3filter.ResponseValidationInput{
			RequestValidationInput: &openapi3filter.RequestValidationInput{Request: req, Route: route},
			Status:                 a.Status, Header: response.Header, Body: io.NopCloser(bytes.NewReader(text)),
			Options: &openapi3filter.Options{IncludeResponseStatus: true},
		}))
	}
	return a
}

func (r replica) get(target string, headers ...string) answer {
	r.T.Helper()
	return r.call(http.MethodGet, target, "", headers...)
}

func (r replica) post(body string, headers ...string) answer {
	r.T.Helper()
	return r.call(http.MethodPost, "messages", body, headers...)
}

func (a answer) want(t *testing.T, status int, text string) {
	t.Helper()
	if a.Status != status || !strings.Contains(a.text, text) {
		t.Fatalf("got %d %s, want %d with %q", a.Status, a.text, status, text)
	}
}

// events is a client of server-sent events.
type events struct {
	t      testing.TB
	body   io.Closer
	lines  *bufio.Reader
	cursor string
}

type event struct {
	Name    string
	Seq     int64
	Reason  string
	Payload string
	Base64  []byte `json:"payload_base64"`
}

func (r replica) stream(query string, headers ...string) *events {
	r.T.Helper()
	req := r.request(http.MethodGet, "stream?"+query, "", headers...)
	response, err := r.server.Client().Do(req) //nolint:bodyclose // closed with the test
	Check(r.T, err)
	r.T.Cleanup(func() { _ = response.Body.Close() })
	Equal(r.T, "status and type", response.Status+response.Header.Get("Content-Type"), "200 OKtext/event-stream")
	return &events{t: r.T, body: response.Body, lines: bufio.NewReader(response.Body)}
}

// block reads the next event. Like Firefox, it ignores a block without data, and the id in it.
func (s *events) block() (event, error) {
	e := event{Name: "message"}
	var id, data string
	for {
		line, err := s.lines.ReadString('\n')
		if err != nil {
			return e, err
		}
		if line == "\n" && data != "" {
			s.cursor = id
			return e, json.Unmarshal([]byte(data), &e)
		}
		switch field, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), ": "); field {
		case "id":
			id = value
		case "event":
			e.Name = value
		case "data":
			data = value
		}
	}
}

func (s *events) next() event {
	s.t.Helper()
	for {
		e, err := s.block()
		Check(s.t, err)
		if e.Name != "heartbeat" {
			return e
		}
	}
}

func (s *events) wantSeqs(seqs ...int64) *events {
	s.t.Helper()
	for _, seq := range seqs {
		e := s.next()
		Equal(s.t, "event", e.Name, "message")
		Equal(s.t, "seq", e.Seq, seq)
	}
	return s
}

func (s *events) wantReset(reason string) *events {
	s.t.Helper()
	e := s.next()
	Equal(s.t, "event", e.Name+" "+e.Reason, "reset "+reason)
	return s
}

// untilEnd returns the number of messages before the stream ends, and how it did.
func (s *events) untilEnd() (n int, err error) {
	for {
		e, err := s.block()
		if err != nil {
			return n, err
		}
		if e.Name == "message" {
			n++
		}
	}
}
