package mysql

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	driver "github.com/go-sql-driver/mysql"

	"github.com/kfka-go/eventlog/internal/base/connstr"
)

// parameter is one name=value of an address.
type parameter struct {
	name  string // as it was written
	value string // decoded
	text  string // the whole of it as it was written
}

// parameters are an address's parameters, sorted by who acts on them.
type parameters struct {
	tls       tlsSettings
	foreign   []parameter // other clients' parameters that are in foreignParameters
	forDriver []parameter
	tail      connstr.Tail
}

// fold evens out spellings such as ssl-mode, ssl_mode and sslMode.
func fold(word string) string {
	return strings.NewReplacer("-", "", "_", "", " ", "").Replace(strings.ToLower(word))
}

func parseParameters(query string) (*parameters, error) {
	params := &parameters{tail: connstr.TailOf(query)}
	for text := range strings.SplitSeq(query, "&") {
		if text == "" {
			continue
		}
		name, encoded, hasValue := strings.Cut(text, "=")
		value, err := url.PathUnescape(encoded) // a plus sign stays, as in the rest of a URL
		isPassword := fold(name) == "password"
		if err != nil || !hasValue || !isPassword && connstr.HoldsSettings(value) {
			return nil, connstr.ErrURL
		}
		if err := params.add(parameter{name, value, text}); err != nil {
			return nil, err
		}
	}
	return params, nil
}

func (params *parameters) add(p parameter) error {
	isTLS, err := params.tls.take(p)
	switch {
	case isTLS:
		return err
	case p.name == "strict": // the driver panics at it
		return params.unknown(p)
	case foreignParameters[fold(p.name)] != nil:
		params.foreign = append(params.foreign, p)
	case !slices.Contains(needless, fold(p.name)):
		params.forDriver = append(params.forDriver, p)
	}
	return nil
}

// variableName tells a session variable from a misspelt parameter.
var variableName = regexp.MustCompile(`(?i)^(autocommit|profiling|timestamp|[\w.]*[_@][\w.@]*)$`)

// driverConfig has the driver parse its own parameters. Parameters that it does not know, it would
// send as SET statements after logging in, so they must be able to pass for session variables.
func (params *parameters) driverConfig(network, host string) (*driver.Config, error) {
	var query []string
	for _, p := range params.forDriver {
		query = append(query, strings.ReplaceAll(p.text, "/", "%2F"))
	}
	cfg, err := driver.ParseDSN(network + "(" + host + ")/?" + strings.Join(query, "&"))
	if err != nil {
		return nil, fmt.Errorf("a parameter of the address: %w", err) // the driver has not seen the password
	}
	for _, p := range params.forDriver {
		_, wouldSet := cfg.Params[p.name]
		if wouldSet && (connstr.AboutTLS(p.name, p.value) || !variableName.MatchString(p.name)) {
			return nil, params.unknown(p)
		}
	}
	return cfg, nil
}

func (params *parameters) unknown(p parameter) error {
	switch {
	case params.tail.Has(p.name):
		return connstr.ErrTail(connstr.URLHint)
	case connstr.AboutTLS(p.name, p.value):
		return fmt.Errorf("unknown parameter %q; TLS is set up by ssl-mode, ssl-ca, ssl-cert, ssl-key and tls-version", p.name)
	default:
		return fmt.Errorf("unknown parameter %q: it is not one of go-sql-driver/mysql, nor a session variable", p.name)
	}
}

// apply adds to cfg what the driver does not parse itself.
func (params *parameters) apply(cfg *driver.Config) error {
	for _, p := range params.foreign {
		if err := foreignParameters[fold(p.name)](cfg, p); err != nil {
			return fmt.Errorf("%s: %w", p.name, err)
		}
	}
	return params.tls.apply(cfg)
}

// needless are the parameters with which other clients tune their pools and conversions, which a log does its own way.
var needless = []string{
	"allowpublickeyretrieval", "autoreconnect", "characterencoding", "connectionlimit", "pooltimeout", "reconnect",
	"rewritebatchedstatements", "uselegacydatetimecode", "useunicode", "zerodatetimebehavior",
}

// foreignParameters are by their folded names.
var foreignParameters = map[string]func(*driver.Config, parameter) error{
	"user":           setUser,
	"username":       setUser,
	"password":       setPassword,
	"socket":         setSocket,
	"socketpath":     setSocket,
	"unixsocket":     setSocket,
	"servertimezone": setTimeZone,
	"connecttimeout": setTimeout,
}

func setUser(cfg *driver.Config, p parameter) error {
	cfg.User = p.value
	return nil
}

func setPassword(cfg *driver.Config, p parameter) error {
	cfg.Passwd = p.value
	return nil
}

func setSocket(cfg *driver.Config, p parameter) error {
	cfg.Net = "unix"
	cfg.Addr = strings.Trim(p.value, "()") // MySQL's own URLs put a path in parentheses
	if strings.TrimSpace(cfg.Addr) == "" { // the driver would put its default socket in place of the host
		return errors.New("the path is empty")
	}
	return nil
}

// setTimeZone does what Connector/J does: it says how to read the server's times, and leaves the session's zone alone.
func setTimeZone(cfg *driver.Config, p parameter) (err error) {
	for _, layout := range []string{"-07:00", "GMT-07:00", "UTC-07:00", "GMT-07"} {
		if t, err := time.Parse(layout, oneDigitHour.ReplaceAllString(p.value, "${1}0$2")); err == nil {
			_, offset := t.Zone()
			cfg.Loc = time.FixedZone(p.value, offset)
			return nil
		}
	}
	cfg.Loc, err = time.LoadLocation(p.value)
	return err
}

var oneDigitHour = regexp.MustCompile(`([+-])(\d)\b`)

func setTimeout(cfg *driver.Config, p parameter) error {
	unit := time.Millisecond // for Connector/J's and Node's connectTimeout
	if p.name != "connectTimeout" {
		unit = time.Second
	}
	n, err := strconv.ParseUint(p.value, 10, 32)
	cfg.Timeout = time.Duration(n) * unit
	return err
}
