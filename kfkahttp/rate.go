package kfkahttp

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/kfka-go/eventlog/internal/app/answer"
	"github.com/kfka-go/eventlog/internal/base/hidden"
	"github.com/kfka-go/eventlog/predicate"
)

const (
	rateIntervals  = 30
	shortestPeriod = time.Minute
	longestPeriod  = 365 * 24 * time.Hour
)

// interval is a stretch of time, with the Seqs that the log has given out in it.
type interval struct {
	End       time.Time `json:"end"`
	PerSecond float64   `json:"per_second"`
}

func (h *Handler) rate(w http.ResponseWriter, r *http.Request) error {
	if _, err := h.grant(r, "administer", mayAdminister); err != nil {
		return err
	}
	q, err := parseQuery(r.URL.RawQuery, []string{"period"})
	if err != nil {
		return err
	}
	period := cmp.Or(q.period, time.Hour)
	if period < shortestPeriod {
		return badRequest("period is %v, and must be at least %v", period, shortestPeriod)
	}
	intervals, err := h.intervals(r.Context(), period/rateIntervals)
	if err == nil {
		answer.JSON(w, http.StatusOK, map[string][]interval{"intervals": intervals})
	}
	return err
}

// intervals goes back from now, and ends where eviction has taken the rows that would tell.
func (h *Handler) intervals(ctx context.Context, length time.Duration) ([]interval, error) {
	st, err := hidden.In(h.m).State(ctx)
	if err != nil {
		return nil, err
	}
	evicted, _ := st.Horizon.Bounds(predicate.All())
	intervals := []interval{}
	end, last := st.Now, st.Settled.Seq
	for len(intervals) < rateIntervals {
		start, before := end.Add(-length), int64(0)
		if last > 0 {
			before, err = h.m.Store().SeqBefore(ctx, start)
		}
		if err != nil {
			return nil, err
		}
		if evicted > 0 && before <= evicted {
			break
		}
		before = min(before, last)
		intervals = append(intervals, interval{End: end, PerSecond: float64(last-before) / length.Seconds()})
		end, last = start, before
	}
	slices.Reverse(intervals)
	return intervals, nil
}
