package kfkahttp_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/kfka-go/eventlog/consumer"
	"github.com/kfka-go/eventlog/internal/test/testdb"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/kfkahttp"
	"github.com/kfka-go/eventlog/predicate"
	"github.com/kfka-go/eventlog/store/memory"
)

type leased struct {
	Seq          int64
	Key, Receipt string
	Try          int
}

// act posts to a route of the consumer "mailer".
func (r replica) act(route, parameters, body string) answer {
	r.T.Helper()
	return r.call(http.MethodPost, "consumer/"+route+"?name=mailer&"+parameters, body)
}

func (r replica) fetch(parameters string) []leased {
	r.T.Helper()
	a := r.act("fetch", parameters, "")
	Equal(r.T, "the status of "+a.text, a.Status, http.StatusOK)
	var page struct{ Messages []leased }
	Check(r.T, json.Unmarshal([]byte(a.text), &page))
	return page.Messages
}

func serveMailer(t *testing.T, store kfka.MessageStore) replica {
	r := serve(New(t, store), byUser)
	t.Cleanup(func() { Check(t, r.api.Shutdown(context.WithoutCancel(r.Ctx))) })
	r.call(http.MethodPut, "consumer?name=mailer&topic=t&partition_by=key", "").want(t, 204, "")
	return r
}

func TestWorkersOnTwoReplicasKeepEachKeyInOrder(t *testing.T) {
	testdb.EachStore(t, func(t *testing.T, s testdb.Stores) {
		const count = 300
		replicas := []replica{serveMailer(t, s.Open()), serveMailer(t, s.Open())}
		msgs := make([]kfka.Message, count)
		for i := range msgs {
			msgs[i] = kfka.Message{Topic: "t", Key: fmt.Sprint(i % 30)}
		}
		replicas[0].Put(msgs...)
		var mu sync.Mutex
		latest, handled := map[string]int64{}, 0
		handle := func(batch []leased) (receipts []string, isDone bool) {
			mu.Lock()
			defer mu.Unlock()
			for _, msg := range batch {
				if msg.Seq <= latest[msg.Key] {
					t.Errorf("key %s: %d came after %d", msg.Key, msg.Seq, latest[msg.Key])
				}
				latest[msg.Key] = msg.Seq
				receipts = append(receipts, msg.Receipt)
			}
			handled += len(batch)
			return receipts, handled >= count
		}
		var workers sync.WaitGroup
		for i := range 4 {
			workers.Go(func() {
				for isDone := false; !isDone; {
					var receipts []string
					receipts, isDone = handle(replicas[i%2].fetch("limit=7&wait=100ms&lease=10m"))
					body, err := json.Marshal(map[string][]string{"ack": receipts})
					Check(t, err)
					replicas[i/2].act("settle", "", string(body)).want(t, 200, `{"stale":[]}`)
				}
			})
		}
		workers.Wait()
		Equal(t, "handled", handled, count)
		Check(t, consumer.WaitFor(replicas[0].Ctx, replicas[0].Manager, "mailer", count))
	})
}

func TestWorkerAbandonsFailsAndExtends(t *testing.T) {
	testdb.EachStore(t, func(t *testing.T, s testdb.Stores) {
		r := serveMailer(t, s.Open())
		r.Put(kfka.Message{Topic: "t", Key: "a"}, kfka.Message{Topic: "t", Key: "a"}, kfka.Message{Topic: "t", Key: "a"})
		settle := func(format string, msg leased) answer { return r.act("settle", "", fmt.Sprintf(format, msg.Receipt)) }
		abandoned := r.fetch("wait=1m&lease=1ms")[0]
		again := r.fetch("wait=1m")[0]
		Equal(t, "seq and try", fmt.Sprint(again.Seq, again.Try), "1 2")
		settle(`{"ack":[%q]}`, abandoned).want(t, 200, abandoned.Receipt)
		settle(`{"extend":[{"receipt":%q,"lease":"1h"}]}`, again).want(t, 200, `"stale":[]`)
		Equal(t, "messages behind a leased one", len(r.fetch("")), 0)

		settle(`{"fail":[{"receipt":%q,"error":"busy","retry_after":"1h"}]}`, again).want(t, 200, `"stale":[]`)
		r.get("consumer?name=mailer").want(t, 200, `"key":"a","tries":1,"last_error":"busy","next_try"`)
		r.get("consumers").want(t, 200, `"lag":3`)
		r.act("retry", "all=true", "").want(t, 200, `"count":1`)
		settle(`{"fail":[{"receipt":%q,"error":"no such address","permanent":true}]}`, r.fetch("wait=1m")[0]).want(t, 200, `"stale":[]`)
		r.get("consumer/dead?name=mailer").want(t, 200, `"seq":1,"tries":2,"error":"no such address"`)
		r.get("consumer/dead?name=mailer&after=1").want(t, 200, `{"messages":[],"more":false}`)

		r.act("skip", "seq=2", "").want(t, 204, "")
		r.act("pause", "", "").want(t, 204, "")
		Equal(t, "messages in a pause", len(r.fetch("")), 0)
		r.act("resume", "", "").want(t, 204, "")
		third := r.fetch("wait=1m")[0]
		settle(`{"ack":[%q]}`, third).want(t, 200, `"stale":[]`)
		r.act("redrive", "seq=1", "").want(t, 200, `"count":1`)
		Equal(t, "what came after the skip and the redrive", fmt.Sprint(third.Seq, r.fetch("wait=1m")[0].Seq), "3 1")
		r.act("seek", "from_start=true&dry_run=true", "").want(t, 200, `{"repeated":2,"skipped":0}`)
		r.act("seek", "end=true", "").want(t, 204, "")
		r.get("consumer?name=mailer").want(t, 200, `"lag":0`)
		r.call(http.MethodDelete, "consumer?name=mailer", "").want(t, 204, "")
		r.act("fetch", "", "").want(t, 404, "no such consumer")
	})
}

