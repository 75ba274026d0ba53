package mysql

import (
	"errors"
	"net/url"
	"regexp"
	"strings"

	driver "github.com/go-sql-driver/mysql"

	"github.com/kfka-go/eventlog/store/internal/sqlstore"
)

// hostList finds the hosts of a URL or a DSN.
var hostList = regexp.MustCompile(`^\w+://(?:[^/?#]*@)?([^/?#@]*)|^(?:.*@)?tcp\(([^()]*)\)/`)

// The parsers' own errors quote their input, so none of them is passed on.
var (
	errURL = errors.New("the URL is not of the form mysql://user:password@host:port/database?parameter=value; " +
		"in a password, write / ? # % as %2F %3F %23 %25")
	errDSN = errors.New("the address is neither a URL, mysql://user:password@host:port/database, " +
		"nor a DSN, user:password@tcp(host:port)/database?parameter=value")
)

func parseAddress(address string) (*servers, error) {
	address = strings.TrimSpace(address)
	from, to := 0, 0
	if at := hostList.FindStringSubmatchIndex(address); at != nil {
		from, to = max(at[2], at[4]), max(at[3], at[5])
	}
	s := &servers{}
	var names []string
	for host := range strings.SplitSeq(address[from:to], ",") {
		cfg, err := parseOne(address[:from] + strings.TrimSpace(host) + address[to:])
		if err != nil {
			return nil, err
		}
		connector, err := driver.NewConnector(cfg)
		if err != nil {
			return nil, err
		}
		names, s.hosts, s.timeout = append(names, cfg.Addr), append(s.hosts, connector), cfg.Timeout
		s.name = strings.Join(names, ",") + "/" + cfg.DBName
	}
	return s, nil
}

func parseOne(address string) (*driver.Config, error) {
	cfg, err := parseEither(address)
	if err != nil {
		return nil, err
	}
	if cfg.DBName == "" {
		return nil, errors.New("the address names no database")
	}
	if cfg.Timeout == 0 {
		cfg.Timeout = sqlstore.ConnectTimeout
	}
	cfg.InterpolateParams = true // one round trip for a statement instead of three
	cfg.MaxAllowedPacket = 0     // ask the server
	cfg.Logger = &driver.NopLogger{}
	return cfg, nil
}

func parseEither(address string) (*driver.Config, error) {
	scheme, _, isURL := strings.Cut(address, "://")
	if !isURL || strings.ContainsAny(scheme, ":@/") {
		cfg, err := driver.ParseDSN(address)
		if err != nil || strings.Contains(cfg.DBName, "@") || cfg.Net != "tcp" && !strings.Contains(address, "@"+cfg.Net+"(") && cfg.Net != "unix" {
			return nil, errDSN
		}
		return cfg, nil
	}
	u, err := url.Parse(address)
	// An @ after the host is the rest of a password that was cut short.
	if err != nil || u.Scheme != "mysql" && u.Scheme != "mariadb" || strings.Contains(u.Path+u.RawQuery+u.Fragment, "@") {
		return nil, errURL
	}
	cfg, err := driver.ParseDSN("tcp(" + u.Host + ")/?" + strings.ReplaceAll(u.RawQuery, "/", "%2F"))
	if err != nil {
		return nil, errors.Join(errURL, err) // this one never saw the password
	}
	cfg.User, cfg.DBName = u.User.Username(), strings.TrimPrefix(u.Path, "/")
	cfg.Passwd, _ = u.User.Password()
	return cfg, nil
}
