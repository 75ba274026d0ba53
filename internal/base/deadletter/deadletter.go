// Package deadletter holds the form of a dead letter, which consumers write and erasure must see through.
package deadletter

import (
	"crypto/sha256"
	"encoding/hex"
)

// The properties of a letter. Package consumer describes them.
const (
	Consumer   = "kfka.consumer"
	Error      = "kfka.error"
	Seq        = "kfka.seq"
	ID         = "kfka.id"
	Topic      = "kfka.topic"
	Key        = "kfka.key"
	Type       = "kfka.type"
	Properties = "kfka.properties"
)

const (
	// LetterType is the type of a letter.
	LetterType = "dead-letter"
	// Annex ends the type and the ID of the message that has the properties for which a letter has no room.
	Annex = "-properties"
)

// KeyFor returns the key of the letter for a message that has this key. It lets an index
// find the letter, while a filter for the message's own key does not match the letter.
func KeyFor(key string) string {
	if key == "" {
		return ""
	}
	sum := sha256.Sum256([]byte(key))
	return "kfka.dead:" + hex.EncodeToString(sum[:16])
}
