package kfkahttp

import (
	"runtime"
	"sync"
	"time"
)

const (
	// longestPause bounds what pacing adds to a message's delay.
	longestPause = 50 * time.Millisecond
	// writersShare is the part of the processors, one in so many, that writing to streams may take.
	writersShare = 8
	// countingPeriod is how long a stream counts as busy after it has written.
	countingPeriod = 4 * longestPause
	// medianStep is the part of itself, one in so many, by which the estimate of the median moves.
	medianStep = 32
)

// pacer says how long a stream pauses after writing, so that it has more to send at once.
// A write costs about the same for one message as for twenty. Without pauses, a crowd of
// streams would take the processors from the publishers, for writes of one message each.
//
// The pause follows from what is measured: how many streams are busy, and how long each takes.
type pacer struct {
	mu sync.Mutex
	// usual follows the median time that a stream takes to send, which a few stalled clients do not move.
	usual time.Duration
	// period counts from 1, and began then. busy and busyBefore are the streams that have written in it, and in the one before.
	period           int64
	began            time.Time
	busy, busyBefore int
	processors       int
}

// pause takes the time that a stream has just spent on sending. lastPeriod is the stream's own, and begins as 0.
func (p *pacer) pause(now time.Time, took time.Duration, lastPeriod *int64) time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	if age := now.Sub(p.began); age >= countingPeriod {
		p.beginPeriod(now, age < 2*countingPeriod)
	}
	if *lastPeriod != p.period {
		*lastPeriod = p.period
		p.busy++
	}
	step := p.usual/medianStep + 1
	if took < p.usual {
		step = -step
	}
	p.usual += step
	round := p.usual * time.Duration(max(p.busy, p.busyBefore))
	return min(round*writersShare/time.Duration(p.processors), longestPause)
}

func (p *pacer) beginPeriod(now time.Time, followsTheLast bool) {
	p.busyBefore = 0
	if followsTheLast {
		p.busyBefore = p.busy
	}
	p.period++
	p.began = now
	p.busy = 0
	p.processors = runtime.GOMAXPROCS(0)
}
