//go:build unix

package dburl_test

import (
	"math/rand/v2"
	"net/url"
	"strings"
	"testing"

	"github.com/kfka-go/eventlog/internal/app/dburl"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
)

// passwordForm is one way to put a password into an address.
type passwordForm struct {
	address string // with PASSWORD in its place
	escape  func(password string) string
	hint    string // what an error must say if the password was not escaped; empty if it never has to be
}

func asItIs(password string) string { return password }

func percentEncoded(password string) string {
	return strings.ReplaceAll(url.QueryEscape(password), "+", "%20")
}

func quoted(password string) string {
	return "'" + strings.NewReplacer(`\`, `\\`, `'`, `\'`).Replace(password) + "'"
}

// awkwardPasswords returns the same passwords in every run: each awkward piece alone, and then mixes.
func awkwardPasswords() []string {
	pieces := []string{
		"@", "/", "?", "#", "%", "%41", "%2F", ":", "&", "=", "+", " ", ",", ";", "'", `"`, `\`, "(", ")", "[", "]", "$", "{{",
		"://", "@tcp(", ")/", "3306/", "?a=", "&b=", " c=", "é", "密",
	}
	var passwords []string
	for _, piece := range pieces {
		passwords = append(passwords, piece+secret, secret+piece+secret+piece)
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range 80 {
		parts := []string{secret, secret}
		for range 1 + random.IntN(5) {
			parts = append(parts, pieces[random.IntN(len(pieces))])
		}
		random.Shuffle(len(parts), func(i, j int) { parts[i], parts[j] = parts[j], parts[i] })
		passwords = append(passwords, strings.Join(parts, ""))
	}
	return passwords
}

func anyPasswordWorksOrGetsAHint(t *testing.T, setPassword func(password string) error, forms ...passwordForm) {
	for _, password := range awkwardPasswords() {
		Check(t, setPassword(password))
		for _, form := range forms {
			escaped := strings.Replace(form.address, "PASSWORD", form.escape(password), 1)
			if _, err := ask(t, escaped, "SELECT 1"); err != nil {
				t.Errorf("%s: %v", escaped, err)
			}
			pasted := strings.Replace(form.address, "PASSWORD", password, 1)
			if _, err := ask(t, pasted, "SELECT 1"); err != nil {
				wantQuietError(t, pasted, err, form.hint)
			}
			if place := dburl.Place(escaped); place == "" || strings.Contains(place, secret) {
				t.Errorf("%s: the place is %q", escaped, place)
			}
		}
	}
}
