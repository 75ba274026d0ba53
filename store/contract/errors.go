package contract

import (
	"errors"
	"fmt"
)

// The errors of a store. Package kfka has those that callers of a Manager see.
var (
	// ErrUnavailable means that nothing was written, and a later attempt may succeed.
	ErrUnavailable = errors.New("database unavailable")
	// ErrOutcomeUnknown means that a write may or may not have been committed.
	ErrOutcomeUnknown = errors.New("outcome unknown")
	// ErrInvalidMessage means that a record is refused for what it holds.
	ErrInvalidMessage = errors.New("invalid message")
	// ErrClosed means that the store has been closed.
	ErrClosed = errors.New("closed")
	// ErrDuplicateID means that the log holds one of a commit's IDs.
	ErrDuplicateID = errors.New("duplicate ID")
	// ErrUnstaged means that a staged or scheduled record has gone before a commit could replace it.
	ErrUnstaged = errors.New("already sequenced")
	// ErrVersionConflict means that a key's version is not the one that a claim moves it from.
	ErrVersionConflict = errors.New("version conflict")
	// ErrKeyHeld means that an open transaction has claimed a version of a key.
	ErrKeyHeld = errors.New("a key is held by an open transaction")
	// ErrKeyStaged means that an earlier version of a key has yet to enter the log.
	ErrKeyStaged = errors.New("an earlier version of a key is staged")
	// ErrFenced means that a consumer's partition has another owner by now.
	ErrFenced = errors.New("the partition has been taken over or moved")
)

// Lacks returns the error for a store in whose [Abilities] the named field is nil.
func Lacks(s Store, ability string) error {
	return fmt.Errorf("%w: the store, a %T, has no %s", errors.ErrUnsupported, s, ability)
}