func TestMistakesAboutConsumersAreNamed(t *testing.T) {
	r := serveMailer(t, memory.New())
	r.call(http.MethodPut, "consumer?name=mailer&topic=other", "").want(t, 409, "defined differently")
	r.call(http.MethodPut, "consumer?name=new&partition_by=colour", "").want(t, 400, "cannot partition by")
	r.get("consumer").want(t, 400, "name is empty")
	r.act("discard", "", "").want(t, 400, "seq or all=true")
	r.act("discard", "all=true", `{"seq":1}`).want(t, 400, "no body")
	r.act("redrive", "seq=x,1", "").want(t, 400, "whole number")
	r.act("redrive", "seq=7", "").want(t, 404, "7 is not a dead letter")
	r.act("seek", "", "").want(t, 400, "say where to")
	r.act("fetch", "wait=2m", "").want(t, 400, "up to 1m")
	r.act("settle", "", `{"acks":["1.x"]}`).want(t, 400, "unknown field")
	r.act("settle", "", `{"extend":[{"receipt":"1.x"}]}`).want(t, 400, "above 0")
}

func TestGrantForAConsumerReachesNoOther(t *testing.T) {
	owner := serveMailer(t, memory.New())
	owner.call(http.MethodPut, "consumer?name=other", "").want(t, 204, "")
	as := func(g kfkahttp.Grant) replica {
		r := serve(owner.Log, func(*http.Request) (kfkahttp.Grant, error) { return g, nil })
		t.Cleanup(func() { Check(t, r.api.Shutdown(context.WithoutCancel(r.Ctx))) })
		return r
	}
	worker := as(kfkahttp.Grant{Consumers: []string{"mailer"}})
	worker.act("fetch", "", "").want(t, 200, "")
	worker.get("consumer/dead?name=mailer").want(t, 200, "")
	worker.act("pause", "", "").want(t, 403, "")
	as(kfkahttp.Grant{Operate: true}).act("seek", "from_start=true&dry_run=true", "").want(t, 403, "")
	operatingWorker := as(kfkahttp.Grant{Operate: true, Consumers: []string{"mailer"}})
	operatingWorker.call(http.MethodPut, "consumer?name=mailer&redefine=true", "").want(t, 403, "")
	for _, r := range []replica{worker, as(kfkahttp.Grant{Admin: true, Operate: true, Read: new(predicate.Topic("t"))})} {
		r.call(http.MethodPost, "consumer/fetch?name=other", "").want(t, 403, "")
		r.call(http.MethodPost, "consumer/settle?name=other", "{}").want(t, 403, "")
		r.get("consumer?name=other").want(t, 403, "")
		r.get("consumer/dead?name=other").want(t, 403, "")
	}
}

func TestNodeWorkerOfTheExamples(t *testing.T) {
	if _, err := exec.LookPath("node"); err != nil {
		testdb.Missing(t, "node is not installed")
	}
	r := serveMailer(t, memory.New())
	for _, payload := range []string{`{"to":"ada"}`, "no JSON", `{"to":"bob"}`} {
		r.Put(kfka.Message{Topic: "t", Key: payload, Payload: []byte(payload)})
	}
	var out strings.Builder
	node := exec.CommandContext(r.Ctx, "node", "../examples/worker/worker.mjs")
	node.Env, node.Stdout = append(os.Environ(), "KFKA_URL="+r.server.URL), &out
	Check(t, node.Start())
	Eventually(t, "only the bad message is left", func() bool {
		status := r.get("consumer?name=mailer").text
		return strings.Contains(status, `"lag":1,`) && strings.Contains(status, "SyntaxError")
	})
	Check(t, node.Process.Kill())
	_ = node.Wait() // it reports the kill
	Equal(t, "output", out.String(), "mailed ada\nmailed bob\n")
}
