// Package testweb drives pages in headless Chromium, and runs scripts there and in Firefox.
package testweb

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/kfka-go/eventlog/internal/test/testdb"
	"github.com/kfka-go/eventlog/internal/test/testlog"
)

// Page is a tab whose helpers stop the test at an error.
type Page struct {
	t   testing.TB
	ctx context.Context
}

// findBrowser returns the program that a variable names, or else the first of the names on the PATH.
func findBrowser(t testing.TB, variable string, names ...string) string {
	t.Helper()
	for _, name := range append([]string{os.Getenv(variable)}, names...) {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	testdb.Missing(t, "no browser: install %s, or set %s to it", names[0], variable)
	return ""
}

// Open starts a Chromium that is closed with the test.
func Open(t testing.TB, url string) Page {
	t.Helper()
	program := findBrowser(t, "KFKA_TEST_CHROMIUM", "chromium", "chromium-browser", "google-chrome")
	// The default options turn off background networking, metrics and sync.
	opts := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(program), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.WSURLReadTimeout(time.Minute),
		chromedp.IgnoreCertErrors) // a test makes its own certificates
	if os.Geteuid() == 0 {
		opts = append(opts, chromedp.NoSandbox) // Chromium does not start as root otherwise
	}
	ctx, stopBrowser := chromedp.NewExecAllocator(testlog.Context(t), opts...)
	t.Cleanup(stopBrowser)
	return Page{t, ctx}.OpenTab(url)
}

// OpenTab opens another tab in the same browser.
func (p Page) OpenTab(url string) Page {
	p.t.Helper()
	ctx, closeTab := chromedp.NewContext(p.ctx)
	p.t.Cleanup(closeTab)
	tab := Page{p.t, ctx}
	tab.Do(chromedp.EmulateViewport(1280, 800), chromedp.Navigate(url))
	return tab
}

// AwaitText waits until the first element that a selector finds contains the text.
func (p Page) AwaitText(selector, text string) {
	p.t.Helper()
	p.Await(fmt.Sprintf(`(own => own?.includes(%q) || own)(document.querySelector(%q)?.textContent)`, text, selector), "true")
}

// AwaitTexts waits until the texts of all elements that a selector finds, joined with commas, equal texts.
func (p Page) AwaitTexts(selector, texts string) {
	p.t.Helper()
	p.Await(fmt.Sprintf(`[...document.querySelectorAll(%q)].map(element => element.textContent.trim())`, selector), texts)
}

// Press clicks the first element that a selector finds with this text, once there is one that is not disabled.
func (p Page) Press(selector, text string) {
	p.t.Helper()
	const script = `[...document.querySelectorAll(%q)].filter(element => element.textContent.includes(%q))
		.filter(element => element.ariaDisabled !== 'true').some(element => element.click() || true)`
	p.Await(fmt.Sprintf(script, selector, text), "true")
}

// Fill replaces the value of an input or a select, once there is one.
func (p Page) Fill(selector, value string) {
	p.t.Helper()
	const script = `(input => {
		input.value = %q;
		return ['input', 'change'].every(kind => input.dispatchEvent(new Event(kind, {bubbles: true})));
	})(document.querySelector(%q))`
	p.Await(fmt.Sprintf(script, value, selector), "true")
}

// Do runs steps.
func (p Page) Do(steps ...chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	testlog.Check(p.t, chromedp.Do(p.ctx, steps...))
}

// Eval returns the value of an expression, which may await, as a string.
func (p Page) Eval(script string) string {
	p.t.Helper()
	value, err := chromedp.Run(p.ctx, chromedp.Evaluate[string]("(async () => String(("+script+")))()", chromedp.EvalAwaitPromise))
	testlog.Check(p.t, err)
	return value
}

// Await waits until a script has the value.
func (p Page) Await(script, want string) {
	p.t.Helper()
	var got string
	defer func() {
		if got != want {
			p.t.Logf("%s is %q", script, got)
		}
	}()
	testlog.Eventually(p.t, script+" is "+want, func() bool {
		got, _ = chromedp.Run(p.ctx, chromedp.Evaluate[string]("String("+script+")")) // fails while a page loads
		return got == want
	})
}
