package read

import (
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/kfka-go/eventlog/internal/core/outage"
	"github.com/kfka-go/eventlog/store/contract"
)

// The errors of a read, which package kfka describes.
var (
	ErrHistoryLost = errors.New("history lost")
	ErrUnknownID   = errors.New("unknown message ID")
	ErrBeyondHead  = errors.New("position is beyond the head of the log")
)

// HistoryLostError says what a reader missed, and how it can go on.
type HistoryLostError struct {
	// After is the position that the reader had reached.
	After int64
	// Oldest is the Seq from which nothing that the filter could match is missing.
	Oldest int64
	// Resume, given to SubscribeAt, accepts the loss and goes on with
	// everything that is left. Should newer messages expire too, that is a loss
	// again. With ages per topic that can begin before Oldest.
	Resume contract.Position
}

func (e *HistoryLostError) Error() string {
	return fmt.Sprintf("%v: messages after seq %d have expired; the log is whole from seq %d", ErrHistoryLost, e.After, e.Oldest)
}

// Unwrap returns [ErrHistoryLost].
func (e *HistoryLostError) Unwrap() error { return ErrHistoryLost }

// sameLog returns an error unless st is of the log that was seen to reach seq.
func sameLog(st contract.State, logID string, seq int64) error {
	switch {
	case st.LogID != logID:
		return fmt.Errorf("%w: the log has been recreated", ErrBeyondHead)
	case st.Last >= seq:
		return nil
	case st.Replica:
		return fmt.Errorf("%w: a read-only server has reached seq %d, and not yet %d", contract.ErrUnavailable, st.Last, seq)
	default:
		return fmt.Errorf("%w: seq %d is past the last message, %d", ErrBeyondHead, seq, st.Last)
	}
}

// retryable returns how long to pause before a read is tried again, or false to give up.
func retryable(trouble *outage.Outage, logger *slog.Logger, action string, err error) (time.Duration, bool) {
	if errors.Is(err, ErrHistoryLost) || errors.Is(err, ErrBeyondHead) || errors.Is(err, contract.ErrClosed) {
		return 0, false
	}
	return trouble.Note(logger, action, err)
}
