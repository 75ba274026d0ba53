// Package retry spaces out repeated attempts.
package retry

import (
	"context"
	"iter"
	"log/slog"
	"math/rand/v2"
	"time"
)

// Backoff is a delay that doubles from Min to Max, with jitter so that
// processes that collided once do not collide again.
type Backoff struct{ Min, Max time.Duration }

// Database suits waiting for a database to come back.
var Database = Backoff{Min: 2 * time.Millisecond, Max: time.Second}

// Delay returns the pause after the given number of earlier pauses.
func (b Backoff) Delay(pauses int) time.Duration {
	d := b.Min
	for ; pauses > 0 && d < b.Max; pauses-- {
		d *= 2
	}
	d = min(d, b.Max)
	return d/2 + rand.N(d/2+1)
}

// Wait sleeps for [Backoff.Delay], or returns the context's error.
func (b Backoff) Wait(ctx context.Context, pauses int) error {
	return Sleep(ctx, b.Delay(pauses))
}

// Tries yields 1, 2, 3 with growing pauses between them, until ctx ends. The first comes at once, and always.
func (b Backoff) Tries(ctx context.Context) iter.Seq[int] {
	return func(yield func(int) bool) {
		for try := 1; yield(try); try++ {
			if b.Wait(ctx, try-1) != nil {
				return
			}
		}
	}
}

// Warner logs a failure that is being waited out, at most once a minute. Its zero value is ready.
type Warner struct{ last time.Time }

// Warn is not safe for concurrent use.
func (w *Warner) Warn(logger *slog.Logger, what string, err error) {
	if time.Since(w.last) > time.Minute {
		w.last = time.Now()
		logger.Warn("kfka: "+what+", and keeps trying", "error", err)
	}
}

// Sleep waits for d, or returns the context's error.
func Sleep(ctx context.Context, d time.Duration) error {
	if d <= 0 {
		return ctx.Err()
	}
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return ctx.Err()
	case <-ctx.Done():
		return ctx.Err()
	}
}
