package main

import (
	"bufio"
	"context"
	"io"
	"net/http"
	"regexp"
	"testing"

	"github.com/chromedp/chromedp"

	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/internal/test/testweb"
)

func TestChatSurvivesAReload(t *testing.T) {
	ctx, stop := context.WithCancel(Context(t))
	out, printed := io.Pipe()
	done := make(chan error, 1)
	go func() {
		defer printed.Close()
		done <- run(ctx, flags{Web: true}, printed)
	}()
	defer func() { stop(); Check(t, <-done) }()
	var url string
	for lines := bufio.NewScanner(out); url == "" && lines.Scan(); {
		url = regexp.MustCompile(`http://\S+`).FindString(lines.Text())
	}

	proxied, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	Check(t, err)
	proxied.Header.Set("Via", "1.1 proxy")
	response, err := http.DefaultClient.Do(proxied)
	Check(t, err)
	Check(t, response.Body.Close())
	Equal(t, "the status behind a proxy", response.StatusCode, http.StatusForbidden)

	page := testweb.Open(t, url)
	page.Await(`document.getElementById('status').textContent`, "live")
	page.Do(chromedp.SendKeys("#text", "<i>hello</i>"), chromedp.Click("button"))
	page.Await(`lines.textContent`, "guest<i>hello</i>")
	page.Do(chromedp.Reload())
	page.Await(`lines.textContent`, "guest<i>hello</i>")
	page.Screenshot("chat")
}
