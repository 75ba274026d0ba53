// Package outage paces the background work of a Manager while its database fails.
package outage

import (
	"errors"
	"log/slog"
	"time"

	"github.com/kfka-go/eventlog/internal/base/retry"
	"github.com/kfka-go/eventlog/store/contract"
)

// refusalGrace is how long work is tried again after errors that do not say
// that the database is away, such as a missing table during a restore.
const refusalGrace = time.Minute

// Outage is a run of failures. Its zero value means that all is well.
type Outage struct {
	failures int
	warner   retry.Warner
	refused  time.Time // since when every error has been a refusal
}

// Note returns how long to pause before the next attempt, and whether to make one at all.
func (o *Outage) Note(logger *slog.Logger, action string, err error) (pause time.Duration, again bool) {
	if errors.Is(err, contract.ErrUnavailable) {
		o.refused = time.Time{}
	} else if o.refused.IsZero() {
		o.refused = time.Now()
	}
	o.warner.Warn(logger, "cannot "+action, err)
	o.failures++
	refusedTooLong := !o.refused.IsZero() && time.Since(o.refused) > refusalGrace
	giveUp := errors.Is(err, contract.ErrClosed) || refusedTooLong
	return retry.Database.Delay(o.failures), !giveUp
}
