package connstr

import (
	"errors"
	"net/url"
	"regexp"
	"strings"
)

// A password gets into an error when a separator is out of place, in one of two ways.
// It runs on into what follows, or what stands before it runs on into it.

var passwordParameter = regexp.MustCompile(`(?is)(?:^|[?&\s])password\s*=(.*)`)

// Tail is what follows the start of an address's password parameter, in lower case. Any
// parameter there that the store does not know may be the rest of the password.
type Tail string

// TailOf returns "" if the password is not a parameter.
func TailOf(address string) Tail {
	match := passwordParameter.FindStringSubmatch(address)
	if match == nil {
		return ""
	}
	decoded, _ := url.PathUnescape(match[1]) // the raw text covers a tail that cannot be decoded
	return Tail(strings.ToLower(match[1] + " " + decoded))
}

// Has reports whether a parameter's name may be a piece of the password.
func (t Tail) Has(name string) bool { return strings.Contains(string(t), strings.ToLower(name)) }

// RepeatedIn reports whether a server's message names a parameter that was sent to the server and lies in the tail.
func (t Tail) RepeatedIn(message string, sent map[string]string) bool {
	for name := range sent {
		word := regexp.MustCompile(`(?i)(^|\W)` + regexp.QuoteMeta(strings.ToValidUTF8(name, "")) + `(\W|$)`)
		if t.Has(name) && word.MatchString(message) {
			return true
		}
	}
	return false
}

// ErrTail takes the place of an error that would name a parameter in the [Tail].
func ErrTail(hint string) error {
	return errors.New("a parameter after the password is wrong, or is the rest of the password " +
		"(put the password last to see which); " + hint)
}

var furtherSetting = regexp.MustCompile(`\W\w+=`)

// RunsOn reports whether the name of a user, a host or a database runs on into a setting.
func RunsOn(name string) bool { return furtherSetting.MatchString(name) || HoldsSettings(name) }

// HidesPassword reports whether credentials are user:password with the colon percent-encoded.
func HidesPassword(credentials string) bool {
	return !strings.Contains(credentials, ":") && strings.Contains(strings.ToUpper(credentials), "%3A")
}
