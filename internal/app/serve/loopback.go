package serve

import (
	"net"
	"net/http"
	"net/netip"
	"regexp"
	"strings"

	"github.com/kfka-go/eventlog/internal/app/answer"
)

// proxyHeader matches the headers that proxies, tunnels and content delivery networks add.
// Each invents its own headers, so every X- header counts, except scriptHeader, which pages' scripts send.
var proxyHeader = regexp.MustCompile(`(?i)forwarded|^(via|cdn-loop)$|(real|client|connecting)-ip$|^(` + vendorPrefixes + `)-`)

const vendorPrefixes = "x|cf|cloudfront|akamai|fastly|fly|ngrok|tailscale"

const scriptHeader = "X-Requested-With"

// IsLoopback reports whether a host, with or without a port, is this machine by name or address.
func IsLoopback(address string) bool {
	host, _, err := net.SplitHostPort(address)
	if err != nil {
		host = strings.Trim(address, "[]")
	}
	ip, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && ip.IsLoopback()
}

// LoopbackOnly guards a server that trusts everyone on this machine. It refuses what only
// seems to come from there: a proxy's visitors, and a web page that points its own name at 127.0.0.1.
func LoopbackOnly(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch sign := signOfProxy(r); {
		case sign != "":
			answer.Refuse(http.StatusForbidden, "without a key, no request may come through a proxy, and this one has %s", sign).Send(w)
		case !IsLoopback(r.Host):
			answer.Refuse(http.StatusForbidden, "without a key, the Host header must be localhost or a loopback address").Send(w)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// signOfProxy returns "" if the request shows no sign of a proxy.
func signOfProxy(r *http.Request) string {
	for name := range r.Header {
		if proxyHeader.MatchString(name) && name != scriptHeader {
			return "the header " + name
		}
	}
	// With a bare proxy_pass, nginx adds no header and rewrites Host. Only its protocol tells.
	if !r.ProtoAtLeast(1, 1) {
		return "the protocol " + r.Proto
	}
	return ""
}
