package kfkahttp_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kfka-go/eventlog/evict"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/kfkahttp"
	"github.com/kfka-go/eventlog/store/memory"
)

func TestNarrowGrantSeesOnlyItsOwnTopicsAndCounts(t *testing.T) {
	r := newReplica(t)
	r.Put(of("ada", "a"), of("bob", "b"), kfka.Message{Topic: "secret"})
	r.get("topics?limit=1").want(t, 200, `"name":"secret"`)
	r.get("topics?after_topic=secret").want(t, 200, `"name":"t","count":2`)
	r.get("topics?limit=1", "User", "ada").want(t, 200, `{"topics":[{"name":"t","count":1,"bytes":16,"estimated":false,"last_seq":1,`)
	r.get("topics?limit=1", "User", "ada").want(t, 200, `"more":false`)
	r.get("topics?search=secret", "User", "ada").want(t, 200, `{"topics":[],`)
	r.get("topics?after_topic=%00").want(t, 400, "topic to go on after")
	for _, route := range []string{"topics", "message?id=a", "rejected", "rate", "doctor"} {
		r.get(route, "User", "nobody").want(t, 403, "may not")
	}
	const adasGrant = `{"read":true,"read_all":false,"publish":true,"erase":true,"admin":false,"operate":false,"consumers":[]}`
	r.get("grant", "User", "ada").want(t, 200, adasGrant)
	r.get("grant", "User", "stranger").want(t, 401, "credentials")
}

func TestMessageOutsideTheGrantLooksLikeNone(t *testing.T) {
	r := newReplica(t)
	r.Put(of("ada", "a"), of("bob", "b"))
	r.get("message?id=a", "User", "ada").want(t, 200, `"seq":1`)
	r.get("message?seq=1", "User", "ada").want(t, 200, `"id":"a"`)
	for _, which := range []string{"id=b", "seq=2", "id=c", "seq=3", "seq=9223372036854775807", "id="} {
		r.get("message?"+which, "User", "ada").want(t, 404, "no such message")
	}
	r.get("message?id=a&seq=1").want(t, 400, "one id or one seq")
}

func TestRejectedMessagesStayWithinTheGrant(t *testing.T) {
	store := memory.New()
	r := serve(New(t, store), byUser)
	reject(r.Log, store, of("bob", "b"))
	reject(r.Log, store, of("ada", "a"))
	r.get("rejected?limit=1").want(t, 200, `"more":true`)
	r.get("rejected?limit=1", "User", "ada").want(t, 200, `{"messages":[{"number":2,"reason":"the log refused it;`)
	r.get("doctor").want(t, 200, `"check":"rejected messages","value":"2 or more","ok":false`)
	r.call(http.MethodDelete, "rejected?number=1", "", "User", "ada").want(t, 404, "no rejected message")
	r.call(http.MethodDelete, "rejected?number=2", "", "User", "ada").want(t, 204, "")
	r.get("rejected?after=1").want(t, 200, `{"messages":[],"more":false}`)
}

func TestRateEndsWhereEvictionHasBeen(t *testing.T) {
	newReplica(t).get("rate?period=1s").want(t, 400, "at least 1m")
	newReplica(t).get("rate").want(t, 200, `"per_second":0}`)
	synctest.Test(t, func(t *testing.T) {
		m := New(t, memory.New())
		api, err := kfkahttp.NewHandler(m.Manager, kfkahttp.AllowAll)
		Check(t, err)
		for range 5 {
			time.Sleep(time.Second)
			m.Fill(6, kfka.Message{Topic: "t"})
			time.Sleep(time.Second)
		}
		intervals := func() (busy, quiet int) {
			w := httptest.NewRecorder()
			api.ServeHTTP(w, httptest.NewRequestWithContext(m.Ctx, http.MethodGet, "/v1/rate?period=1m", nil))
			return strings.Count(w.Body.String(), `"per_second":3}`), strings.Count(w.Body.String(), `"per_second":0}`)
		}
		busy, quiet := intervals()
		Equal(t, "busy and quiet intervals", [2]int{busy, quiet}, [2]int{5, 25})
		m.Retain(evict.Policy{MaxCount: 15})
		m.Sweep()
		busy, quiet = intervals()
		Equal(t, "after eviction", [2]int{busy, quiet}, [2]int{2, 0})

		m.Retain(evict.Policy{TopicMaxAge: map[string]time.Duration{"brief": time.Second}})
		m.Fill(100, kfka.Message{Topic: "brief"})
		time.Sleep(10 * time.Second)
		m.Sweep()
		w := httptest.NewRecorder()
		api.ServeHTTP(w, httptest.NewRequestWithContext(m.Ctx, http.MethodGet, "/v1/rate?period=1m", nil))
		Equal(t, "with messages of unknown times", w.Body.String(), `{"intervals":[]}`+"\n")
	})
}
