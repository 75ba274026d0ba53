package kfkahttp_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"uuid"

	"github.com/kfka-go/eventlog/consumer"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/kfkahttp"
	"github.com/kfka-go/eventlog/predicate"
	"github.com/kfka-go/eventlog/store/memory"
)

func TestPublishIsAllOrNothingAndSafeToRetry(t *testing.T) {
	r := newReplica(t, kfkahttp.WithMaxBody(200))
	const one = `{"id":"x","topic":"t","payload":{"a": 1},"properties":{"n":5}}`
	WantSeqs(t, r.post(one).Messages, 1)
	WantSeqs(t, r.post("["+one+`,{"topic":"t"}]`).Messages, 1, 2)
	WantSeqs(t, r.post("{\"topic\":\"t\"}\r\n\r\n{\"topic\":\"t\",\"payload_base64\":\"/w==\"}").Messages, 3, 4)

	const fine = `{"topic":"t"}` + "\n"
	r.post(fine+`{"id":"x","topic":"other"}`).want(t, 409, "taken")
	r.post(fine+`{"topic":""}`).want(t, 400, "topic is empty")
	r.post(fine+`{"topik":"t"}`).want(t, 400, "line 2")
	r.post(strings.Repeat(fine, 20)).want(t, 413, "200 bytes")
	r.post("").want(t, 400, "no message")
	r.get("stats").want(t, 200, `"count":4`)
	r.get("messages").want(t, 200, `"properties":{"n":"5"},"payload":"{\"a\": 1}"`)
}

func TestPagesGoBothWays(t *testing.T) {
	r := newReplica(t)
	r.PutOn("a", "b", "a", "news.x", "a")
	page := r.get("messages?topic=a&limit=2")
	WantSeqs(t, page.Messages, 1, 3)
	last := r.get("messages?topic=a&limit=2&after=" + page.Cursor)
	WantSeqs(t, last.Messages, 5)
	Equal(t, "more", [2]bool{page.More, last.More}, [2]bool{true, false})
	r.PutOn("a")
	r.stream("topic=a&after=" + last.Cursor).wantSeqs(6)

	back := r.get("messages?topic=b&topic_prefix=news.&before=0&limit=1")
	WantSeqs(t, back.Messages, 4)
	WantSeqs(t, r.get(fmt.Sprint("messages?topic=b&topic_prefix=news.&before=", back.Before)).Messages, 2)
	WantSeqs(t, r.get("messages?rewind=2").Messages, 5, 6)
	WantSeqs(t, r.get("messages?since=1h&topic=b").Messages, 2)

	Check(t, r.Clear(r.Ctx))
	r.PutOn("a")
	gone := r.get("messages?after=" + page.Cursor)
	gone.want(t, 410, "expired")
	WantSeqs(t, r.get("messages?after="+gone.Resume).Messages, 7)
	r.PutOn("a")
	Check(t, r.Clear(r.Ctx))
	r.get("messages?after="+gone.Resume).want(t, 410, "expired")
	r.get("messages?after=99").want(t, 404, "not in this log")
}

func TestMistakenQueriesAreRefused(t *testing.T) {
	r := newReplica(t)
	for target, cause := range map[string]string{
		"messages?topik=a":                           "unknown parameter",
		"messages?topic=":                            "topic is empty",
		"messages?topic_prefix=":                     "topic prefix needs",
		"stream?topic=a&topic_prefix":                "topic prefix needs",
		"messages?Topic=a":                           "unknown parameter",
		"messages?topic=a;type=b":                    "malformed",
		"messages?property.=1":                       "property name is empty",
		"messages?limit=1001":                        "from 1 to 1000",
		"messages?rewind=1&after=1":                  "only one of",
		"messages?after=1&after=2":                   "more than once",
		"stream?rewind=10001":                        "from 0 to 10000",
		"stream?limit=1":                             "unknown parameter",
		"ws?since=soon":                              "not of the form",
		"stats?topic=a":                              "unknown parameter",
		"messages?" + strings.Repeat("type=a&", 201): "over the limit of 200",
	} {
		r.get(target).want(t, 400, cause)
	}
	r.get("messages?topic="+strings.Repeat("x", 16<<10)).want(t, 414, "over the limit")
	r.get("nothing").want(t, 404, "no such route")
	r.call(http.MethodDelete, "messages", "").want(t, 405, "GET, HEAD, POST")
}

