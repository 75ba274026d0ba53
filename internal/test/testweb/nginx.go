package testweb

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kfka-go/eventlog/internal/test/testdb"
	"github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/internal/test/testport"
)

const nginxConfig = `daemon off; master_process off; pid DIR/pid; events {}
http {
  access_log off; client_body_temp_path DIR; proxy_temp_path DIR; fastcgi_temp_path DIR; uwsgi_temp_path DIR; scgi_temp_path DIR;
  server { listen ADDRESS; location / { proxy_pass BACKEND; DIRECTIVES } }
}`

// Nginx starts nginx in front of a server, with its defaults but for the directives, and returns its URL.
func Nginx(t *testing.T, backend, directives string) string {
	t.Helper()
	program, err := exec.LookPath("nginx")
	if err != nil {
		testdb.Missing(t, "install nginx for this test")
	}
	address := fmt.Sprint("127.0.0.1:", testport.Reserve(t))
	dir := t.TempDir()
	config := strings.NewReplacer("DIRECTIVES", directives, "DIR", dir, "ADDRESS", address, "BACKEND", backend).Replace(nginxConfig)
	file := filepath.Join(dir, "conf")
	testlog.Check(t, os.WriteFile(file, []byte(config), 0o600))
	cmd := exec.CommandContext(t.Context(), program, "-e", "stderr", "-c", file)
	testlog.Check(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // the test's end has killed nginx
	testlog.Eventually(t, "nginx listens", func() bool {
		conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", address)
		return err == nil && conn.Close() == nil
	})
	return fmt.Sprint("http://", address)
}
