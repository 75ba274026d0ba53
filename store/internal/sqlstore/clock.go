package sqlstore

import (
	"sync"
	"time"
)

const (
	// A larger step ahead of the database's clock is trusted only once it has lasted.
	clockTolerance   = time.Second
	jumpTrustedAfter = 10 * time.Minute
	// clockSkew is the tolerance at the first look, when it may be this host's clock that is wrong.
	clockSkew = 10 * time.Minute
)

func newClock() *clock { return &clock{start: time.Now(), tolerance: clockSkew} }

// clock checks the database's time against this process's monotonic clock, which cannot jump.
type clock struct {
	start time.Time

	mu         sync.Mutex
	tolerance  time.Duration
	lead       time.Duration // by how much the database is believed to be ahead
	aheadSince time.Time     // since when the database has been further ahead than lead
}

// trusted returns the database's time, or what it should be if it has just jumped ahead.
func (c *clock) trusted(database time.Time) time.Time {
	own := c.start.UTC().Add(time.Since(c.start))
	lead := database.Sub(own)
	c.mu.Lock()
	defer c.mu.Unlock()
	if lead > c.lead+c.tolerance {
		if c.aheadSince.IsZero() {
			c.aheadSince = time.Now()
		}
		if time.Since(c.aheadSince) < jumpTrustedAfter {
			return own.Add(c.lead)
		}
	}
	c.lead = max(lead, 0)
	c.tolerance = clockTolerance
	c.aheadSince = time.Time{}
	return database
}
