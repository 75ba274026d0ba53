package mysql

import (
	"cmp"
	"errors"
	"net/url"
	"regexp"
	"strings"
	"time"

	driver "github.com/go-sql-driver/mysql"

	"github.com/kfka-go/eventlog/internal/base/connstr"
	"github.com/kfka-go/eventlog/store/internal/sqlstore"
)

var errDSN = errors.New("the address is neither a URL, mysql://user:password@host:port/database, " +
	"nor a DSN, user:password@tcp(host:port)/database?parameter=value")

// addressParts is a URL or a DSN, taken apart.
type addressParts struct {
	user, password string
	network        string
	hosts          []string
	database       string // still percent-encoded, as query is
	query          string
	isURL          bool
}

// connectTimeout is longer where there is no other host to try. Before it answers, a
// server may spend 5 s in vain on looking up the client's name.
func connectTimeout(hosts int) time.Duration {
	if hosts == 1 {
		return 2 * sqlstore.ConnectTimeout
	}
	return sqlstore.ConnectTimeout
}

func parseAddress(address string) (*servers, error) {
	parts, err := splitAddress(strings.TrimSpace(address))
	if err != nil {
		return nil, err
	}
	s := &servers{}
	var names []string
	for _, host := range parts.hosts {
		cfg, err := parts.config(strings.TrimSpace(host))
		if err != nil {
			return nil, err
		}
		cfg.Timeout = cmp.Or(cfg.Timeout, connectTimeout(len(parts.hosts)))
		if _, err := driver.NewConnector(cfg); err != nil { // what the driver refuses is no outage, so it is found now
			return nil, err
		}
		names = append(names, cfg.Addr)
		s.name = strings.Join(names, ",") + "/" + cfg.DBName
		s.hosts = append(s.hosts, login{cfg: cfg, passwordInURL: parts.isURL && cfg.Passwd != "", tail: connstr.TailOf(parts.query)})
		s.timeout = cfg.Timeout
	}
	return s, nil
}

func splitAddress(address string) (addressParts, error) {
	if scheme := connstr.Scheme(address); scheme == "mysql" || scheme == "mariadb" {
		return splitURL(address)
	}
	return splitDSN(address)
}

func splitURL(address string) (addressParts, error) {
	u, err := connstr.ParseURL(address)
	if err != nil {
		return addressParts{}, err
	}
	parts := addressParts{user: u.Credentials.Username(), network: "tcp", database: u.Database, query: u.Query, isURL: true}
	parts.password, _ = u.Credentials.Password()
	for host := range strings.SplitSeq(u.Hosts, ",") {
		parsed, err := url.Parse("//" + strings.TrimSpace(host))
		if err != nil || connstr.RunsOn(host) {
			return addressParts{}, connstr.ErrURL
		}
		if parsed.Port() == "" {
			parsed.Host = parsed.Hostname() // the driver puts an IPv6 address in brackets as it adds the port
		}
		parts.hosts = append(parts.hosts, parsed.Host)
	}
	return parts, nil
}

// dsnParts differs from the driver's parser in that a parameter may hold slashes, as a path does.
var dsnParts = regexp.MustCompile(`(?s)^(?:(.*)@)?(?:([^@/:()]*)\(([^@]*?)\)|(tcp|unix|))/([^/?@]*)(?:\?(.*))?$`)

func splitDSN(address string) (addressParts, error) {
	match := dsnParts.FindStringSubmatch(address)
	if match == nil || connstr.HidesPassword(match[1]) {
		return addressParts{}, errDSN
	}
	parts := addressParts{network: match[2] + match[4], hosts: []string{match[3]}, database: match[5], query: match[6]}
	parts.user, parts.password, _ = strings.Cut(match[1], ":")
	if parts.network == "tcp" {
		parts.hosts = strings.Split(match[3], ",")
	}
	return parts, nil
}

// config returns the driver's configuration for one of the hosts.
func (a addressParts) config(host string) (*driver.Config, error) {
	params, err := parseParameters(a.query)
	if err != nil {
		return nil, err
	}
	cfg, err := params.driverConfig(a.network, host)
	if err != nil {
		return nil, err
	}
	cfg.User, cfg.Passwd = a.user, a.password
	cfg.DBName, err = url.PathUnescape(a.database)
	if err != nil {
		return nil, errors.New("in the database's name, write % as %25")
	}
	if cfg.DBName == "" {
		return nil, errors.New("the address names no database")
	}
	if err := params.apply(cfg); err != nil {
		return nil, err
	}
	if connstr.RunsOn(cfg.User) || connstr.RunsOn(cfg.DBName) || cfg.Net == "tcp" && connstr.RunsOn(cfg.Addr) {
		return nil, connstr.ErrURL
	}
	cfg.InterpolateParams = true // one round trip for a statement instead of three
	cfg.MaxAllowedPacket = 0     // ask the server
	return cfg, nil
}
