package connstr

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"regexp"
)

var (
	tlsName  = regexp.MustCompile(`(?i)ssl|tls|cert|secure_?transport`)
	tlsValue = regexp.MustCompile(`(?i)^(required?|verify[-_](ca|full|identity))$`)
)

// AboutTLS reports whether a parameter was meant to set up TLS, even if misspelt.
// Drivers hand what they do not know to the server, after a login that may be in the clear.
func AboutTLS(name, value string) bool {
	return tlsName.MatchString(name) || tlsValue.MatchString(value)
}

// HandshakeRefused reports whether either side has rejected the other's certificate or terms of TLS.
func HandshakeRefused(err error) bool {
	_, unverified := errors.AsType[*tls.CertificateVerificationError](err)
	_, unknownCA := errors.AsType[x509.UnknownAuthorityError](err)
	_, invalid := errors.AsType[x509.CertificateInvalidError](err)
	_, otherHost := errors.AsType[x509.HostnameError](err)
	return unverified || unknownCA || invalid || otherHost || rejectedByServer(err)
}

// rejectedByServer goes by the text, since crypto/tls does not export the type of an alert.
// It leaves out the server's internal error, which may be transient.
func rejectedByServer(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return ok && op.Op == "remote error" && op.Err.Error() != "tls: internal error"
}

// EveryAttempt reports whether failed holds for each of the attempts to connect
// that err joins. While one host is merely down, waiting may still help.
func EveryAttempt(err error, failed func(error) bool) bool {
	var joined interface{ Unwrap() []error }
	if !errors.As(err, &joined) {
		return failed(err)
	}
	for _, attempt := range joined.Unwrap() {
		if !EveryAttempt(attempt, failed) {
			return false
		}
	}
	return true
}
