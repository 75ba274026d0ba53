//go:build unix

package dburl_test

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	driver "github.com/go-sql-driver/mysql"

	"github.com/kfka-go/eventlog/internal/app/dburl"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/internal/test/testport"
	"github.com/kfka-go/eventlog/internal/test/testserver"
	"github.com/kfka-go/eventlog/kfka"
)

// ask returns the answer to a query for one value, on a new connection.
func ask(t *testing.T, address, query string) (answer string, err error) {
	db, _, err := dburl.OpenDB(address)
	if err != nil {
		return "", err
	}
	defer db.Close()
	err = db.QueryRowContext(Context(t), query).Scan(&answer)
	return answer, err
}

// server is a test's own database server, with certificates from a private CA.
type server struct {
	*testserver.Server
	files *strings.Replacer
}

func newServer(t *testing.T, kind testserver.Kind) server {
	s := testserver.New(t, kind)
	return server{s, issueAll(t, s.Dir)}
}

func (s server) restartWith(flags string) {
	s.Kill()
	s.Flags = strings.Fields(s.expand(flags))
	s.Restart()
}

func (s server) expand(text string) string {
	return strings.ReplaceAll(s.files.Replace(text), "$PORT", fmt.Sprint(s.Port))
}

func (s server) wantAnswers(t *testing.T, query string, answers map[string]string) {
	t.Helper()
	for address, want := range answers {
		got, err := ask(t, s.expand(address), query)
		if err != nil || got != want {
			t.Errorf("%s: got %q and error %v, want %q", address, got, err, want)
		}
	}
}

// wantRefusals wants each address to fail for good, with its cause.
func (s server) wantRefusals(t *testing.T, causes map[string]string) {
	t.Helper()
	for address, cause := range causes {
		_, err := dburl.Open(Context(t), s.expand(address))
		wantQuietError(t, address, err, cause)
		if errors.Is(err, kfka.ErrUnavailable) {
			t.Errorf("%s: taken for an outage: %v", address, err)
		}
	}
}

func (s server) wantOutage(t *testing.T, address string) {
	t.Helper()
	_, err := dburl.Open(Context(t), s.expand(address))
	WantError(t, err, kfka.ErrUnavailable)
}

// leadToLoopback lets the MySQL driver reach 127.0.0.1 by the name db.invalid.
func leadToLoopback(t *testing.T) {
	driver.RegisterDialContext("tcp", func(ctx context.Context, host string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", strings.Replace(host, "db.invalid", "127.0.0.1", 1))
	})
	t.Cleanup(func() { driver.DeregisterDialContext("tcp") })
}

