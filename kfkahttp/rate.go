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
	"github.com/kfka-go/eventlog/store/contract"
)

const (
	rateIntervals  = 30
	shortestPeriod = time.Minute
	defaultPeriod  = time.Hour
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
	period := cmp.Or(q.period, defaultPeriod)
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
		isClear, err := h.isClearBoundary(ctx, before, last)
		if err != nil {
			return nil, err
		}
		if !isClear {
			break
		}
		intervals = append(intervals, interval{End: end, PerSecond: float64(last-before) / length.Seconds()})
		end, last = start, before
	}
	slices.Reverse(intervals)
	return intervals, nil
}

// isClearBoundary reports whether few of an interval's first Seqs are gone. Missing Seqs may belong to any earlier interval.
func (h *Handler) isClearBoundary(ctx context.Context, before, last int64) (bool, error) {
	const fewSeqs, fewParts = 10, 10
	tolerated := max(fewSeqs, (last-before)/fewParts)
	if last-before <= tolerated {
		return true, nil
	}
	first, err := h.m.Store().Entries(ctx, contract.Range{After: before, Through: before + tolerated, Limit: 1})
	return len(first) > 0, err
}
