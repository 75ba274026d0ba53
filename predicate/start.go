package predicate

import (
	"errors"
	"fmt"
	"time"

	"github.com/kfka-go/eventlog/internal/base/names"
)

// StartKind tells the start positions apart.
type StartKind uint8

// The start positions, named after the methods that set them.
const (
	Live StartKind = iota
	FromStart
	Rewind
	LastSeenID
	After
	Since
	Latest
)

// Start is where reading begins.
type Start struct {
	Kind StartKind
	N    int64     // the count for Rewind, the Seq for After
	ID   string    // for LastSeenID
	Time time.Time // for Since
}

// Start returns the start position of p. Setting one replaces the one before.
func (p Predicate) Start() Start { return p.start }

// Live starts with the next message published. It is the default.
func (p Predicate) Live() Predicate { return p.from(Start{}, nil) }

// FromStart starts with the oldest message that is left.
func (p Predicate) FromStart() Predicate { return p.from(Start{Kind: FromStart}, nil) }

// Rewind starts with the last n messages that match, oldest first, or with as
// many as are left.
func (p Predicate) Rewind(n int) Predicate {
	return p.from(Start{Kind: Rewind, N: int64(n)}, notNegative("rewind", int64(n)))
}

// LastSeenID starts after the message with this ID, which need not match the filter.
func (p Predicate) LastSeenID(id string) Predicate {
	return p.from(Start{Kind: LastSeenID, ID: id}, names.Require("last seen ID", id))
}

// After starts after the message with this Seq. After(0) asks for the whole
// log, and unlike FromStart fails if any of it has been evicted.
func (p Predicate) After(seq int64) Predicate {
	return p.from(Start{Kind: After, N: seq}, notNegative("after", seq))
}

// Since starts with the first message appended at or after t, by the database's
// clock, or with the oldest that is left. A message's own Time plays no part.
// A time later than the newest message starts with the next one published.
func (p Predicate) Since(t time.Time) Predicate {
	var err error
	if t.Year() < 1 || t.Year() > 9999 {
		err = errors.New("since is outside the years 1 to 9999")
	}
	return p.from(Start{Kind: Since, Time: t}, err)
}

// Latest starts with the last match of each key, in the order of their Seqs. It leaves
// out a key that has had a tombstone since, and the history of messages without a key.
// Its cost follows the number of keys, not that of their messages.
func (p Predicate) Latest() Predicate { return p.from(Start{Kind: Latest}, nil) }

func (p Predicate) from(start Start, err error) Predicate {
	if err != nil {
		return p.fail(err)
	}
	p.start = start
	return p
}

func notNegative(field string, n int64) error {
	if n < 0 {
		return fmt.Errorf("%s is %d, and may not be below 0", field, n)
	}
	return nil
}
