package kfka

import (
	"errors"
	"fmt"
)

// Errors to test for with [errors.Is].
var (
	// ErrHistoryLost means that messages after the reader's position have
	// expired. Its typed form is [HistoryLostError].
	ErrHistoryLost = errors.New("history lost")
	// ErrUnknownID means that no message has the ID: it never did, or it has expired.
	ErrUnknownID = errors.New("unknown message ID")
	// ErrBeyondHead means that a position lies past the end of the log, as after
	// the database is restored from a backup or recreated.
	ErrBeyondHead = errors.New("position is beyond the head of the log")
	// ErrIDConflict means that the log holds a different message with the same ID.
	ErrIDConflict = errors.New("ID belongs to a different message")
	// ErrInvalidMessage means that a message breaks a limit. Nothing was written.
	ErrInvalidMessage = errors.New("invalid message")
	// ErrOutcomeUnknown means that a publish may or may not have been committed.
	// Publish again under the same IDs. Its typed form is [OutcomeUnknownError].
	ErrOutcomeUnknown = errors.New("outcome unknown")
	// ErrUnavailable means that the database could not do the work just now.
	// Nothing was written, and a later attempt may succeed.
	ErrUnavailable = errors.New("database unavailable")
	// ErrClosed means that the Manager, subscription or store has been closed.
	ErrClosed = errors.New("closed")
)

// HistoryLostError says what a reader missed, and how it can go on.
type HistoryLostError struct {
	// After is the position that the reader had reached.
	After int64
	// Oldest is the Seq from which nothing that the filter could match is missing.
	Oldest int64
	// Resume, given to [Manager.SubscribeAt], accepts the loss and goes on with
	// everything that is left. Should newer messages expire too, that is a loss
	// again. With ages per topic that can begin before Oldest.
	Resume Position
}

func (e *HistoryLostError) Error() string {
	return fmt.Sprintf("%v: messages after seq %d have expired; the log is whole from seq %d", ErrHistoryLost, e.After, e.Oldest)
}

// Unwrap returns [ErrHistoryLost].
func (e *HistoryLostError) Unwrap() error { return ErrHistoryLost }

// OutcomeUnknownError names the messages of a publish that may have been committed.
type OutcomeUnknownError struct {
	IDs []string // in the order of the batch
	Err error
}

func (e *OutcomeUnknownError) Error() string {
	ids := fmt.Sprintf("ID %q", e.IDs[0])
	if len(e.IDs) > 1 {
		ids = fmt.Sprintf("the same %d IDs (%q first)", len(e.IDs), e.IDs[0])
	}
	return fmt.Sprintf("the publish may have been committed; retry it under %s: %v", ids, e.Err)
}

// Is reports true for [ErrOutcomeUnknown], and for the cause. It leaves out
// [ErrUnavailable], whose promise that nothing was written does not hold here.
func (e *OutcomeUnknownError) Is(target error) bool {
	return target == ErrOutcomeUnknown || target != ErrUnavailable && errors.Is(e.Err, target)
}
