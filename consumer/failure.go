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

// sortedError is an error of which a handler has said what kind it is.
type sortedError struct {
	error
	isPermanent bool
	pause       time.Duration
}

func (e *sortedError) Unwrap() error { return e.error }

// Permanent marks a handler's error as one for which trying again is useless. The message
// becomes a dead letter at once.
func Permanent(err error) error {
	return &sortedError{error: cmp.Or(err, errors.New("a permanent failure")), isPermanent: true}
}

// RetryAfter asks for the message again after d, which is at most a year. Its key waits
// meanwhile, and this does not count as a try.
func RetryAfter(d time.Duration, err error) error {
	return &sortedError{error: cmp.Or(err, errors.New("put off")), pause: min(max(d, 0), longestPause)}
}

type tryKey struct{}

// Try returns, in a handler, which try this is for its message, from 1.
func Try(ctx context.Context) int {
	earlier, _ := ctx.Value(tryKey{}).(int)
	return earlier + 1
}

// fateOf decides what becomes of a message that has failed. counts is asked only about an ordinary error.
func fateOf(past board.Past, cause error, maxTries int, backoff retry.Backoff, counts func() bool) board.Fate {
	fate := board.Fate{Past: board.Past{Tries: past.Tries, Error: cmp.Or(storable(cause.Error(), maxErrorBytes), "an error without a text")}}
	sorted, isSorted := errors.AsType[*sortedError](cause)
	switch {
	case isSorted && sorted.isPermanent:
		fate.Tries++
		fate.IsDead = true
	case isSorted:
		fate.Pause = sorted.pause
	case counts():
		fate.Tries++
		fate.IsDead = maxTries > 0 && fate.Tries >= maxTries
		fate.Pause = backoff.Delay(past.Tries)
	default:
		fate.Pause = backoff.Delay(past.Tries)
	}
	return fate
}
