// Package retry spaces out repeated attempts.
package retry

import (
	"context"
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
