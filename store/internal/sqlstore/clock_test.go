package sqlstore

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestJumpOfTheDatabasesClockIsBelievedOnlyOnceItHasLasted(t *testing.T) {
	const year = 365 * 24 * time.Hour
	synctest.Test(t, func(t *testing.T) {
		c := newClock()
		for i, step := range []struct{ wait, lead, believed time.Duration }{
			{0, year, 0}, // even at the first look
			{time.Second, 5 * time.Minute, 5 * time.Minute},
			{time.Second, 7 * time.Minute, 5 * time.Minute},
			{time.Second, 5 * time.Minute, 5 * time.Minute},
			{time.Hour, year, 5 * time.Minute},
			{9 * time.Minute, year, 5 * time.Minute},
			{time.Minute, year, year},
			{time.Second, -year, -year},
			{time.Second, 0, 0},
		} {
			time.Sleep(step.wait)
			now := time.Now().UTC()
			if got := c.trusted(now.Add(step.lead)).Sub(now); got != step.believed {
				t.Fatalf("step %d: a lead of %v is believed as %v, want %v", i, step.lead, got, step.believed)
			}
		}
	})
}
