package kfkahttp

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"
	"uuid"
)

// idPrefixBytes is how much of a publisher's hash begins its IDs.
const idPrefixBytes = 8

// idPrefix returns what keeps the IDs of a grant to publish apart from all others.
// IDs are unique over the whole log, so a publisher could otherwise find out, or
// take, the IDs of messages outside its grant. All prefixes have one length, so that
// no two publishers' IDs can run together.
func (g Grant) idPrefix() string {
	if g.Publish.MatchesAll() {
		return ""
	}
	who := "subject " + g.Subject
	if g.Subject == "" {
		who = "filter " + g.Publish.String()
	}
	sum := sha256.Sum256([]byte(who))
	return hex.EncodeToString(sum[:idPrefixBytes]) + ":"
}

// confine puts an ID under a publisher's prefix. It leaves its own results as they
// are, so that a retry may give either the original ID or the stored ID.
func confine(id, prefix string) string {
	switch {
	case strings.HasPrefix(id, prefix), isRandomUUID(id):
		return id
	case id == "": // the Manager's generator may make IDs that a retry could not give
		return uuid.NewV7().String()
	}
	return prefix + id
}

// isRandomUUID reports whether id is a UUID that nobody can guess.
func isRandomUUID(id string) bool {
	parsed, err := uuid.Parse(id)
	if err != nil || !strings.EqualFold(parsed.String(), id) {
		return false
	}
	const standardVariant = 0b10 // RFC 9562, sections 4.1 and 4.2
	version := parsed[6] >> 4
	variant := parsed[8] >> 6
	return variant == standardVariant && (version == 4 || version == 7)
}
