//go:build unix

package dburl_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	. "github.com/kfka-go/eventlog/internal/test/testlog"
)

// certificate is a key pair, which is also in two files.
type certificate struct {
	*x509.Certificate
	key               *ecdsa.PrivateKey
	certFile, keyFile string
}

// issue returns a certificate for 127.0.0.1, or a CA's own certificate if ca is nil.
func issue(t *testing.T, dir, name string, ca *certificate) *certificate {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	Check(t, err)
	c := &certificate{key: key, certFile: filepath.Join(dir, name+".pem"), keyFile: filepath.Join(dir, name+".key")}
	c.Certificate = &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour),
		IsCA: ca == nil, BasicConstraintsValid: true,
	}
	if ca == nil {
		ca = c
	}
	signed, err := x509.CreateCertificate(rand.Reader, c.Certificate, ca.Certificate, key.Public(), ca.key)
	Check(t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	Check(t, err)
	writePEM(t, c.certFile, &pem.Block{Type: "CERTIFICATE", Bytes: signed})
	writePEM(t, c.keyFile, &pem.Block{Type: "PRIVATE KEY", Bytes: private})
	return c
}

// writePEM gives the file to the directory's owner, since PostgreSQL takes no key that others can read.
func writePEM(t *testing.T, path string, block *pem.Block) {
	t.Helper()
	Check(t, os.WriteFile(path, pem.EncodeToMemory(block), 0o600))
	dir, err := os.Stat(filepath.Dir(path))
	Check(t, err)
	Check(t, os.Chown(path, int(dir.Sys().(*syscall.Stat_t).Uid), -1))
}

// issueAll makes a server's certificates. The replacer puts their files in place of $CA and the like.
func issueAll(t *testing.T, dir string) *strings.Replacer {
	t.Helper()
	ca := issue(t, dir, "ca", nil)
	server := issue(t, dir, "server", ca)
	client := issue(t, dir, "client", ca)
	other := issue(t, dir, "other", nil)
	return strings.NewReplacer("$CA", ca.certFile, "$DIR", dir,
		"$SERVER_CERT", server.certFile, "$SERVER_KEY", server.keyFile,
		"$CLIENT_CERT", client.certFile, "$CLIENT_KEY", client.keyFile,
		"$OTHER_CA", other.certFile, "$OTHER_KEY", other.keyFile)
}
