// Package testweb drives pages in headless Chromium, and runs scripts there and in Firefox.
package testweb

import (
	"context"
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
	t   *testing.T
	ctx context.Context
}

// findBrowser returns the program that a variable names, or else the first of the names on the PATH.
func findBrowser(t *testing.T, variable string, names ...string) string {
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
func Open(t *testing.T, url string) Page {
	t.Helper()
	program := findBrowser(t, "KFKA_TEST_CHROMIUM", "chromium", "chromium-browser", "google-chrome")
	// The default options turn off background networking, metrics and sync.
	opts := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(program), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.WSURLReadTimeout(time.Minute))
	if os.Geteuid() == 0 {
		opts = append(opts, chromedp.NoSandbox) // it does not start as root otherwise
	}
	ctx, stopBrowser := chromedp.NewExecAllocator(testlog.Context(t), opts...)
	ctx, closeTab := chromedp.NewContext(ctx, chromedp.WithErrorf(t.Logf))
	t.Cleanup(func() { closeTab(); stopBrowser() })
	p := Page{t, ctx}
	p.Do(chromedp.EmulateViewport(1200, 800), chromedp.Navigate(url))
	return p
}

// Do runs steps.
func (p Page) Do(steps ...chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	testlog.Check(p.t, chromedp.Do(p.ctx, steps...))
}

// Eval returns the value of a script, as a string.
func (p Page) Eval(script string) string {
	p.t.Helper()
	value, err := chromedp.Run(p.ctx, chromedp.Evaluate[string]("String("+script+")"))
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

// Screenshot saves the page as NAME.png in the folder KFKA_TEST_SCREENSHOTS, if that is set.
func (p Page) Screenshot(name string) {
	p.t.Helper()
	if dir := os.Getenv("KFKA_TEST_SCREENSHOTS"); dir != "" {
		png, err := chromedp.Run(p.ctx, chromedp.CaptureScreenshot())
		testlog.Check(p.t, err)
		testlog.Check(p.t, os.WriteFile(dir+"/"+name+".png", png, 0o600))
	}
}
