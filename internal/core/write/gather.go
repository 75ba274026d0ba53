package write

import "time"

const (
	longestGather = 2 * time.Millisecond
	// After each wait in vain the penalty doubles, and a quarter as many waits are skipped.
	maxPenalty     = 255
	penaltyPerSkip = 4
)

// gatherer waits briefly after a commit for the callers that it has just
// answered. Without that, callers in a loop settle into two halves that take
// turns, and pay for twice the commits. A lone caller is never waited for, and
// when callers do not come back in time the waits grow rare.
type gatherer struct{ skip, penalty int }

func (g *gatherer) wait(c *committer, longest time.Duration) {
	if g.skip > 0 {
		g.skip--
		return
	}
	timer := time.NewTimer(longest)
	defer timer.Stop()
	for !c.gathered() {
		select {
		case <-c.wakeLeader:
		case <-timer.C:
			g.skip = g.penalty / penaltyPerSkip
			g.penalty = min(2*g.penalty+1, maxPenalty)
			return
		}
	}
	g.penalty = 0
}

// idleUntil marks the leader as idle, to be woken only when the queue has grown by n requests.
// It returns the length that the queue will then have.
func (c *committer) idleUntil(n int) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.leaderBusy = false
	c.wakeAt = len(c.queue) + n
	return c.wakeAt
}

func (c *committer) gathered() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.queue) >= c.wakeAt || c.closed
}
