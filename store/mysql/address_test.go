package mysql_test

import (
	"fmt"
	"net"
	"net/url"
	"strings"
	"testing"

	driver "github.com/go-sql-driver/mysql"

	"github.com/kfka-go/eventlog/internal/test/testdb"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/internal/test/testport"
	"github.com/kfka-go/eventlog/store/mysql"
)

func TestURLAndDSNReachTheSameLog(t *testing.T) {
	l := testdb.MySQL(t)
	l.Manager(t).PutOn("t")
	cfg, err := driver.ParseDSN(l.Address)
	Check(t, err)
	u := url.URL{Scheme: "mysql", User: url.UserPassword(cfg.User, cfg.Passwd), Host: cfg.Addr, Path: cfg.DBName}
	l.Address = u.String() + "?loc=Europe/Oslo"
	WantSeqs(t, l.Manager(t).PutOn("t"), 2)
}

func wantQuietFailure(t *testing.T, address, cause string) {
	t.Helper()
	_, err := mysql.Open(Context(t), address)
	if err == nil || !strings.Contains(err.Error(), cause) || strings.Contains(err.Error(), "3cret") {
		t.Errorf("%s: got %v, want an error with %q and no password", address, err, cause)
	}
}

func TestWrongPasswordIsNotInTheError(t *testing.T) {
	cfg, err := driver.ParseDSN(testdb.MySQL(t).Address)
	Check(t, err)
	cfg.Passwd = "s3cret"
	wantQuietFailure(t, cfg.FormatDSN(), "Access denied")
}

func TestBadAddressFailsWithoutThePassword(t *testing.T) {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	Check(t, err)
	defer listener.Close()
	silentHost := listener.Addr().String() // it accepts, and says nothing
	wantQuietFailure(t, "mysql://u:s3cret@"+silentHost+"/db?timeout=100ms", "deadline")
	host := fmt.Sprint("127.0.0.1:", testport.Reserve(t))
	for address, cause := range map[string]string{
		"mysql://u:s3cret@" + host + "/db":      "refused",
		"u:s3cret@tcp(" + host + ")/db":         "refused",
		"mysql://u:s3cret@" + host:              "no database",
		"mysql://u:s3cret%@" + host + "/db":     "%25",
		"mysql://u:12/s3cret@" + host + "/db":   "%2F",
		"postgres://u:s3cret@" + host + "/db":   "mysql://",
		"u:s3cret@" + host + "/db":              "nor a DSN",
		"u:x/s3cret@tcp(" + host + ")":          "nor a DSN",
		"mysql://u:s3cret@" + host + "/d?tls=x": "config name",
	} {
		wantQuietFailure(t, address, cause)
	}
}