func TestMySQLAddresses(t *testing.T) {
	const (
		local      = "mysql://root@127.0.0.1:$PORT/kfka?"
		remote     = "mysql://root@db.invalid:$PORT/kfka?" // not the name in the certificate
		tlsVersion = "SELECT variable_value FROM performance_schema.session_status WHERE variable_name = 'Ssl_version'"
		encrypted  = "TLSv1.3"
		plain      = ""
	)
	leadToLoopback(t)
	s := newServer(t, testserver.MySQL)
	s.restartWith("--ssl-ca=$CA --ssl-cert=$SERVER_CERT --ssl-key=$SERVER_KEY")
	Check(t, s.Exec("CREATE USER ann, certified", "ALTER USER certified REQUIRE X509", "GRANT ALL ON kfka.* TO ann, certified"))

	t.Run("TLS is used when offered, except on loopback", func(t *testing.T) {
		s.wantAnswers(t, tlsVersion, map[string]string{
			remote: encrypted, "root@tcp(db.invalid:$PORT)/kfka": encrypted,
			local: plain, "mysql://root@localhost:$PORT/kfka": plain, "root@unix($DIR/socket)/kfka": plain,
			"root@(127.0.0.1:$PORT)/kfka": plain,
		})
	})
	t.Run("other clients' TLS parameters keep their meaning", func(t *testing.T) {
		s.wantAnswers(t, tlsVersion, map[string]string{
			local + "ssl-mode=REQUIRED":                                           encrypted,
			local + "sslMode=PREFERRED":                                           encrypted,
			local + "sslmode=require":                                             encrypted,
			local + "useSSL=true&requireSSL=false":                                encrypted,
			local + "requireSSL=true&verifyServerCertificate=false":               encrypted,
			local + "sslaccept=accept_invalid_certs":                              encrypted,
			local + "sslaccept=strict&sslcert=$CA":                                encrypted,
			local + `ssl={"rejectUnauthorized":false}`:                            encrypted,
			local + "ssl_ca=$CA&ssl_verify_cert=true&ssl_verify_identity=true":    encrypted,
			local + "tls=skip-verify":                                             encrypted,
			local + "tls=true&ssl-ca=$CA":                                         encrypted,
			local + "sslMode=REQUIRED&enabledTLSProtocols=TLSv1.2":                "TLSv1.2",
			remote + "ssl-mode=VERIFY_CA&ssl-ca=$CA":                              encrypted,
			remote + "ssl-mode=DISABLED":                                          plain,
			remote + "useSSL=false&allowPublicKeyRetrieval=true":                  plain,
			remote + "tls=false":                                                  plain,
			local + "user=certified&ssl-cert=$CLIENT_CERT&ssl-key=$CLIENT_KEY":    encrypted,
			"root@tcp(127.0.0.1:$PORT)/kfka?ssl-mode=VERIFY_IDENTITY&ssl-ca=$CA":  encrypted,
			"mysql://root@127.0.0.1:$PORT,db.invalid:$PORT/kfka?sslmode=required": encrypted,
		})
	})
	t.Run("other clients' further parameters work", func(t *testing.T) {
		const session = "SELECT CONCAT_WS(' ', SUBSTRING_INDEX(USER(), '@', 1), IF(host LIKE '%:%', 'tcp', 'socket'), @@wait_timeout) " +
			"FROM information_schema.processlist WHERE id = CONNECTION_ID()"
		s.wantAnswers(t, session, map[string]string{
			"mysql://root@localhost/kfka?socket=$DIR/socket":                      "root socket 28800",
			"mysql:///kfka?unix_socket=$DIR/socket&user=ann":                      "ann socket 28800",
			local + "wait_timeout=77&connectTimeout=60000":                        "root tcp 77",
			local + "useUnicode=true&characterEncoding=UTF-8&connection_limit=5&": "root tcp 28800",
		})
		s.wantAnswers(t, "SELECT TIMESTAMP '2027-01-04 12:00:00'", map[string]string{
			local + "parseTime=true&serverTimezone=UTC":         "2027-01-04T12:00:00Z",
			local + "parseTime=true&serverTimezone=Europe/Oslo": "2027-01-04T12:00:00+01:00",
			local + "parseTime=true&serverTimezone=GMT%2B8":     "2027-01-04T12:00:00+08:00",
			local + "parseTime=true&serverTimezone=-03:30":      "2027-01-04T12:00:00-03:30",
		})
	})
	t.Run("a bad certificate is named and is no outage", func(t *testing.T) {
		s.wantRefusals(t, map[string]string{
			local + "tls=true":                                 "unknown authority",
			local + "ssl=true":                                 "unknown authority",
			local + "sslaccept=strict":                         "unknown authority",
			local + "ssl-mode=VERIFY_CA":                       "unknown authority",
			local + "useSSL=true&verifyServerCertificate=true": "unknown authority",
			local + "ssl-ca=$OTHER_CA":                         "unknown authority",
			local + "ssl-mode=REQUIRED&ssl-ca=$OTHER_CA":       "unknown authority",
			remote + "ssl-mode=VERIFY_IDENTITY&ssl-ca=$CA":     "match db.invalid",
			local + "user=certified&ssl-mode=REQUIRED":         "Access denied",
		})
		// The server resets the connection as it rejects a client's certificate, and the reset can overtake its reason.
		stranger := s.expand(local + "ssl-cert=$OTHER_CA&ssl-key=$OTHER_KEY")
		var err error
		Eventually(t, "a rejected client certificate is no outage", func() bool {
			_, err = dburl.Open(Context(t), stranger)
			return !errors.Is(err, kfka.ErrUnavailable)
		})
		wantQuietError(t, stranger, err, "ssl-cert")
	})
	t.Run("any password works or gets a hint", func(t *testing.T) {
		setPassword := func(password string) error { return s.Exec("ALTER USER ann IDENTIFIED BY " + quoted(password)) }
		anyPasswordWorksOrGetsAHint(t, setPassword,
			passwordForm{s.expand("mysql://ann:PASSWORD@127.0.0.1:$PORT/kfka"), percentEncoded, "%2F"},
			passwordForm{s.expand("mysql://127.0.0.1:$PORT/kfka?user=ann&password=PASSWORD"), percentEncoded, "%26"},
			passwordForm{s.expand("ann:PASSWORD@tcp(127.0.0.1:$PORT)/kfka"), asItIs, ""})
	})
	t.Run("a server without TLS is refused only where TLS is required", func(t *testing.T) {
		s.restartWith("--tls-version=")
		s.wantAnswers(t, tlsVersion, map[string]string{remote: plain, local + "ssl-mode=PREFERRED": plain})
		s.wantRefusals(t, map[string]string{
			local + "ssl-mode=REQUIRED": "does not support TLS",
			local + "requireSSL=true":   "does not support TLS",
			local + "ssl-ca=$CA":        "does not support TLS",
		})
		// The host that is down may come back, with TLS.
		s.wantOutage(t, fmt.Sprintf("mysql://root@127.0.0.1:$PORT,127.0.0.1:%d/kfka?ssl-mode=REQUIRED", testport.Reserve(t)))
	})
}

