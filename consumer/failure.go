package consumer

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/kfka-go/eventlog/consumer/internal/board"
	"github.com/kfka-go/eventlog/internal/base/retry"
	"github.com/kfka-go/eventlog/kfka"
)

const (
	maxErrorBytes = 1024
	longestPause  = 365 * 24 * time.Hour
)

// Failure is one failed try.
type Failure struct {
	Worker   int
	Messages []kfka.Message
	Try      int // from 1
	Err      error
}

// classifiedError is an error of which a handler has said what kind it is.
type classifiedError struct {
	error
	isPermanent bool
	pause       time.Duration
}

func (e *classifiedError) Unwrap() error { return e.error }

// Permanent marks a handler's error as not worth trying again. The message
// becomes a dead letter at once.
func Permanent(err error) error {
	return &classifiedError{error: cmp.Or(err, errors.New("a permanent failure")), isPermanent: true}
}

// RetryAfter asks for the message again after d, which is at most a year. Its key waits
// meanwhile, and this does not count as a try.
func RetryAfter(d time.Duration, err error) error {
	return &classifiedError{error: cmp.Or(err, errors.New("put off")), pause: min(max(d, 0), longestPause)}
}

type tryKey struct{}

// Try returns, in a handler, which try this is for its message, from 1.
func Try(ctx context.Context) int {
	earlier, _ := ctx.Value(tryKey{}).(int)
	return earlier + 1
}

// dispositionOf decides what becomes of a message that has failed. counts reports whether the
// failure counts as a try, and is asked only about an ordinary error.
func dispositionOf(past board.Past, cause error, maxTries int, backoff retry.Backoff, counts func() bool) board.Disposition {
	text := cmp.Or(storable(cause.Error(), maxErrorBytes), "an error without a text")
	disposition := board.Disposition{Tries: past.Tries, Error: text}
	classified, isClassified := errors.AsType[*classifiedError](cause)
	switch {
	case isClassified && classified.isPermanent:
		disposition.Tries++
		disposition.IsDead = true
	case isClassified:
		disposition.Pause = classified.pause
	case counts():
		disposition.Tries++
		disposition.IsDead = maxTries > 0 && disposition.Tries >= maxTries
		disposition.Pause = backoff.Delay(past.Tries)
	default:
		disposition.Pause = backoff.Delay(past.Tries)
	}
	return disposition
}
