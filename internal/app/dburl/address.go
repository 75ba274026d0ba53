package dburl

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/kfka-go/eventlog/internal/base/connstr"
	"github.com/kfka-go/eventlog/migrations"
	"github.com/kfka-go/eventlog/store/sqlite"
)

// Forms lists the addresses that Open takes.
const Forms = "mysql://user:password@host:port/database, postgres://…, sqlite:PATH or a file's path"

// forms tell the stores' addresses apart. The first that matches counts, since a password can look like anything.
var forms = []struct {
	pattern *regexp.Regexp
	dialect migrations.Dialect
}{
	{regexp.MustCompile(`^(?i:sqlite|file):`), migrations.SQLite},
	{regexp.MustCompile(`^\s*(?i:mysql|mariadb)://`), migrations.MySQL},
	{regexp.MustCompile(`^\s*(?i:postgres|postgresql)://`), migrations.Postgres},
	{regexp.MustCompile(`(?s)^\s*(\w+\s*=.*\s)?(host|dbname|user|password)\s*=`), migrations.Postgres},
	{regexp.MustCompile(`(^\s*|@)(tcp|unix)\(|@\(.*\)/`), migrations.MySQL},
}

// Dialect says which database an address is for.
func Dialect(address string) (migrations.Dialect, error) {
	for _, form := range forms {
		if form.pattern.MatchString(address) {
			return form.dialect, nil
		}
	}
	if _, err := sqlite.Path(address); errors.Is(err, connstr.ErrNotPath) {
		return "", fmt.Errorf("the database address is not one of %s\n%w", Forms, err)
	}
	return migrations.SQLite, nil
}

var (
	serverURL          = regexp.MustCompile(`^\s*(?i:mysql|mariadb|postgres|postgresql)://`)
	urlCredentials     = regexp.MustCompile(`^\s*\w+://[^/]*@`)
	keywordCredentials = regexp.MustCompile(`(?s)(user|password)\s*=\s*('(\\.|[^'\\])*'|(\\.|\S)*)`)
	dsnCredentials     = regexp.MustCompile(`(?s)^.*@([^@/:()]*\(|(tcp|unix)?/)`)
)

// Place returns where an address leads, without credentials or parameters, or "" if it is
// malformed. Transfers derive message IDs from it, so its form must stay as it is.
func Place(address string) string {
	db, dialect, err := OpenDB(address) // only the store can tell what is well formed; it does not connect yet
	if err != nil {
		return ""
	}
	defer db.Close()
	if dialect == migrations.SQLite {
		path, _ := sqlite.Path(address) // OpenDB has parsed it
		return path
	}
	switch {
	case serverURL.MatchString(address):
		address = urlCredentials.ReplaceAllString(address, "")
	case dialect == migrations.MySQL:
		address = dsnCredentials.ReplaceAllString(address, "$1")
	default:
		return keywordCredentials.ReplaceAllString(address, "")
	}
	place, _, _ := strings.Cut(address, "?")
	return place
}
