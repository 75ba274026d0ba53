package write

import (
	"errors"
	"fmt"
	"slices"

	"github.com/kfka-go/eventlog/store/contract"
)

// ErrIDConflict means that the log holds a different message with the same ID.
var ErrIDConflict = errors.New("ID belongs to a different message")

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

// Is reports true for ErrOutcomeUnknown, and for the cause. It leaves out
// ErrUnavailable, whose promise that nothing was written does not hold here.
func (e *OutcomeUnknownError) Is(target error) bool {
	if target == contract.ErrOutcomeUnknown {
		return true
	}
	return target != contract.ErrUnavailable && errors.Is(e.Err, target)
}

// isTransient reports whether another attempt can succeed.
func isTransient(err error) bool {
	return errors.Is(err, contract.ErrUnavailable) || errors.Is(err, contract.ErrOutcomeUnknown)
}

// drewNoNumber reports whether a commit has failed too early to leave a hole.
func drewNoNumber(err error) bool {
	early := []error{contract.ErrUnstaged, contract.ErrVersionConflict, contract.ErrKeyHeld, contract.ErrKeyStaged}
	return slices.ContainsFunc(early, func(target error) bool { return errors.Is(err, target) })
}
