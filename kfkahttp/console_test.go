package kfkahttp_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/kfka-go/eventlog/consumer"
	"github.com/kfka-go/eventlog/evict"
	"github.com/kfka-go/eventlog/internal/test/testdb"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/internal/test/testweb"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/kfkahttp"
	"github.com/kfka-go/eventlog/predicate"
	"github.com/kfka-go/eventlog/store/memory"
)

const shownSeqs = "#messages td:first-child"

// withConsole mounts the console and the API at /admin/.
func withConsole(api http.Handler) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/admin/", kfkahttp.Console())
	mux.Handle("/admin/v1/", api)
	return mux
}

func openConsole(t testing.TB, api http.Handler, screen string) testweb.Page {
	server := httptest.NewServer(withConsole(api))
	t.Cleanup(server.Close)
	return testweb.Open(t, server.URL+"/admin/#/"+screen)
}

func countDown(first, last int) string {
	var seqs []string
	for seq := first; seq >= last; seq-- {
		seqs = append(seqs, fmt.Sprint(seq))
	}
	return strings.Join(seqs, ",")
}

func jump(page testweb.Page, kind, place string) {
	page.Fill("#jump select", kind)
	page.Await(`jump.elements.place.ariaLabel.toLowerCase().includes('`+kind+`')`, "true")
	page.Fill("#jump input", place)
	page.Press("#jump button", "")
}

func TestConsolePagesAndFindsMessagesOnMySQL(t *testing.T) {
	r := serve(testdb.MySQL(t).Manager(t), byUser)
	r.Fill(119, kfka.Message{Topic: "t"})
	wanted := kfka.Message{ID: "wanted", Topic: "orders ", Key: "42", Payload: []byte(`{"n":12345678901234567890,"a":[]}`)}
	wanted.Properties = map[string]string{"url": "http://x/?a=1,b=2"}
	r.Put(wanted)
	page := openConsole(t, r.api, "messages")
	page.AwaitTexts(shownSeqs, countDown(120, 71))
	page.Press("#older", "")
	page.AwaitTexts(shownSeqs, countDown(70, 21))
	r.Fill(5, kfka.Message{Topic: "t"})
	page.Press("#older", "")
	page.AwaitTexts(shownSeqs, countDown(20, 1))
	page.Await(`older.ariaDisabled`, "true")
	page.Press("#newer", "")
	page.AwaitTexts(shownSeqs, countDown(70, 21))
	page.Eval(`history.back()`)
	page.AwaitTexts(shownSeqs, countDown(20, 1))

	jump(page, "id", "unknown")
	page.AwaitText("#jump", "no such message")
	jump(page, "id", "wanted")
	page.AwaitText("#payload", "{\n  \"n\": 12345678901234567890,\n  \"a\": []\n}")
	page.Press("#history", "")
	page.AwaitTexts(shownSeqs, "120")
	page.AwaitTexts(".tests strong", "orders␣,42")

	page.Press("nav a", "Messages")
	page.Fill("#filter select", "property.")
	page.Fill("#filter [name=property]", "url")
	page.Fill("#filter [name=value]", "http://x/?a=1,b=2")
	page.Press("#filter button", "")
	page.AwaitTexts(".tests strong", "http://x/?a=1,b=2")
	page.Do(chromedp.Reload())
	page.AwaitTexts(shownSeqs, "120")

	r.Retain(evict.Policy{MaxCount: 10})
	page.Eval(`location.hash = '#/messages?after=3'`)
	page.AwaitTexts(shownSeqs, countDown(125, 116))
	page.AwaitText(".note", "have expired")
	jump(page, "seq", "118")
	page.AwaitTexts(shownSeqs, countDown(118, 116))
	jump(page, "time", "2099-01-01T00:00")
	page.AwaitText("#jump", "no message from that time on")
	jump(page, "time", "2020-01-01T00:00")
	page.AwaitTexts("#detail h2", "Message 116")
}

func TestConsoleOpensTheRowThatWasAimedAt(t *testing.T) {
	r := newReplica(t)
	r.Fill(60, kfka.Message{Topic: "t"})
	page := openConsole(t, r.api, "messages")
	page.AwaitTexts(shownSeqs, countDown(60, 11))
	const x, y = 600, 400
	page.Do(chromedp.MouseEvent("mouseMoved", x, y))
	aimedAt := page.Eval(fmt.Sprintf(`document.elementFromPoint(%d, %d).closest('tr').cells[0].textContent`, x, y))
	r.Fill(2000, kfka.Message{Topic: "t"})
	page.AwaitText("#held", "2,000 new")
	page.Do(chromedp.MouseClickXY(x, y))
	page.AwaitTexts("#detail h2", "Message "+aimedAt)
	page.AwaitTexts("#state", "paused")
	page.AwaitTexts(shownSeqs, countDown(60, 11))
	page.Await(`document.activeElement.id`, "detail")
	page.Do(chromedp.KeyEvent(kb.Escape))
	page.AwaitTexts("#detail", "")
	page.Do(chromedp.MouseEvent("mouseMoved", 0, 0))
	page.Press("#pause", "Go live")
	page.AwaitTexts(shownSeqs, countDown(2060, 2011))
}

