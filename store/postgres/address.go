package postgres

import (
	"errors"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/kfka-go/eventlog/internal/base/connstr"
	"github.com/kfka-go/eventlog/store/internal/sqlstore"
)

const keywordHint = `among keywords, put the password in single quotes, and a \ before each ' or \ in it`

var errKeywords = errors.New("the address is not a postgres:// URL, nor keywords with spaces between, " +
	"such as host=… user=… password=… dbname=…; " + keywordHint)

func parseAddress(address string) (*pgx.ConnConfig, error) {
	config, err := parseEither(strings.TrimSpace(address))
	if err != nil {
		return nil, fmt.Errorf("postgres: %w", err)
	}
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = sqlstore.ConnectTimeout
	}
	for _, fallback := range config.Fallbacks {
		if config.ValidateConnect == nil && (fallback.Host != config.Host || fallback.Port != config.Port) {
			config.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsReadWrite
		}
	}
	if config.DefaultQueryExecMode == pgx.QueryExecModeCacheStatement {
		config.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe // names no statement, so any pooler will do
	}
	// A pooler can pass on other clients' notifications, which pgx would keep for ever.
	config.OnNotification = func(*pgconn.PgConn, *pgconn.Notification) {}
	// pgx sends and expects UTF-8, so the server would garble text under any other encoding.
	maps.DeleteFunc(config.RuntimeParams, func(name, _ string) bool { return strings.EqualFold(name, "client_encoding") })
	config.RuntimeParams["client_encoding"] = "UTF8"
	return config, nil
}

func parseEither(address string) (*pgx.ConnConfig, error) {
	if scheme := connstr.Scheme(address); scheme != "postgres" && scheme != "postgresql" {
		if swallowsKeyword(address) {
			return nil, errEmptyValue
		}
		return parseConfig(address, errKeywords, keywordHint)
	}
	u, err := connstr.ParseURL(address)
	if err != nil {
		return nil, err
	}
	if u.Hosts != "" && slices.Contains(strings.Split(u.Query, "&"), "host=") {
		return nil, errors.New("the parameter host is empty, and would take the place of the URL's host")
	}
	// pgx ends a password at its first @, and trims its spaces, so it gets one that is fully encoded.
	start := url.URL{Scheme: u.Scheme, User: u.Credentials, Path: "/"}
	address = strings.TrimSuffix(start.String(), "/") + u.Hosts + "/" + u.Database + "?" + u.Query
	return parseConfig(address, connstr.ErrURL, connstr.URLHint)
}

var (
	// keywordValue finds each value, with the spaces before it.
	keywordValue  = regexp.MustCompile(`(?s)=(\s*(?:'(?:\\.|[^'\\])*'|(?:\\.|\S)*))`)
	nextKeyword   = regexp.MustCompile(`^\s+[\w.]+=`)
	errEmptyValue = errors.New("a keyword has no value, and would take the next keyword for it; " +
		"write an empty value as '', and put one with = in single quotes")
)

// swallowsKeyword finds what an unset variable leaves: in "password= sslmode=require", the password is sslmode=require.
func swallowsKeyword(address string) bool {
	return slices.ContainsFunc(keywordValue.FindAllStringSubmatch(address, -1), func(match []string) bool {
		return nextKeyword.MatchString(match[1])
	})
}

// parseConfig fails with malformed wherever the cause might quote a piece of the password.
func parseConfig(address string, malformed error, passwordHint string) (*pgx.ConnConfig, error) {
	config, err := pgx.ParseConfig(address)
	if err != nil {
		return nil, explain(err, malformed)
	}
	if misread(config) {
		return nil, malformed
	}
	tail := connstr.TailOf(address)
	for name, value := range config.RuntimeParams {
		ofServer := name == "ssl_renegotiation_limit" || name == "application_name" || strings.Contains(name, ".")
		switch {
		case ofServer || !connstr.AboutTLS(name, value):
		case tail.Has(name):
			return nil, connstr.ErrTail(passwordHint)
		default:
			return nil, fmt.Errorf("unknown parameter %q; TLS is set up by sslmode, sslrootcert, sslcert and sslkey", name)
		}
	}
	hintAtWrongPassword(config, tail, passwordHint)
	return config, nil
}

// explain returns the cause in an error of pgx's parser, without the address that it quotes.
func explain(err, malformed error) error {
	parse, ok := errors.AsType[*pgconn.ParseConfigError](err)
	if !ok {
		return malformed
	}
	parse.ConnString = ""
	cause := strings.TrimPrefix(parse.Error(), "cannot parse ``: ")
	switch {
	case strings.HasPrefix(cause, "failed to parse as"), cause == "invalid port", connstr.HoldsSettings(cause):
		return malformed
	case strings.Contains(cause, "sslmode is invalid"):
		return errors.New("sslmode is not one of disable, allow, prefer, require, verify-ca, verify-full")
	default:
		return errors.New(cause)
	}
}

var settingName = regexp.MustCompile(`^[\w.-]+$`)

// misread reports whether pgx has taken one part of the address for another, which errors would then show.
func misread(config *pgx.ConnConfig) bool {
	places := config.Host + " " + config.Database
	for _, fallback := range config.Fallbacks {
		places += " " + fallback.Host
	}
	values := []string{config.Host, config.User, places}
	for name, value := range config.RuntimeParams {
		if !settingName.MatchString(name) {
			return true
		}
		values = append(values, value)
	}
	names := []string{config.User, config.Database}
	if network, _ := pgconn.NetworkAddress(config.Host, config.Port); network == "tcp" {
		names = append(names, config.Host)
	}
	return strings.Contains(places, "@") || slices.ContainsFunc(names, connstr.RunsOn) || slices.ContainsFunc(values, connstr.HoldsSettings)
}

// hintAtWrongPassword is for a password that was pasted as it is, and has parsed as another password.
func hintAtWrongPassword(config *pgx.ConnConfig, tail connstr.Tail, hint string) {
	const invalidPassword = "28P01"
	staysOpen := config.OnPgError
	sent := maps.Clone(config.RuntimeParams)
	config.OnPgError = func(conn *pgconn.PgConn, err *pgconn.PgError) bool {
		if err.Code == invalidPassword {
			err.Message += "; " + hint
		} else if endsSession(err) && tail.RepeatedIn(err.Message, sent) {
			err.Message = connstr.ErrTail(hint).Error()
		}
		return staysOpen(conn, err)
	}
}

// endsSession also reads the severity that may be translated, because a pooler sends no other.
func endsSession(err *pgconn.PgError) bool {
	return err.SeverityUnlocalized == "FATAL" || err.Severity == "FATAL"
}
