package kfka

import (
	"github.com/kfka-go/eventlog/internal/core/read"
	"github.com/kfka-go/eventlog/internal/core/retention"
	"github.com/kfka-go/eventlog/internal/core/write"
	"github.com/kfka-go/eventlog/store/contract"
)

// Errors to test for with [errors.Is].
var (
	// ErrHistoryLost means that messages after the reader's position have
	// expired. Its typed form is [HistoryLostError].
	ErrHistoryLost = read.ErrHistoryLost
	// ErrUnknownID means that no message has the ID: it never did, or it has expired.
	ErrUnknownID = read.ErrUnknownID
	// ErrBeyondHead means that a position lies past the end of the log, as after
	// the database is restored from a backup or recreated.
	ErrBeyondHead = read.ErrBeyondHead
	// ErrIDConflict means that the log holds a different message with the same ID.
	ErrIDConflict = write.ErrIDConflict
	// ErrVersionConflict means that a message's Version does not follow its key's. Nothing
	// was written. Its typed form is [VersionConflictError].
	ErrVersionConflict = contract.ErrVersionConflict
	// ErrRetentionDiffers means that the log has another policy than [WithRetention] asks for.
	ErrRetentionDiffers = retention.ErrPolicyDiffers
	// ErrInvalidMessage means that a message breaks a limit. Nothing was written.
	ErrInvalidMessage = contract.ErrInvalidMessage
	// ErrOutcomeUnknown means that a publish may or may not have been committed.
	// Publish again under the same IDs. Its typed form is [OutcomeUnknownError].
	ErrOutcomeUnknown = contract.ErrOutcomeUnknown
	// ErrUnavailable means that the database could not do the work just now.
	// Nothing was written, and a later attempt may succeed.
	ErrUnavailable = contract.ErrUnavailable
	// ErrClosed means that the Manager, subscription or store has been closed.
	ErrClosed = contract.ErrClosed
)

// HistoryLostError says what a reader missed. After is the Seq that it had reached, and
// from Oldest on nothing that its filter could match is missing. Resume is a [Position]
// that accepts the loss: give it to [Manager.SubscribeAt] to go on with what is left.
type HistoryLostError = read.HistoryLostError

// OutcomeUnknownError is a publish that may have been committed. IDs are those of its
// messages, in the order of the batch, and Err is the cause.
type OutcomeUnknownError = write.OutcomeUnknownError

// VersionConflictError names a Topic and a Key, the Version that was refused, and the key's Current one.
type VersionConflictError = write.VersionConflictError
