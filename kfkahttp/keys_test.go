package kfkahttp_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/kfka-go/eventlog/evict"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/predicate"
)

func TestVersionConflictRevealsNothingOutsideTheGrant(t *testing.T) {
	r := newReplica(t)
	r.post(`[{"topic":"t","key":"k","version":1,"id":"x"},{"topic":"t","key":"k","version":2}]`).want(t, 200, `"seq":2`)
	r.post(`{"topic":"t","key":"k","version":1,"id":"x"}`).want(t, 200, `"duplicate":true`)
	r.post(`{"topic":"t","key":"k","version":1}`).want(t, 409, `"conflict":{"topic":"t","key":"k","version":1,"current":2}`)
	r.post(`{"topic":"t","key":"k","version":1,"properties":{"user":"ada"}}`, "User", "ada").want(t, 409, `"key":"k","version":1}`)
	r.get("version?topic=t&key=k").want(t, 200, `{"version":2}`)
	r.get("version?topic=t&key=k", "User", "ada").want(t, 403, "every message")
	r.get("version?topic=t").want(t, 400, "one key")
	r.get("messages?key=k&rewind=1").want(t, 200, `"key":"k","version":2`)
	for body, field := range map[string]string{
		`{"topic":"t","version":1}`:               "a version needs a key",
		`{"topic":"t","key":"k","version":2.5}`:   "version",
		`{"topic":"t","key":"k","tombstone":"?"}`: "tombstone",
		`{"topic":"t","key":["k"]}`:               "key",
	} {
		r.post(body).want(t, 400, field)
	}
	Equal(t, "count", r.Figures().Count, 2)
}

func TestLatestIsPagedAndStreamed(t *testing.T) {
	r := newReplica(t)
	for key := range strings.FieldsSeq("a b c a d b c") {
		r.Put(kfka.Message{Topic: "t", Key: key})
	}
	r.Put(kfka.Message{Topic: "t", Key: "d", Tombstone: true})
	first := r.get("messages?latest=true&limit=1")
	WantSeqs(t, first.Messages, 4)
	r.Put(kfka.Message{Topic: "t", Key: "a", Tombstone: true})
	WantSeqs(t, r.get("messages?latest=true&after="+first.Cursor).Messages, 6, 7, 9)
	r.stream("latest=true", "Last-Event-ID", first.Cursor).wantSeqs(6, 7, 9)
	live := r.stream("latest=true").wantSeqs(6, 7)
	r.PutOn("t")
	live.wantSeqs(10)
	r.get("messages?latest=true&rewind=1").want(t, 400, "latest")
}

func TestErasureStaysWithinTheGrantAndFailsNoCursor(t *testing.T) {
	r := newReplica(t)
	r.Put(of("ada", "a"), of("bob", "b"), of("ada", "c"))
	page := r.get("messages?limit=1")
	stream := r.stream("after=0").wantSeqs(1)
	erase := func(query, user string) answer { return r.call(http.MethodPost, "erase?"+query, "", "User", user) }
	erase("", "").want(t, 400, "say what to erase")
	erase("topic_prefix=", "").want(t, 400, "")
	r.call(http.MethodPost, "erase?topic=t", `{"dry_run":true}`).want(t, 400, "no body")
	erase("topic=t", "nobody").want(t, 403, "may not erase")
	erase("topic=t&dry_run=true", "ada").want(t, 200, `{"matches":2}`)
	erase("topic=t", "ada").want(t, 200, `{"erased":2}`)

	WantSeqs(t, r.get("messages?after="+page.Cursor).Messages, 2)
	WantSeqs(t, r.get("messages?last_seen_id=a").Messages, 2)
	r.stream("", "Last-Event-ID", stream.cursor).wantSeqs(2)
	r.post(`{"topic":"t","id":"a"}`).want(t, 200, `"duplicate":true`)
	Equal(t, "count", r.Figures().Count, 1)
}

func TestScheduleIsListedAndCancelledWithinTheGrant(t *testing.T) {
	r := newReplica(t)
	schedule := func(due, user string) answer {
		return r.call(http.MethodPost, "scheduled?due="+due, `{"topic":"t","id":"mine","properties":{"user":"`+user+`"}}`, "User", user)
	}
	schedule("soon", "ada").want(t, 400, "due")
	schedule("2h", "ada").want(t, 200, `:mine"`)
	schedule("2h", "ada").want(t, 200, `"duplicate":true`)
	schedule(time.Now().Add(time.Hour).UTC().Format(time.RFC3339), "bob").want(t, 200, `:mine"`)

	first := r.get("scheduled?limit=1")
	first.want(t, 200, `"bob"`)
	r.get("scheduled?limit=1&cursor="+first.Cursor).want(t, 200, `"ada"},"payload":""}]}`)
	Equal(t, "those that ada sees", len(r.get("scheduled", "User", "ada").Messages), 1)
	r.get("scheduled?cursor=7").want(t, 400, "cursor")

	bobs, err := Collect(r.Scheduled(r.Ctx, predicate.All().Property("user", "bob")))
	Check(t, err)
	r.call(http.MethodDelete, "scheduled?id="+bobs[0].ID, "", "User", "ada").want(t, 404, "no message")
	r.call(http.MethodDelete, "scheduled?id=mine", "", "User", "ada").want(t, 204, "")
	r.call(http.MethodDelete, "scheduled?id=mine", "", "User", "ada").want(t, 404, "no message")
	Equal(t, "those that are left", len(r.get("scheduled").Messages), 1)

	servers, err := r.Schedule(r.Ctx, time.Now().Add(time.Hour), of("ada", "reminder"), of("bob", ""))
	Check(t, err)
	r.call(http.MethodDelete, "scheduled?id=reminder", "", "User", "ada").want(t, 204, "")
	r.post(`{"topic":"t","id":"`+servers[1].ID+`","properties":{"user":"ada"}}`, "User", "ada").want(t, 409, "an id is taken")

	stream := r.stream("")
	schedule("0s", "eve").want(t, 200, "")
	stream.wantSeqs(1)
}

func TestRetentionIsShownTriedAndSet(t *testing.T) {
	r := newReplica(t)
	r.Retain(evict.Policy{MaxAge: time.Hour})
	r.Put(kfka.Message{Topic: "old"}, kfka.Message{Topic: "t", Key: "k"}, kfka.Message{Topic: "t", Key: "k"})
	const policy = `{"max_count":2,"compact":["t"]}`
	r.call(http.MethodPut, "retention?dry_run=true", policy).want(t, 200, `{"count":3,"expired":1,"superseded":1,"tombstones":0}`)
	r.call(http.MethodPut, "retention", policy, "User", "ada").want(t, 403, "retention")
	for _, bad := range []string{"", "null", `{"maxAge":"1h"}`, `{"max_age":3}`, `{"max_count":-1}`} {
		r.call(http.MethodPut, "retention", bad).want(t, 400, "")
	}
	r.get("retention", "User", "ada").want(t, 403, "")
	r.get("retention").want(t, 200, `"max_age":"1h0m0s"`)
	r.call(http.MethodPut, "retention", policy).want(t, 200, policy)
	Equal(t, "rows deleted", r.Sweep(), 2)
}