func TestPostgresAddresses(t *testing.T) {
	const local = "postgres://kfka@127.0.0.1:$PORT/postgres?"
	s := newServer(t, testserver.Postgres)
	Check(t, os.WriteFile(filepath.Join(s.Dir, "hba"), []byte("host all ann all scram-sha-256\nhost all all all trust\n"), 0o644))
	s.restartWith("--hba_file=$DIR/hba --fsync=off --ssl=on --ssl_ca_file=$CA --ssl_cert_file=$SERVER_CERT --ssl_key_file=$SERVER_KEY")
	Check(t, s.Exec("CREATE USER ann", "CREATE USER latin", "ALTER USER latin SET client_encoding = 'LATIN1'",
		"CREATE USER crowded CONNECTION LIMIT 0"))

	t.Run("TLS is used when offered, and with a private CA", func(t *testing.T) {
		s.wantAnswers(t, "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()", map[string]string{
			local: "true", local + "sslmode=verify-full&sslrootcert=$CA": "true", local + "sslmode=disable": "false",
			"postgres:///postgres?host=127.0.0.1&port=$PORT&user=kfka&application_name=a@b": "true",
		})
	})
	t.Run("text travels as UTF-8 whatever the default", func(t *testing.T) {
		s.wantAnswers(t, "SELECT chr(233) || length('é')", map[string]string{
			local + "user=latin": "é1", local + "CLIENT_ENCODING=LATIN1": "é1", local + "options=-c%20client_encoding%3DLATIN1": "é1",
		})
	})
	t.Run("a bad certificate is named and is no outage", func(t *testing.T) {
		s.wantRefusals(t, map[string]string{
			local + "sslmode=verify-full":                                                  "unknown authority",
			local + "sslmode=verify-ca&sslrootcert=$OTHER_CA":                              "unknown authority",
			"postgres://kfka@localhost:$PORT/postgres?sslmode=verify-full&sslrootcert=$CA": "match localhost",
		})
	})
	t.Run("any password works or gets a hint", func(t *testing.T) {
		setPassword := func(password string) error { return s.Exec("ALTER USER ann PASSWORD E" + quoted(password)) }
		anyPasswordWorksOrGetsAHint(t, setPassword,
			passwordForm{s.expand("postgres://ann:PASSWORD@127.0.0.1:$PORT/postgres?sslmode=disable"), percentEncoded, "%2F"},
			passwordForm{s.expand("postgres://127.0.0.1:$PORT/postgres?sslmode=disable&user=ann&password=PASSWORD"), percentEncoded, "%26"},
			passwordForm{s.expand("host=127.0.0.1 port=$PORT user=ann password=PASSWORD dbname=postgres"), quoted, "quotes"})
	})
	t.Run("a server without TLS is refused only where TLS is required", func(t *testing.T) {
		s.restartWith("--hba_file=$DIR/hba")
		s.wantRefusals(t, map[string]string{
			local + "sslmode=require":         "refused TLS",
			local + "channel_binding=require": "channel binding",
		})
		// By default TLS is tried first, and its refusal stands beside the cause.
		s.wantOutage(t, local+"user=crowded")
		// The host that is down may come back, with TLS.
		s.wantOutage(t, fmt.Sprintf("postgres://kfka@127.0.0.1:$PORT,127.0.0.1:%d/postgres?sslmode=require", testport.Reserve(t)))
	})
}

