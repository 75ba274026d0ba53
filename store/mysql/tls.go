package mysql

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"slices"
	"strings"

	driver "github.com/go-sql-driver/mysql"

	"github.com/kfka-go/eventlog/internal/base/connstr"
)

// tlsMode is a value of MySQL's ssl-mode. Each asks for more than the one before.
type tlsMode int

const (
	tlsUnset tlsMode = iota
	tlsDisabled
	tlsPreferred
	tlsRequired
	tlsVerifyCA
	tlsVerifyIdentity
)

// tlsModes has the mode that each value of a parameter asks for, by folded name and value.
var tlsModes = map[string]map[string]tlsMode{
	// MySQL's own clients, and the words of PostgreSQL and of MariaDB's Connector/J
	"sslmode": {
		"disabled": tlsDisabled, "disable": tlsDisabled,
		"preferred": tlsPreferred, "prefer": tlsPreferred,
		"required": tlsRequired, "require": tlsRequired, "trust": tlsRequired,
		"verifyca": tlsVerifyCA, "verifyidentity": tlsVerifyIdentity, "verifyfull": tlsVerifyIdentity,
	},
	// go-sql-driver/mysql
	"tls": {
		"false": tlsDisabled, "0": tlsDisabled, "preferred": tlsPreferred, "skipverify": tlsRequired,
		"true": tlsVerifyIdentity, "1": tlsVerifyIdentity,
	},
	// Connector/J
	"usessl":                  {"false": tlsDisabled, "true": tlsPreferred},
	"requiressl":              {"false": tlsUnset, "true": tlsRequired},
	"verifyservercertificate": {"false": tlsUnset, "true": tlsVerifyCA},
	// Prisma
	"sslaccept": {"acceptinvalidcerts": tlsRequired, "strict": tlsVerifyIdentity},
	// Node's mysql2
	"ssl": {
		"false": tlsDisabled, "true": tlsVerifyIdentity,
		`{"rejectunauthorized":false}`: tlsRequired, `{"rejectunauthorized":true}`: tlsVerifyIdentity,
	},
	// PyMySQL
	"sslverifycert":     {"false": tlsUnset, "true": tlsVerifyCA},
	"sslverifyidentity": {"false": tlsUnset, "true": tlsVerifyIdentity},
}

// tlsSettings is what an address says about TLS. Of several parameters the strictest counts.
type tlsSettings struct {
	mode       tlsMode
	disabledBy string // the name of a parameter

	caFile, certFile, keyFile string
	prismaCertFile            string // Prisma's CA; but a client certificate if there is a key, as on PostgreSQL
	versions                  []uint16
}

// take reports whether p is one of the TLS parameters, and notes it if so.
func (s *tlsSettings) take(p parameter) (taken bool, err error) {
	if p.name == "sslcert" {
		return true, s.takeFile(&s.prismaCertFile, p)
	}
	switch fold(p.name) {
	case "sslca", "sslrootcert":
		return true, s.takeFile(&s.caFile, p)
	case "sslcert":
		return true, s.takeFile(&s.certFile, p)
	case "sslkey":
		return true, s.takeFile(&s.keyFile, p)
	case "tlsversion", "tlsversions", "enabledtlsprotocols":
		return true, s.takeVersions(p)
	default:
		return s.takeMode(p)
	}
}

func (s *tlsSettings) takeMode(p parameter) (taken bool, err error) {
	modes := tlsModes[fold(p.name)]
	mode, known := modes[fold(p.value)]
	// Any other value of tls is the name of a configuration that is registered with the driver.
	if modes == nil || !known && p.name == "tls" && p.value != "" {
		return false, nil
	}
	if !known {
		choices := strings.Join(slices.Sorted(maps.Keys(modes)), ", ")
		return true, fmt.Errorf("%s is %q, which is not one of %s", p.name, p.value, choices)
	}
	if mode == tlsDisabled {
		s.disabledBy = p.name
	}
	s.mode = max(s.mode, mode)
	return true, nil
}

func (s *tlsSettings) takeFile(file *string, p parameter) error {
	if p.value == "" {
		return fmt.Errorf("%s names no file", p.name)
	}
	*file = p.value
	s.mode = max(s.mode, tlsRequired)
	return nil
}

func (s *tlsSettings) takeVersions(p parameter) error {
	for name := range strings.SplitSeq(p.value, ",") {
		version, known := map[string]uint16{"tlsv1.2": tls.VersionTLS12, "tlsv1.3": tls.VersionTLS13}[fold(name)]
		if !known {
			return fmt.Errorf("%s has %q, which is not TLSv1.2 or TLSv1.3", p.name, name)
		}
		s.versions = append(s.versions, version)
	}
	s.mode = max(s.mode, tlsPreferred)
	return nil
}

