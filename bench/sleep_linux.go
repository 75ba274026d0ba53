package main

import (
	"syscall"
	"time"
)

// sleepUntil avoids time.Sleep, which on Linux wakes up to a millisecond late.
// That is longer than a commit, and would hide the differences between contenders.
func sleepUntil(due time.Time) {
	for left := time.Until(due); left > 0; left = time.Until(due) {
		span := syscall.NsecToTimespec(left.Nanoseconds())
		_ = syscall.Nanosleep(&span, nil) // After a signal, the loop sleeps again.
	}
}
