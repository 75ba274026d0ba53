// Package connstr holds the rules for database addresses that are the same for
// every store. It links no driver, and its errors never repeat an address, since
// any part of a malformed one may be a password.
package connstr

import (
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
)

// ErrNotPath is in every error of [CheckPath].
var ErrNotPath = errors.New("the name is not a file's path")

var (
	// leftForAShell finds what a shell or a template should have replaced.
	leftForAShell = regexp.MustCompile(`\$[{(]|(^|[^A-Za-z0-9])\$[A-Za-z_]|\$[A-Z_]{2}|%[A-Za-z_]\w{2,}%|\{\{|<.*>|^~/|^["'\s]|\s$`)

	addressSigns = regexp.MustCompile(strings.Join([]string{
		`^[^/\\]*[:=]`,                            // scheme:…, host:port or key=value
		`://|:.*@`,                                // a URL or credentials further on
		`^(?i:mysql|mariadb|postgres(?:ql)?)//`,   // a URL without its colon
		`^\w+@[\w.-]+/\w+$`,                       // user@host/database
		`^((?i:localhost)|\d+(\.\d+){3})(/\w+)?$`, // a host, alone or with a database
	}, "|"))

	// userAtHost is an address unless it ends as dataFile does, as in ann@example.com.db.
	userAtHost = regexp.MustCompile(`^[\w.-]+@[\w.-]+$`)
	dataFile   = regexp.MustCompile(`(?i)\.(db3?|sqlite3?|[ct]sv|(nd)?jsonl?|ya?ml)$`)

	// pathColons finds the colons of a Windows drive and of a time of day.
	pathColons = regexp.MustCompile(`^(\\\\[?.]\\)?[A-Za-z]:[/\\]|[T_ -]\d\d:\d\d(:\d\d|\b)`)
)

// CheckPath refuses a name that was more likely meant as something else. Nearly any
// string is a legal path, and a file named after a server would take in that
// server's messages without an error.
func CheckPath(name string) error {
	if leftForAShell.MatchString(name) {
		return fmt.Errorf("%w: it has a variable or ~ that was not expanded, or quotes or spaces around it", ErrNotPath)
	}
	if strings.HasPrefix(filepath.ToSlash(name), "./") {
		return nil
	}
	name = pathColons.ReplaceAllString(name, "/")
	if addressSigns.MatchString(name) || HoldsSettings(name) || userAtHost.MatchString(name) && !dataFile.MatchString(name) {
		return fmt.Errorf("%w: it looks like a server's address (if it is a path, begin it with ./)", ErrNotPath)
	}
	return nil
}