func TestHeadIsGetWithoutABody(t *testing.T) {
	r := newReplica(t, kfkahttp.WithMaxStreams(1))
	r.PutOn("t")
	for route, want := range map[string]string{
		"messages": "200 application/json", "stats": "200 application/json", "openapi.yaml": "200 application/yaml",
		"stream": "200 text/event-stream", "stream?topik=a": "400 application/problem+json",
	} {
		head := r.call(http.MethodHead, route, "", "Sec-Fetch-Site", "none")
		Equal(t, "HEAD "+route, fmt.Sprint(head.Status, " ", head.header.Get("Content-Type"), head.text), want)
	}
	r.stream("after=0").wantSeqs(1) // no HEAD has kept the only place
}

func TestAPlainRequestForTheWebSocketIsToldHowToUpgrade(t *testing.T) {
	refusal := newReplica(t).get("ws")
	refusal.want(t, http.StatusUpgradeRequired, "WebSocket")
	Equal(t, "Upgrade and Connection", refusal.header.Get("Upgrade")+" "+refusal.header.Get("Connection"), "websocket Upgrade")
}

func TestNothingShowsAMessageOutsideTheGrant(t *testing.T) {
	r := newReplica(t)
	r.Put(of("bob", "bob1"), of("ada", "ada1"), of("bob", "bob2"))
	ada := []string{"User", "ada"}
	WantSeqs(t, r.get("messages", ada...).Messages, 2)
	WantSeqs(t, r.get("messages?before=0", ada...).Messages, 2)
	WantSeqs(t, r.get("messages?property.user=bob", ada...).Messages)
	forUnknownID := r.get("messages?last_seen_id=none", ada...).text
	Equal(t, "the answer for another's ID", r.get("messages?last_seen_id=bob1", ada...).text, forUnknownID)
	stream := r.stream("", "User", "ada", "Last-Event-ID", "bob1").wantReset("unknown_position")
	r.Put(of("bob", "bob3"), of("ada", "ada2"))
	stream.wantSeqs(5)

	r.post(`{"topic":"t","properties":{"user":"bob"}}`, ada...).want(t, 403, "may not publish")
	for _, route := range []string{"messages", "stream", "ws", "stats", "consumers"} {
		r.get(route, "User", "nobody").want(t, 403, "may not")
		stranger := r.get(route, "User", "stranger")
		stranger.want(t, 401, "credentials")
		if strings.Contains(stranger.text, "secret") {
			t.Fatalf("%s gives the Authorizer's reason away: %s", route, stranger.text)
		}
	}
	r.get("stats", ada...).want(t, 403, "may not")
}

func TestAPublisherCanNeitherFindNorTakeTheIDsOfOthers(t *testing.T) {
	r := newReplica(t)
	r.Put(of("bob", "taken"))
	as := func(user, id string) []kfka.Message {
		return r.post(fmt.Sprintf(`{"id":%q,"topic":"t","properties":{"user":%q}}`, id, user), "User", user).Messages
	}
	WantSeqs(t, as("ada", "taken"), 2)
	WantSeqs(t, as("ada", "taken"), 2)
	stored := r.History(predicate.All().After(1))[0].ID
	WantSeqs(t, as("ada", stored), 2)
	WantSeqs(t, as("eve", stored), 3)
	WantSeqs(t, as("ada", "order-1"), 4)
	WantSeqs(t, r.Put(of("bob", "order-1")), 5)

	random := uuid.New().String()
	WantSeqs(t, as("ada", random), 6)
	Equal(t, "a UUID", r.History(predicate.All().After(5))[0].ID, random)

	WantSeqs(t, as("eve", strings.ReplaceAll(random, "-", "")), 7)
	WantSeqs(t, as("ada", strings.ReplaceAll(random, "-", "")), 8)

	// With a subject, neither a shared filter nor a filter that changes matters.
	named := serve(r.Log, func(req *http.Request) (kfkahttp.Grant, error) {
		return kfkahttp.Grant{Publish: new(predicate.Topic("t", req.Header.Get("Room"))), Subject: req.Header.Get("User")}, nil
	})
	WantSeqs(t, named.post(`{"id":"23","topic":"t"}`, "User", "1", "Room", "a").Messages, 9)
	WantSeqs(t, named.post(`{"id":"23","topic":"t"}`, "User", "1", "Room", "b").Messages, 9)
	WantSeqs(t, named.post(`{"id":"23","topic":"t"}`, "User", "12", "Room", "a").Messages, 10)
	WantSeqs(t, named.post(`{"id":"3","topic":"t"}`, "User", "12", "Room", "a").Messages, 11)
}

