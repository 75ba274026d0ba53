package main

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/kfka-go/eventlog/kfkahttp"
)

const (
	minKeyBytes   = 32
	maxTokenBytes = 16 << 10
	keyVariable   = "KFKA_JWT_KEY"
	tokenCookie   = "kfka_token"
	howToGiveKey  = "pass --jwt-key-file, or set " + keyVariable
)

// keyFlags has no flag for the key itself, which every user of the host could see.
//
//nolint:lll // a tag cannot be split
type keyFlags struct {
	JWTKeyFile string `name:"jwt-key-file" env:"KFKA_JWT_KEY_FILE" placeholder:"FILE" help:"A file with the secret that signs tokens, of at least 32 bytes; or set KFKA_JWT_KEY to the secret."`
}

// key returns nil if no key is set.
func (f keyFlags) key() (key []byte, err error) {
	text, set := os.LookupEnv(keyVariable)
	switch {
	case f.JWTKeyFile != "":
		key, err = os.ReadFile(f.JWTKeyFile)
		if err != nil {
			return nil, usage{err}
		}
	case set:
		key = []byte(text)
	default:
		return nil, nil
	}
	key = bytes.TrimSpace(key)
	if len(key) < minKeyBytes {
		return nil, usage{fmt.Errorf("the JWT key has %d bytes, and needs %d; make one with: openssl rand -hex 32", len(key), minKeyBytes)}
	}
	return key, nil
}

type tokenCmd struct {
	Key      keyFlags    `embed:""`
	Read     bool        `help:"May read what the filter matches."`
	Publish  bool        `help:"May publish, schedule and cancel what the filter matches."`
	Erase    bool        `help:"May erase what the filter matches."`
	Admin    bool        `help:"May see figures, retention and consumers."`
	Operate  bool        `help:"May change the retention, and create, steer and delete consumers."`
	Consumer []string    `sep:"none" placeholder:"NAME" help:"May work for this consumer, and so see its messages. Can be repeated."`
	Filter   filterFlags `embed:""`
	Subject  string      `placeholder:"NAME" help:"Whose token it is, which keeps their IDs apart from other publishers'."`
	TTL      duration    `name:"ttl" default:"1h" help:"How long the token lasts, as in 15m or 30d."`
}

func (c *tokenCmd) Run(a *app) error {
	allowsSomething := c.Read || c.Publish || c.Erase || c.Admin || c.Operate || len(c.Consumer) > 0
	key, err := c.Key.key()
	switch {
	case err != nil:
		return err
	case key == nil:
		return usage{errors.New("a token needs a key: " + howToGiveKey)}
	case !allowsSomething || c.TTL == 0:
		const rights = "--read, --publish, --erase, --admin, --operate or --consumer"
		return usage{errors.New("the token would allow nothing: pass " + rights + ", and a --ttl above 0")}
	}
	filter := c.Filter.predicate()
	if err := filter.Err(); err != nil {
		return err
	}
	grant := claims{Admin: c.Admin, Operate: c.Operate, Consumers: c.Consumer}
	grant.Subject = c.Subject
	grant.ExpiresAt = jwt.NewNumericDate(time.Now().Add(time.Duration(c.TTL)))
	if c.Read {
		grant.Read = &scope{filter}
	}
	if c.Publish {
		grant.Publish = &scope{filter}
	}
	if c.Erase {
		grant.Erase = &scope{filter}
	}
	token, err := jwt.NewWithClaims(jwt.SigningMethodHS256, grant).SignedString(key)
	if err != nil {
		return err
	}
	return report(a, map[string]string{"token": token}, "%s", token)
}

func authorizeByToken(key []byte, audience string) kfkahttp.Authorizer {
	parser := jwt.NewParser(jwt.WithValidMethods([]string{jwt.SigningMethodHS256.Alg()}), jwt.WithExpirationRequired())
	return func(r *http.Request) (kfkahttp.Grant, error) {
		var c claims
		if _, err := parser.ParseWithClaims(tokenOf(r), &c, func(*jwt.Token) (any, error) { return key, nil }); err != nil {
			return kfkahttp.Grant{}, err
		}
		return c.grant(audience)
	}
}

func tokenOf(r *http.Request) string {
	token := r.URL.Query().Get("access_token")
	if scheme, bearer, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		token = strings.TrimSpace(bearer)
	} else if cookie, err := r.Cookie(tokenCookie); err == nil && token == "" {
		token = cookie.Value
	}
	if len(token) > maxTokenBytes { // claims are parsed before the signature is checked
		return ""
	}
	return token
}
