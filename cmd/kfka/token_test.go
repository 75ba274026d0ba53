package main

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"io"
	"strings"
	"testing"

	"github.com/kfka-go/eventlog/internal/test/testdb"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
)

// signed takes claims as text, since no encoder would write some of them.
func signed(claims string) string {
	encode := base64.RawURLEncoding.EncodeToString
	token := encode([]byte(`{"alg":"HS256"}`)) + "." + encode([]byte(`{"exp":1e11,`+claims+`}`))
	mac := hmac.New(sha256.New, []byte(testKey))
	mac.Write([]byte(token))
	return token + "." + encode(mac.Sum(nil))
}

func TestTokensThatAreEmptyOrForeignAreRefused(t *testing.T) {
	t.Setenv(keyVariable, testKey)
	s := shell{t: t, log: testdb.SQLite(t)}.serve("")
	for claims, status := range map[string]int{
		`"read":"all"`:                           200,
		`"read":"all","aud":"kfka"`:              200,
		`"read":"all","aud":["shop","kfka"]`:     200,
		`"read":"all","iss":"shop","Name":"Ada"`: 200,
		`"read":null`:                            403,

		`"read":{}`:                    401,
		`"read":"all","publish":{ }`:   401,
		`"read":""`:                    401,
		`"read":true`:                  401,
		`"read":{"property":{}}`:       401,
		`"read":{"and":[]}`:            401,
		`"read":{"topic_prefix":[""]}`: 401,
		`"read":"all","publish":{"any":[{"type":["a"]},{"topic_prefix":[""]}]}`: 401,

		`"read":"all","aud":"shop"`:           401,
		`"read":"all","aud":[]`:               401,
		`"read":"all","aud": null`:            401,
		`"Read":"all"`:                        401,
		`"read":"all","ADMIN":true`:           401,
		`"read":"all","Exp":1e12`:             401,
		`"read":{"topic":["a"]},"read":"all"`: 401,
	} {
		t.Run(claims, func(t *testing.T) {
			site{t, s.url, s.client}.want("GET", "v1/messages", "", bearer(signed(claims)), status, "")
		})
	}
}

func TestTheAudienceCanBeNamed(t *testing.T) {
	t.Setenv(keyVariable, testKey)
	s := shell{t: t, log: testdb.SQLite(t)}.serve("--jwt-audience shop")
	s.want("GET", "v1/messages", "", bearer(signed(`"read":"all","aud":"shop"`)), 200, "")
	s.want("GET", "v1/messages", "", bearer(signed(`"read":"all","aud":"kfka"`)), 401, "")
}

// An empty value is what a script passes when its variable is not set.
func TestAnEmptyFilterFlagIsRefused(t *testing.T) {
	t.Setenv(keyVariable, testKey)
	sh := shell{t: t, log: testdb.SQLite(t)}
	sh.run("publish -t t hello", 0, "")
	for _, command := range []string{"read", "token --read", "transfer --to-log copy"} {
		for _, flag := range []string{"--topic", "--topic-prefix", "--property"} {
			for _, empty := range [][]string{{flag, ""}, {flag + "="}} {
				var out strings.Builder
				code := run(Context(t), append(sh.args(command), empty...), nil, &out, io.Discard)
				if code != 2 {
					t.Errorf("kfka %s %q: exit %d with %q, want 2", command, empty, code, &out)
				}
			}
		}
	}
}

func TestTokenWithoutAFilterGrantsEverything(t *testing.T) {
	t.Setenv(keyVariable, testKey)
	sh := shell{t: t, log: testdb.SQLite(t)}
	token := strings.TrimSpace(sh.run("token --read", 0, ""))
	sh.serve("").want("GET", "v1/messages", "", bearer(token), 200, "")
}
