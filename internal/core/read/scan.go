package read

import (
	"context"
	"fmt"
	"iter"
	"math"

	"github.com/kfka-go/eventlog/store/contract"
)

// Scan reads history forwards, page by page, and notices what expires ahead of it.
type Scan struct {
	allowance
	r      *Reader
	until  context.Context // the Manager's stage at whose end the scan fails
	opened contract.State
	seq    int64

	noPayload bool
	limit     int // of records, for the next page
	expected  int // how many more the reader will take, or 0 if that is not known
	pages     int
	ahead     *pendingPage
	ready     []contract.Record // read while finding the start: every match up to the end
}

// end returns the log's last Seq when the scan began.
func (s *Scan) end() int64 { return s.opened.Settled.Seq }

// History yields the matches that the log had when the scan began, a page at a time.
// An error is the last thing yielded.
func (s *Scan) History(ctx context.Context) iter.Seq2[[]contract.Record, error] {
	if s.replayThrough >= s.end() {
		s.replayThrough = math.MaxInt64 // what expires beyond the end is not for this reader
	}
	return func(yield func([]contract.Record, error) bool) {
		for s.seq < s.end() {
			recs, err := s.next(ctx, s.end())
			if !yield(recs, err) || err != nil {
				return
			}
		}
	}
}

// next returns the next matches, and moves the scan past them or towards through.
func (s *Scan) next(ctx context.Context, through int64) ([]contract.Record, error) {
	if recs := s.ready; recs != nil {
		s.ready = nil
		s.seq = s.end()
		s.anyThrough = 0
		return recs, nil
	}
	page, err := s.fetch(ctx, through)
	if err != nil {
		return nil, fmt.Errorf("read after %d: %w", s.seq, err)
	}
	st := page.State
	if err := sameLog(st, s.opened.LogID, page.Rest.Through); err != nil {
		return nil, err
	}
	// The scan began with what had expired by then hidden, also if no sweep has stored that yet.
	st.Horizon = st.Horizon.Union(s.known)
	if err := s.accept(st, s.seq); err != nil {
		return nil, err
	}
	s.limit = nextLimit(s.limit, page.Records)
	s.seq = page.Rest.After
	recs := dropExpired(page.Records, st.Horizon)
	if len(recs) > 0 {
		s.anyThrough = 0
	}
	s.planNextPage(len(recs), through)
	return recs, nil
}

// planNextPage reads ahead for a reader that has shown that it wants much.
func (s *Scan) planNextPage(taken int, through int64) {
	s.pages++
	if s.expected == 0 {
		if s.pages > 1 && s.seq < through {
			s.readAhead(through)
		}
		return
	}
	s.expected = max(s.expected-taken, 0)
	if s.expected > 0 {
		s.limit = min(s.limit, s.expected)
	}
}

// Totals returns the state in which the scan began, and the Seq of its first match, or 0.
func (s *Scan) Totals(ctx context.Context) (st contract.State, first int64, err error) {
	s.noPayload = true
	s.limit = 1
	for s.opened.Count() > 0 && s.seq < s.end() {
		recs, err := s.next(ctx, s.end())
		if err != nil {
			return st, 0, err
		}
		if len(recs) > 0 {
			return s.opened, recs[0].Seq, nil
		}
	}
	return s.opened, 0, nil
}