// Nothing listens at the port, so a mistake that was found only after connecting would be an outage.
func TestMistakesAreNamedBeforeConnecting(t *testing.T) {
	const (
		mysql    = "mysql://u:Zq7@127.0.0.1:$PORT/db?"
		postgres = "postgres://u:Zq7@127.0.0.1:$PORT/db?"
	)
	Check(t, driver.RegisterTLSConfig("mine", &tls.Config{}))
	defer driver.DeregisterTLSConfig("mine")
	nobody := server{&testserver.Server{Port: testport.Reserve(t)}, issueAll(t, t.TempDir())}
	nobody.wantRefusals(t, map[string]string{
		mysql + "ssl-mode=REQUIERD":                      `ssl-mode is "REQUIERD"`,
		mysql + "ssl-mode=":                              `ssl-mode is ""`,
		mysql + "ssl-mode":                               "name=value",
		mysql + "useSSL=ture":                            `useSSL is "ture"`,
		mysql + "ssl_mod=REQUIRED":                       `"ssl_mod"`,
		mysql + "sll_mode=REQUIRED":                      `"sll_mode"`,
		mysql + "tsl=true":                               `"tsl"`,
		mysql + "sslmod=require&password=Zq7":            `"sslmod"`,
		mysql + "ssl_cipher=AES128-SHA":                  `"ssl_cipher"`,
		mysql + "trustCertificateKeyStorePassword=Zq7":   `"trustCertificateKeyStorePassword"`,
		mysql + "strict=true":                            `"strict"`,
		mysql + "useSSL=false&ssl-mode=REQUIRED":         "turns TLS off",
		mysql + "ssl-mode=DISABLED&ssl-ca=$CA":           "turns TLS off",
		mysql + "tls=mine&ssl-ca=$CA":                    "registered",
		mysql + "ssl-ca=$DIR/missing.pem":                "missing.pem",
		mysql + "ssl-ca=$CLIENT_KEY":                     "no certificate",
		mysql + "socket=$DIR/socket&tls=true":            "socket",
		mysql + "ssl-ca=":                                "ssl-ca",
		mysql + "ssl-cert=$CLIENT_CERT":                  "ssl-key",
		mysql + "tls-version=TLSv1.1":                    `"TLSv1.1"`,
		mysql + "serverTimezone=Mars":                    "serverTimezone",
		mysql + "useSSL=true;password=Zq7":               "mysql://",
		"mysql://127.0.0.1:$PORT/db;user=u;password=Zq7": "mysql://",
		"mysql://u:Zq7/db":                               "mysql://",
		"u:Zq7@tcp(127.0.0.1:$PORT)/db?sslmod=require":   `"sslmod"`,

		postgres + "sslmode=requird":                             "sslmode",
		postgres + "sslMode=require":                             `"sslMode"`,
		postgres + "slmode=require":                              `"slmode"`,
		postgres + "sslrootcert=$DIR/missing.pem":                "missing.pem",
		postgres + "connect_timeout=soon":                        "connect_timeout",
		"POSTGRES://u:Zq7@127.0.0.1:$PORT/db?sslmode=requird":    "sslmode",
		"postgres://127.0.0.1:$PORT?password=a@Zq7":              "%40",
		"host=127.0.0.1 port=$PORT password=Zq7 sslmode=requird": "sslmode",
		"host=127.0.0.1 port=$PORT user= password=Zq7":           "quotes",
		"host=127.0.0.1 connect_timeout= password=Zq7":           "quotes",
	})
}
