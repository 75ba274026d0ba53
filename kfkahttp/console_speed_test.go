package kfkahttp_test

import (
	"flag"
	"fmt"
	"net/http/httptest"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/kfka-go/eventlog/consumer"
	"github.com/kfka-go/eventlog/internal/test/testdb"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/internal/test/testweb"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/predicate"
)

var consoleMessages = flag.Int("console-messages", 10_000_000, "the size of the log in BenchmarkConsole")

// BenchmarkConsole times each screen in Chromium, from the address to the last of its data.
func BenchmarkConsole(b *testing.B) {
	for name, open := range map[string]func(testing.TB) testdb.Log{"mysql": testdb.MySQL, "postgres": testdb.Postgres} {
		b.Run(name, func(b *testing.B) {
			m := open(b).Manager(b)
			middle := fillForConsole(m)
			server := httptest.NewServer(withConsole(serve(m, byUser).api))
			b.Cleanup(server.Close)
			page, url := testweb.Open(b, "about:blank"), server.URL+"/admin/#/"
			for _, screen := range [][2]string{
				{"overview", "overview"}, {"topics", "topics"}, {"search", "topics?search=ant.99999"}, {"live", "messages"},
				{"key", "messages?key=" + middle.Key}, {"middle", fmt.Sprintf("messages?before=%d&seq=%[1]d", middle.Seq)},
				{"consumers", "consumers"}, {"consumer", "consumer?name=behind"}, {"scheduled", "scheduled"}, {"rejected", "rejected"},
			} {
				b.ReportMetric(timeOpening(b, page, url+screen[1]), screen[0]+"-ms")
			}
			page.Do(chromedp.Navigate(url + "messages"))
			b.ReportMetric(longestFrame(m, page), "frame-ms")
		})
	}
}

// fillForConsole gives ten messages in eleven to 5 topics, and the rest to 100,000. One consumer has all of them before it.
func fillForConsole(m Log) (middle kfka.Message) {
	_, err := consumer.Open(m.Ctx, m.Manager, "behind", predicate.All())
	Check(m.T, err)
	batch := make([]kfka.Message, 10_000)
	for n := 0; n < *consoleMessages; {
		for i := range batch {
			payload := fmt.Appendf(nil, `{"n":"%092d"}`, n)
			batch[i] = kfka.Message{Topic: fmt.Sprint("orders.", n%5), Key: fmt.Sprint(n / 20), Payload: payload}
			if n%11 == 0 {
				batch[i].Topic = fmt.Sprint("tenant.", n/11%100_000)
			}
			n++
		}
		if stored := m.Put(batch...); n <= *consoleMessages/2 {
			middle = stored[0]
		}
	}
	_, err = m.Schedule(m.Ctx, time.Now().Add(24*time.Hour), batch...)
	Check(m.T, err)
	return middle
}

// timeOpening returns the median of five openings, in milliseconds.
func timeOpening(b *testing.B, page testweb.Page, url string) float64 {
	const script = `new Promise(resolve => setInterval(() => {
		if (document.querySelector('main h1') && !document.querySelector('.loading')) {
			resolve(document.querySelector('[role=alert]')?.textContent ?? String(performance.now()));
		}
	}, 10))`
	times := make([]float64, 5)
	for i := range times {
		page.Do(chromedp.Navigate("about:blank"), chromedp.Navigate(url))
		var err error
		times[i], err = strconv.ParseFloat(page.Eval("await "+script), 64)
		Check(b, err)
	}
	slices.Sort(times)
	return times[2]
}

// longestFrame publishes 2,000 messages a second for ten seconds, and returns the longest time between two frames.
func longestFrame(m Log, page testweb.Page) float64 {
	page.AwaitTexts("#state", "live")
	page.Eval(`window.longest = 0, requestAnimationFrame(function next(then) {
		requestAnimationFrame(now => { longest = Math.max(longest, now - then); next(now); });
	})`)
	ticker := time.NewTicker(10 * time.Millisecond)
	defer ticker.Stop()
	for range 1000 {
		<-ticker.C
		m.Fill(20, kfka.Message{Topic: "orders.0", Payload: fmt.Appendf(nil, "%0100d", 0)})
	}
	page.AwaitText(shownSeqs, fmt.Sprint(m.Figures().LastSeq))
	longest, err := strconv.ParseFloat(page.Eval("longest"), 64)
	Check(m.T, err)
	return longest
}
