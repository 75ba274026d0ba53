package contract

import (
	"context"
	"fmt"

	"github.com/kfka-go/eventlog/predicate"
)

// Key is a message's key, which belongs to its topic.
type Key struct{ Topic, Name string }

// KeyOf returns the record's key.
func KeyOf(r *Record) Key { return Key{Topic: r.Topic, Name: r.Key} }

// Claim moves a key from one version to a higher one. A key that has none has version 0.
type Claim struct {
	Key
	From, To int64
}

// ClaimError is an [ErrVersionConflict] with the key's present version.
type ClaimError struct {
	Claim
	Present int64
}

func (e *ClaimError) Error() string {
	return fmt.Sprintf("%v: key %q of topic %q has version %d, not %d", ErrVersionConflict, e.Name, e.Topic, e.Present, e.From)
}

// Unwrap returns [ErrVersionConflict].
func (e *ClaimError) Unwrap() error { return ErrVersionConflict }

// Keys answers questions about keys. A store that has this ability also honours [Commit.Claims].
type Keys interface {
	// Versions returns the last committed version of each key, in the order given.
	// No deletion of rows changes it. It waits for no transaction.
	Versions(ctx context.Context, keys []Key) ([]int64, error)

	// Latest returns, in any order, for each key that the filter allows, the last Seq up
	// to through that is a match or a tombstone. It may add rows that do not match,
	// unless the filter is one topic with keys.
	// Rows count whether they have expired or not, and through is settled.
	Latest(ctx context.Context, filter predicate.Predicate, through int64) ([]int64, error)
}