func TestConsoleShowsAwkwardMessagesAsTextOnAPhone(t *testing.T) {
	const markup = `<img src=x onerror=alert(1)>`
	r := newReplica(t)
	r.Put(
		kfka.Message{
			Topic: markup, Key: strings.Repeat("k", 255), Time: time.Date(2020, 5, 15, 12, 0, 0, 0, time.UTC),
			Properties: map[string]string{"id": markup, strings.Repeat("p", 49): "v"}, Payload: []byte("a\x00b\u202ec" + markup),
		},
		kfka.Message{Topic: "t", Payload: []byte{0xff, 'a', 0}},
		kfka.Message{Topic: "t", Payload: []byte(strings.Repeat("שלום😀", 80_000))},
	)
	page := openConsole(t, r.api, "messages?before=0&seq=1")
	page.Do(chromedp.EmulateViewport(390, 800))
	page.AwaitTexts("#payload", "aNULbU+202Ec"+markup)
	page.AwaitTexts("#properties dt", "id,"+strings.Repeat("p", 49))
	page.AwaitText("#fields time", "2020-05-1")
	page.AwaitTexts(shownSeqs, "3,2,1")
	Equal(t, "images, and the page's width", page.Eval(`[document.images.length, document.documentElement.scrollWidth <= 390]`), "0,true")
	Equal(t, "a payload has room", page.Eval(`document.querySelector('td.preview').clientWidth > 300`), "true")
	page.Press(shownSeqs+" a", "2")
	page.AwaitText("#payload", "000000  ff 61 00")
	page.Press(shownSeqs+" a", "3")
	page.AwaitText("#detail", "Part 1 of 59")
}

func TestConsoleSteersAFailingConsumer(t *testing.T) {
	r := newReplica(t)
	for _, key := range []string{"down", "down", "gone", "gone", "fine"} {
		r.Put(kfka.Message{Topic: "orders", Key: key})
	}
	c, err := consumer.Open(r.Ctx, r.Manager, "order-mailer", predicate.All(), consumer.WithPartitioner(consumer.ByMessageKey()))
	Check(t, err)
	ended := make(chan error)
	go func() {
		ended <- c.Run(t.Context(), consumer.Each(func(_ context.Context, msg kfka.Message) error {
			switch {
			case msg.Seq == 1:
				return consumer.RetryAfter(time.Hour, errors.New("connection refused"))
			case msg.Key == "gone":
				return consumer.Permanent(errors.New("no such mailbox"))
			}
			return nil
		}), consumer.Options{OnError: func(consumer.Failure) {}})
	}()
	t.Cleanup(func() { Check(t, <-ended) })
	page := openConsole(t, r.api, "")
	page.AwaitTexts("#attention .badge", "1 failing,2 dead letters")
	page.AwaitTexts(".figures div:first-child dd", "5")
	page.AwaitText("#rate figcaption", "peak 0.04")
	page.AwaitText("#retention", "Everything is kept")
	page.Press("nav a", "Consumers")
	page.Press("h1 + #consumers a", "order-mailer")
	page.AwaitText("#stuck", "connection refused")
	confirm := func(selector, verb, question, report string) {
		t.Helper()
		page.Press(selector, verb)
		page.AwaitText("dialog[open] #question", question)
		page.Press("#confirm", "")
		page.AwaitText(".toast", report)
	}
	page.Press("#stuck button", "Retry now")
	page.AwaitText(".toast", "Retrying 1 message")
	confirm("#stuck button", "Skip", "Skip 1 message, Seq 1", "Skipped")
	page.AwaitTexts(".figures div:first-child dd", "0")

	page.Press("button", "Pause")
	page.AwaitText(".badges", "paused")
	page.Press("button", "Discard all")
	page.AwaitText("dialog[open] #question", "all 2 dead letters")
	page.Press("dialog button", "Leave it")
	page.AwaitTexts("dialog", "")
	confirm("#letters button", "Discard", "1 dead letter, Seq 3", "Discarded 1")
	page.AwaitTexts("#letters td:first-child", "4")
	confirm("#letters button", "Redrive", "1 dead letter, Seq 4", "Redrove 1")
	page.Fill("#seek select", "end")
	page.AwaitTexts("#seek input", "")
	confirm("#seek button", "Preview", "repeats 0 finished messages and skips 1 unfinished message", "moved")
}

// reject makes the log refuse the message, by taking its ID while its transaction is open.
func reject(m Log, store *memory.Store, msg kfka.Message) {
	tx := store.Begin()
	Check(m.T, m.PublishTx(m.Ctx, tx, msg))
	m.Put(kfka.Message{ID: msg.ID, Topic: "other"})
	Check(m.T, tx.Commit())
	m.Figures() // which waits for what is staged
}

func TestConsoleListsTopicsAndWhatIsNotInTheLog(t *testing.T) {
	store := memory.New()
	r := serve(New(t, store), byUser)
	for i := range 60 {
		r.PutOn(fmt.Sprintf("tenant.%02d", i))
	}
	reject(r.Log, store, kfka.Message{ID: "taken", Topic: "t", Payload: []byte("refused")})
	_, err := r.Schedule(r.Ctx, time.Now().Add(time.Hour), kfka.Message{ID: "later", Topic: "t", Payload: []byte("reminder")})
	Check(t, err)
	page := openConsole(t, r.api, "topics")
	page.Press("#next", "")
	page.AwaitText("#topics td", "tenant.49")
	page.Fill("#search input", "NT.07")
	page.Press("#search button", "")
	page.AwaitTexts("#topics td:first-child", "tenant.07")
	page.Press("#topics a", "tenant.07")
	page.AwaitTexts(shownSeqs, "8")

	page.Press("nav a", "Overview")
	page.AwaitText("#faults", "rejected messages")
	for screen, payload := range map[string]string{"Scheduled": "reminder", "Rejected": "refused"} {
		page.Press("nav a", screen)
		page.AwaitText("h1", screen)
		page.Press("td a", "")
		page.AwaitTexts("#payload", payload)
		page.Press("td button", "")
		page.Press("#confirm", "")
		page.AwaitText(".empty", " here.")
	}
	r.get("scheduled").want(t, 200, `[]`)
	r.get("rejected").want(t, 200, `[]`)
}
