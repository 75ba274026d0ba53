package connstr

import (
	"errors"
	"net/url"
	"regexp"
	"strings"
)

// URLHint says how to write a password in a URL.
const URLHint = "in a URL's password, write @ / ? & = % and a space as %40 %2F %3F %26 %3D %25 %20"

// ErrURL is the error for a URL that cannot be taken apart.
var ErrURL = errors.New("the address is not of the form mysql:// or postgres://user:password@host:port/database?name=value; " + URLHint)

// URL is a server's address. net/url cannot parse one that lists several hosts.
type URL struct {
	Scheme      string        // in lower case
	Credentials *url.Userinfo // nil if there are none before the hosts
	Hosts       string        // with commas between
	Database    string        // still percent-encoded, as Query is
	Query       string
}

var (
	urlParts = regexp.MustCompile(`(?s)^(\w+)://(?:([^/]*)@)?([^/?]*)/?([^?]*)\??(.*)$`)
	// queryStart in the credentials means that their @ may belong to a parameter.
	queryStart = regexp.MustCompile(`\?[\w-]+=`)
	// freeText finds the parameters whose values may well hold an @: names and paths.
	freeText = regexp.MustCompile(`(^|&)(user|password|application_name|options|host|passfile|\w*socket|ssl[\w-]*)=[^&]*`)
)

// Scheme returns a URL's scheme in lower case, or "" if the address is no URL.
func Scheme(address string) string {
	parts := urlParts.FindStringSubmatch(address)
	if parts == nil {
		return ""
	}
	return strings.ToLower(parts[1])
}

// ParseURL takes a URL apart, or fails with [ErrURL].
func ParseURL(address string) (URL, error) {
	parts := urlParts.FindStringSubmatch(address)
	if parts == nil {
		return URL{}, ErrURL
	}
	credentials := parts[2]
	u := URL{Scheme: strings.ToLower(parts[1]), Hosts: parts[3], Database: parts[4], Query: parts[5]}
	// An @ after the hosts is the end of a password that a slash has cut short.
	cutShort := strings.Contains(u.Database+freeText.ReplaceAllString(u.Query, ""), "@")
	if cutShort || queryStart.MatchString(credentials) || HidesPassword(credentials) {
		return URL{}, ErrURL
	}
	if credentials == "" {
		return u, nil
	}
	user, password, _ := strings.Cut(credentials, ":")
	user, userErr := url.PathUnescape(user)
	password, passwordErr := url.PathUnescape(password)
	if userErr != nil || passwordErr != nil {
		return URL{}, ErrURL
	}
	u.Credentials = url.UserPassword(user, password)
	return u, nil
}

var settings = regexp.MustCompile(`(?i)(password|pwd)\s*=|;[\w ]+=|;$`)

// HoldsSettings reports whether what should be one value runs on into other
// settings, as when they are separated by semicolons. It may then hold a password.
func HoldsSettings(value string) bool { return settings.MatchString(value) }
