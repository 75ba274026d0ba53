package data

import "github.com/kfka-go/eventlog/kfka"

// payloadComment marks the column of a message's payload, also in a table that has been made from a log.
const payloadComment = "the message's payload"

// MessageColumns are the columns that every message has.
var MessageColumns = []Column{
	{Name: "seq", Kind: Int, NotNull: true},
	{Name: "id", Size: kfka.MaxNameBytes, NotNull: true},
	{Name: "topic", Size: kfka.MaxNameBytes, NotNull: true},
	{Name: "type", Size: kfka.MaxNameBytes, NotNull: true},
	{Name: "time", Kind: Instant, Scale: 6, NotNull: true},
	{Name: "properties", Kind: JSON, NotNull: true},
	{Name: "payload", Kind: Bytes, NotNull: true, Comment: payloadComment},
}

// KeyColumns are NULL for a message that has no key, no version or is no tombstone.
var KeyColumns = []Column{
	{Name: "key", Size: kfka.MaxNameBytes, Optional: true},
	{Name: "version", Kind: Int, Optional: true},
	{Name: "tombstone", Kind: Bool, Optional: true},
}
