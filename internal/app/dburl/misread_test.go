package dburl_test

import (
	"fmt"
	"net/url"
	"testing"

	driver "github.com/go-sql-driver/mysql"

	"github.com/kfka-go/eventlog/internal/app/dburl"
	"github.com/kfka-go/eventlog/internal/test/testdb"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
)

// OpenDB only parses, so none of these hosts is dialled.
func TestAddressThatWouldBeMisreadIsRefused(t *testing.T) {
	for address, cause := range map[string]string{
		"mysql://h/db?ssl-mode=VERIFY_IDENTITY&allowFallbackToPlaintext=true": "allowFallbackToPlaintext",
		"u@tcp(h)/db?allowFallbackToPlaintext=1&tls=skip-verify":              "allowFallbackToPlaintext",
		"host=h password= sslmode=require":                                    "quotes",
		"host=h application_name =\tsslmode=require":                          "quotes",

		"mysql://h/db?socket=":        "socket",
		"mysql://h/db?unix_socket=()": "socket",
		"postgres://h/db?host=":       "host",

		"mysql://root%3AZq7@h/db":            "user:password",
		"root%3aZq7@tcp(h)/db":               "user:password",
		"postgres://root%3AZq7@h/db":         "user:password",
		"mysql://h/db&pass=Zq7":              "name=value",
		"mysql://h&pass=Zq7/db":              "name=value",
		"mysql://u&pass=Zq7@h/db":            "name=value",
		"u@tcp(h)/db&pass=Zq7":               "name=value",
		"postgres://h/db&pass=Zq7":           "name=value",
		"host=h dbname=db,pass=Zq7":          "quotes",
		"mysql://h/db?password=ab&sslZq7=x":  "%26",
		"postgres://h/d?password=a&sslZq7=x": "%26",
		"host=h password=ab Zq7=require":     "quotes",
	} {
		_, _, err := dburl.OpenDB(address)
		wantQuietError(t, address, err, cause)
	}
}

func TestAddressThatOnlyLooksMisreadIsTaken(t *testing.T) {
	for _, address := range []string{
		"mysql://h/db?ssl-mode=PREFERRED&allowFallbackToPlaintext=true", "mysql://IAM%3Aann:pw@h/db", "postgres://IAM%3Aann:@h/db",
		"host=h password='' sslmode=require", "host = h password = 'a= b=c' options = -cjit=off", "host=/run/day=1 password=abc==",
	} {
		db, _, err := dburl.OpenDB(address)
		if err != nil {
			t.Errorf("%s: %v", address, err)
			continue
		}
		Check(t, db.Close())
	}
}

// The login succeeds, so it is the server that finds the parameter unknown.
func TestServerDoesNotRepeatWhatMayBeTheRestOfAPassword(t *testing.T) {
	t.Run("mysql", func(t *testing.T) {
		l := testdb.MySQL(t)
		cfg, err := driver.ParseDSN(l.Address)
		Check(t, err)
		address := l.With("password=" + url.PathEscape(cfg.Passwd) + "&a_Zq7=1").Address
		wantQuietError(t, address, errorOf(dburl.Open(Context(t), address)), "rest of the password")
	})
	t.Run("postgres", func(t *testing.T) {
		l := testdb.Postgres(t)
		u, err := url.Parse(l.Address)
		Check(t, err)
		password, _ := u.User.Password()
		keywords := fmt.Sprintf("host=%s port=%s user=%s dbname=%s ", u.Hostname(), u.Port(), u.User.Username(), u.Path[1:])
		for address, cause := range map[string]string{
			l.With("password=" + url.PathEscape(password) + "&Zq7=x").Address: "rest of the password",
			keywords + "password='" + password + "' Zq7=x":                    "rest of the password",
			keywords + "misspelt=x password='" + password + "'":               "misspelt",
		} {
			wantQuietError(t, address, errorOf(dburl.Open(Context(t), address)), cause)
		}
	})
}