func TestOtherOriginsMustBeListed(t *testing.T) {
	r := newReplica(t, kfkahttp.WithOrigins("https://app.example.com"))
	const body = `{"topic":"t"}`
	r.post(body, "Origin", "https://other.example.com").want(t, 403, "origin")
	r.post(body, "Origin", "null").want(t, 403, "origin")
	r.post(body, "Sec-Fetch-Site", "cross-site").want(t, 403, "origin")
	r.get("ws", "Origin", "https://other.example.com").want(t, 403, "origin")
	r.post(body, "Origin", r.server.URL).want(t, 200, `"seq":1`)
	listed := r.call(http.MethodOptions, "messages", "", "Origin", "https://app.example.com")
	Equal(t, "preflight", fmt.Sprint(listed.Status, listed.header["Access-Control-Allow-Origin"]), "204 [https://app.example.com]")

	_, err := kfkahttp.NewHandler(r.Manager, kfkahttp.AllowAll, kfkahttp.WithOrigins("*"))
	if err == nil {
		t.Fatal("NewHandler accepted a wildcard origin")
	}
	_, err = kfkahttp.NewHandler(r.Manager, nil)
	if err == nil {
		t.Fatal("NewHandler accepted a nil Authorizer")
	}
}

// Every answer in these tests is checked against the description; this checks the routes and parameters.
func TestDescriptionMatchesTheHandler(t *testing.T) {
	r := newReplica(t)
	_, err := consumer.Open(r.Ctx, r.Manager, "c", predicate.All())
	Check(t, err)
	r.get("consumers").want(t, 200, `"name":"c"`)
	spec, err := description()
	Check(t, err)
	Check(t, spec.Validate(r.Ctx))
	for path, item := range spec.Paths.Map() {
		route := strings.TrimPrefix(path, "/v1/")
		described := slices.Collect(maps.Keys(item.Operations()))
		if item.Get != nil {
			described = append(described, http.MethodHead)
		}
		slices.Sort(described)
		Equal(t, path+" methods", r.call(http.MethodOptions, route, "").header.Get("Allow"), strings.Join(described, ", "))
		for method, operation := range item.Operations() {
			var names []string
			for _, p := range operation.Parameters {
				if p.Value.In == "query" {
					names = append(names, p.Value.Name)
				}
			}
			_, taken, _ := strings.Cut(r.call(method, route+"?unknown=1", "").Detail, "takes: ")
			Equal(t, method+" "+path+" parameters", taken, strings.Join(names, ", "))
		}
	}
}

func Example() {
	ctx := context.Background()
	m, err := kfka.New(ctx, memory.New())
	if err != nil {
		log.Fatal(err)
	}
	defer m.Close(ctx)

	news := predicate.Topic("news")
	api, err := kfkahttp.NewHandler(m, func(*http.Request) (kfkahttp.Grant, error) { return kfkahttp.Grant{Read: &news}, nil })
	if err != nil {
		log.Fatal(err)
	}
	w := httptest.NewRecorder()
	api.ServeHTTP(w, httptest.NewRequestWithContext(ctx, http.MethodPost, "/events/v1/messages", strings.NewReader(`{"topic":"news"}`)))
	body, _ := io.ReadAll(w.Body)
	fmt.Print(string(body))
	// Output: {"title":"Forbidden","status":403,"detail":"you may not publish"}
}
