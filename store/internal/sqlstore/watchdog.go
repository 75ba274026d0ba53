package sqlstore

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"
)

// watchdog cancels a read from which nothing has been heard for too long. A limit
// on the whole read could not tell a dead connection from a slow link.
type watchdog struct {
	heard   atomic.Bool
	stopped atomic.Bool
	timer   *time.Timer
}

// checksPerPatience is how often a watchdog looks. It spares each row a look at the clock.
const checksPerPatience = 4

// silence is the cause with which a watchdog cancels.
type silence time.Duration

func (s silence) Error() string { return fmt.Sprint("no answer for ", time.Duration(s)) }

func startWatchdog(patience time.Duration, cancel context.CancelCauseFunc) *watchdog {
	w := &watchdog{}
	interval := patience / checksPerPatience
	quietChecks := 0
	w.timer = time.AfterFunc(time.Hour, func() {
		quietChecks++
		if w.heard.Swap(false) {
			quietChecks = 0
		}
		if quietChecks == checksPerPatience {
			cancel(silence(patience))
		} else if !w.stopped.Load() {
			w.timer.Reset(interval)
		}
	})
	w.timer.Reset(interval) // only now can the function use w.timer
	return w
}

// feed notes that the server has sent something. A nil watchdog ignores it.
func (w *watchdog) feed() {
	if w != nil && !w.heard.Load() {
		w.heard.Store(true)
	}
}

func (w *watchdog) stop() {
	w.stopped.Store(true)
	w.timer.Stop()
}