// apply sets up TLS for the host in cfg.
func (s *tlsSettings) apply(cfg *driver.Config) (err error) {
	switch {
	case cfg.TLS != nil && s.mode != tlsUnset:
		return errors.New("tls names a registered configuration, which takes no other TLS parameter")
	case s.disabledBy != "" && s.mode != tlsDisabled:
		return fmt.Errorf("%s turns TLS off, but another parameter asks for it", s.disabledBy)
	case cfg.AllowFallbackToPlaintext && s.mode >= tlsRequired:
		return errors.New("allowFallbackToPlaintext makes TLS optional, but another parameter requires it")
	case cfg.Net == "unix" && s.mode >= tlsVerifyCA:
		return errors.New("a socket has no host whose certificate could be verified; leave out the TLS parameters")
	case cfg.TLS != nil, s.mode == tlsDisabled, s.mode == tlsUnset && !crossesNetwork(cfg):
		return nil
	}
	if s.mode <= tlsPreferred {
		cfg.AllowFallbackToPlaintext = true
	}
	cfg.TLS, err = s.config(hostName(cfg))
	return err
}

// hostName returns the host of a configuration without its port, or "" for a socket.
func hostName(cfg *driver.Config) string {
	host, _, _ := net.SplitHostPort(cfg.Addr)
	return host
}

// crossesNetwork is false for a dialer with a network name of its own, such as a cloud's, which encrypts by itself.
func crossesNetwork(cfg *driver.Config) bool {
	host := hostName(cfg)
	isLoopback := strings.EqualFold(host, "localhost") || net.ParseIP(host).IsLoopback()
	return slices.Contains([]string{"tcp", "tcp4", "tcp6"}, cfg.Net) && !isLoopback
}

func (s *tlsSettings) config(host string) (*tls.Config, error) {
	// Without a CA of the user's, only the name tells the server from anyone else with a public certificate.
	config := &tls.Config{ServerName: host, InsecureSkipVerify: s.mode < tlsVerifyCA}
	if len(s.versions) > 0 {
		config.MinVersion = slices.Min(s.versions)
		config.MaxVersion = slices.Max(s.versions)
	}
	caFile, certFile, err := s.certificateFiles()
	if err != nil {
		return nil, err
	}
	if certFile != "" {
		pair, err := tls.LoadX509KeyPair(certFile, s.keyFile)
		if err != nil {
			return nil, fmt.Errorf("ssl-cert and ssl-key: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	if caFile == "" {
		return config, nil
	}
	config.RootCAs, err = loadCA(caFile)
	if err != nil {
		return nil, fmt.Errorf("ssl-ca: %w", err)
	}
	if s.mode < tlsVerifyIdentity {
		config.InsecureSkipVerify = true // crypto/tls has no other way to leave out the name
		config.VerifyConnection = func(state tls.ConnectionState) error { return verifyChain(state.PeerCertificates, config.RootCAs) }
	}
	return config, nil
}

// certificateFiles returns the files of the CA and of the client's certificate.
func (s *tlsSettings) certificateFiles() (caFile, certFile string, err error) {
	caFile, certFile = s.caFile, s.certFile
	switch {
	case s.prismaCertFile == "":
	case s.keyFile != "" && certFile == "":
		certFile = s.prismaCertFile
	case caFile == "":
		caFile = s.prismaCertFile
	default:
		return "", "", errors.New("beside ssl-ca, sslcert is a client certificate, and needs an ssl-key of its own")
	}
	if (certFile == "") != (s.keyFile == "") {
		return "", "", errors.New("a client certificate needs both ssl-cert and ssl-key")
	}
	return caFile, certFile, nil
}

func loadCA(path string) (*x509.CertPool, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(text) {
		return nil, fmt.Errorf("%s holds no certificate in PEM format", path)
	}
	return roots, nil
}

func verifyChain(chain []*x509.Certificate, roots *x509.CertPool) error {
	intermediates := x509.NewCertPool()
	for _, certificate := range chain[1:] {
		intermediates.AddCert(certificate)
	}
	_, err := chain[0].Verify(x509.VerifyOptions{Roots: roots, Intermediates: intermediates})
	return err
}

// tlsFailed reports whether connecting failed for want of the TLS that the address asks for. Waiting will not mend that.
func tlsFailed(err error) bool {
	return connstr.EveryAttempt(err, func(attempt error) bool {
		return connstr.HandshakeRefused(attempt) || errors.Is(attempt, driver.ErrNoTLS)
	})
}
