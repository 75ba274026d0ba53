package board

import (
	"time"

	"github.com/kfka-go/eventlog/internal/base/retry"
)

const (
	// outageKeys is how many different keys must fail, with no success between, to make an outage.
	outageKeys = 5
	// freshProbePause is the longest that a message which has not failed waits for an outage,
	// since what looks like an outage may be only a few bad messages.
	freshProbePause = time.Second
)

// Outage tells the failure of what all messages depend on from the failure of some messages.
// It is not safe for concurrent use.
type Outage struct {
	Backoff retry.Backoff

	failing      map[int64]bool // the lanes whose first tries have failed since the last success
	isOn         bool
	hasSucceeded bool // some message has succeeded in this process
	probes       int
	lastProbe    time.Time
	pause        time.Duration
}

// IsOn reports whether there is an outage.
func (o *Outage) IsOn() bool { return o.isOn }

// NoteFailure reports whether a failure counts as a try. The failure of a message that has had
// tries counted says nothing new, or a few dead keys would pass for an outage. But a
// process in which nothing has succeeded yet may have started in the midst of an outage.
func (o *Outage) NoteFailure(lane int64, tries int) (counts bool) {
	if o.isOn || tries > 0 && o.hasSucceeded {
		return !o.isOn
	}
	if o.failing == nil {
		o.failing = map[int64]bool{}
	}
	o.failing[lane] = true
	if len(o.failing) >= outageKeys {
		o.isOn = true
		o.noteProbe()
	}
	return !o.isOn
}

// NoteSuccess reports whether the success has ended an outage.
func (o *Outage) NoteSuccess() bool {
	wasOn := o.isOn
	o.isOn = false
	o.failing, o.probes = nil, 0
	o.hasSucceeded = true
	return wasOn
}

// WantsFreshProbe lets messages that have not failed take turns with those that have.
func (o *Outage) WantsFreshProbe() bool { return o.probes%2 == 1 }

// MayProbe reports whether one message may be tried now, and if so counts the probe.
func (o *Outage) MayProbe(isFresh bool) bool {
	pause := o.pause
	if isFresh {
		pause = min(pause, freshProbePause)
	}
	if time.Since(o.lastProbe) < pause {
		return false
	}
	o.noteProbe()
	return true
}

func (o *Outage) noteProbe() {
	o.lastProbe, o.pause = time.Now(), o.Backoff.Delay(o.probes)
	o.probes++
}
