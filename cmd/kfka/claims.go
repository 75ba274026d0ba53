package main

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/golang-jwt/jwt/v5"

	"github.com/kfka-go/eventlog/internal/app/wire"
	"github.com/kfka-go/eventlog/kfkahttp"
)

// claims are a grant, signed with HS256.
type claims struct {
	jwt.RegisteredClaims
	// Audience hides the registered claim, which cannot tell an empty list from none.
	Audience  *jwt.ClaimStrings `json:"aud,omitempty"`
	Read      *scope            `json:"read,omitempty"`
	Publish   *scope            `json:"publish,omitempty"`
	Erase     *scope            `json:"erase,omitempty"`
	Operate   bool              `json:"operate,omitempty"`
	Admin     bool              `json:"admin,omitempty"`
	Consumers []string          `json:"consumers,omitempty"`
}

// claimNames are the claims that decide what a token may do. Any other is ignored.
var claimNames = []string{"read", "publish", "erase", "admin", "operate", "consumers", "sub", "aud", "exp", "nbf"}

// UnmarshalJSON refuses a claim that is repeated or in another letter case. encoding/json
// would let "Admin", which may be meant for another service, make an administrator.
func (c *claims) UnmarshalJSON(text []byte) error {
	seen := map[string]bool{}
	err := wire.Members(text, func(name, value []byte) error {
		if string(name) == "aud" && string(value) == "null" { // it would pass for a token without an audience
			return jwt.ErrTokenInvalidAudience
		}
		for _, known := range claimNames {
			if !strings.EqualFold(known, string(name)) {
				continue
			}
			if known != string(name) || seen[known] {
				return fmt.Errorf("the claim %q is repeated, or in another letter case", known)
			}
			seen[known] = true
		}
		return nil
	})
	if err != nil {
		return err
	}
	type withoutThisMethod claims
	return json.Unmarshal(text, (*withoutThisMethod)(c))
}

// grant returns what verified claims allow on the server of that name.
func (c *claims) grant(audience string) (kfkahttp.Grant, error) {
	if c.Audience != nil && !slices.Contains(*c.Audience, audience) {
		return kfkahttp.Grant{}, jwt.ErrTokenInvalidAudience
	}
	return kfkahttp.Grant{
		Read: c.Read.granted(), Publish: c.Publish.granted(), Erase: c.Erase.granted(),
		Subject: c.Subject, Admin: c.Admin, Operate: c.Operate, Consumers: c.Consumers, Expires: c.ExpiresAt.Time,
	}, nil
}
