package main

import (
	"bufio"
	"io"
	"net/http"
	"regexp"
	"testing"

	"github.com/chromedp/chromedp"

	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/internal/test/testweb"
)

// startDemo returns the URL of its page.
func startDemo(t *testing.T, f flags) (url string) {
	out, printed := io.Pipe()
	done := make(chan error, 1)
	go func() {
		defer printed.Close()
		done <- run(t.Context(), f, printed)
	}()
	t.Cleanup(func() { Check(t, <-done) })
	for lines := bufio.NewScanner(out); url == "" && lines.Scan(); {
		url = regexp.MustCompile(`http://\S+`).FindString(lines.Text())
	}

	return url
}

func TestChatSurvivesAReload(t *testing.T) {
	url := startDemo(t, flags{Web: true})
	proxied, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	Check(t, err)
	proxied.Header.Set("Via", "1.1 proxy")
	response, err := http.DefaultClient.Do(proxied)
	Check(t, err)
	Check(t, response.Body.Close())
	Equal(t, "the status behind a proxy", response.StatusCode, http.StatusForbidden)

	page := testweb.Open(t, url)
	const said = "#lines bdi:last-child"
	page.AwaitTexts("#status", "live")
	page.Do(chromedp.SendKeys("#text", "<i>hello</i>"), chromedp.DoubleClick("button"))
	page.AwaitTexts(said, "<i>hello</i>")

	page.Eval(`(send => window.fetch = (...args) => send(...args).then(() => { throw new Error('the answer was lost'); }))(fetch)`)
	page.Do(chromedp.SendKeys("#text", "again"), chromedp.Click("button"), chromedp.SendKeys("#text", "typed meanwhile"))
	page.AwaitText("#drafts", "no answer yet")
	Equal(t, "the input", page.Eval(`text.value`), "typed meanwhile")
	page.Do(chromedp.Reload())
	page.Await(`sessionStorage.drafts`, "[]")
	page.AwaitTexts(said, "<i>hello</i>,again")

	const say = `void fetch('v1/messages', {method: 'POST', body: JSON.stringify(Array(40).fill({topic: 'chat'}))})`
	page.Eval(say)
	page.Await(`[lines.childElementCount, lines.scrollTop > 0]`, "42,true")
	page.Eval(`lines.scrollTop = 0`)
	page.Eval(say)
	page.Await(`[lines.childElementCount, lines.scrollTop]`, "82,0")
}

func TestShopHasAHealthyAndAFailingConsumer(t *testing.T) {
	page := testweb.Open(t, startDemo(t, flags{Console: true})+"#/consumers")
	page.AwaitText("#consumers tr:first-child .badges", "1 failing")
	page.AwaitTexts("#consumers a", "order-mailer,order-ledger")
	page.Press("nav a", "Scheduled")
	page.AwaitText("#scheduled", "reminders")
}
