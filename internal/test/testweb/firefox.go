package testweb

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/kfka-go/eventlog/internal/test/testlog"
)

// firefoxPreferences turn off what a new profile does on its own. Whatever is left goes
// to a proxy that refuses it. Firefox never uses a proxy for loopback addresses.
const firefoxPreferences = `
user_pref("app.normandy.enabled", false);
user_pref("app.update.auto", false);
user_pref("app.update.disabledForTesting", true);
user_pref("browser.newtabpage.enabled", false);
user_pref("browser.region.network.url", "");
user_pref("browser.safebrowsing.update.enabled", false);
user_pref("browser.startup.homepage_override.mstone", "ignore");
user_pref("datareporting.healthreport.uploadEnabled", false);
user_pref("datareporting.policy.dataSubmissionEnabled", false);
user_pref("extensions.systemAddon.update.enabled", false);
user_pref("extensions.update.enabled", false);
user_pref("media.gmp-manager.updateEnabled", false);
user_pref("network.captive-portal-service.enabled", false);
user_pref("network.connectivity-service.enabled", false);
user_pref("network.dns.disabled", true);
user_pref("network.trr.mode", 5);
user_pref("toolkit.telemetry.unified", false);

user_pref("network.proxy.type", 1);
user_pref("network.proxy.allow_bypass", false);
user_pref("network.proxy.failover_direct", false);
user_pref("network.proxy.http", %[1]q);
user_pref("network.proxy.http_port", %[2]s);
user_pref("network.proxy.ssl", %[1]q);
user_pref("network.proxy.ssl_port", %[2]s);
`

// openInFirefox shows a page until the test ends.
func openInFirefox(t *testing.T, page string) {
	t.Helper()
	program := findBrowser(t, "KFKA_TEST_FIREFOX", "firefox-esr", "firefox")
	deadEnd := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(deadEnd.Close)
	proxy, err := url.Parse(deadEnd.URL)
	testlog.Check(t, err)
	profile := t.TempDir()
	preferences := fmt.Appendf(nil, firefoxPreferences, proxy.Hostname(), proxy.Port())
	testlog.Check(t, os.WriteFile(filepath.Join(profile, "user.js"), preferences, 0o600))

	cmd := exec.CommandContext(t.Context(), program, "--headless", "--no-remote", "--profile", profile, page)
	cmd.Env = append(os.Environ(), "HOME="+profile, "MOZ_CRASHREPORTER_DISABLE=1")
	// Its child processes inherit this pipe, so Wait also waits until they have left the profile alone.
	cmd.Stderr = t.Output()
	cmd.WaitDelay = 10 * time.Second
	testlog.Check(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // the context has killed Firefox
}
