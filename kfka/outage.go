package kfka

import (
	"errors"
	"log/slog"
	"time"

	"github.com/kfka-go/eventlog/internal/retry"
)

// refusalGrace is how long a reader tries again after errors that do not say
// that the database is away, such as a missing table during a restore.
const refusalGrace = time.Minute

// outage is a run of failed reads. Its zero value means that all is well.
type outage struct {
	failures int
	warner   retry.Warner
	refused  time.Time // since when every error has been a refusal
}

// note returns how long to pause before the next attempt, or false to give up.
func (o *outage) note(logger *slog.Logger, action string, err error) (time.Duration, bool) {
	switch {
	case errors.Is(err, ErrHistoryLost), errors.Is(err, ErrBeyondHead), errors.Is(err, ErrClosed):
		return 0, false
	case errors.Is(err, ErrUnavailable):
		o.refused = time.Time{}
	case o.refused.IsZero():
		o.refused = time.Now()
	case time.Since(o.refused) > refusalGrace:
		return 0, false
	}
	o.warner.Warn(logger, "cannot "+action, err)
	o.failures++
	return retry.Database.Delay(o.failures), true
}
