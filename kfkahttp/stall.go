package kfkahttp

import (
	"sync"
	"time"
)

// client is the far end of a transfer. Its methods may be called during a read or a write.
type client interface {
	// moved returns how many bytes it has sent or taken.
	moved() int64
	// cutOff makes the transfer fail.
	cutOff()
}

// watch cuts off a client that holds memory of the share, and moves less than a
// writeChunk in a whole period, while another request waits for that memory. One short
// deadline for all clients would also drop slow clients that are in nobody's way.
//
// Once stop has returned, the client is not used again.
func (s *share) watch(c client, period time.Duration) (stop func()) {
	var (
		mu      sync.Mutex
		timer   *time.Timer
		stopped bool
	)
	before := c.moved()
	check := func() {
		mu.Lock()
		defer mu.Unlock()
		if stopped {
			return
		}
		now := c.moved()
		if now-before < writeChunk && s.waiting.Load() > 0 {
			c.cutOff()
		}
		before = now
		timer.Reset(period)
	}
	mu.Lock()
	defer mu.Unlock()
	timer = time.AfterFunc(period, check)
	return func() {
		mu.Lock()
		defer mu.Unlock()
		stopped = true
		timer.Stop()
	}
}
