package read

import (
	"context"
	"fmt"
	"iter"
	"math"
	"slices"

	"github.com/kfka-go/eventlog/store/contract"
)

// Scan reads history forwards, page by page, and notices what expires ahead of it.
type Scan struct {
	allowance
	r      *Reader
	until  context.Context // the Manager's stage at whose end the scan fails
	opened contract.State
	seq    int64

	noPayload  bool
	limit      int // of records, for the next page
	expected   int // how many more the reader will take, or 0 if that is not known
	pages      int
	ahead      []*pendingPage
	ready      *Batch  // read while finding the start: every match up to the end
	latestSeqs []int64 // those of the snapshot up to latest
	// uncompacted, unless nil, stands in for latestSeqs: the last Seq of each key that may have several.
	uncompacted map[contract.Key]int64
}

// end returns the log's last Seq when the scan began.
func (s *Scan) end() int64 { return s.opened.Settled.Seq }

// State returns the one in which the scan began, whose horizon hides all that had expired by then.
func (s *Scan) State() contract.State { return s.opened }

// SkipPayloads lets the store leave them out.
func (s *Scan) SkipPayloads() { s.noPayload = true }

// endOfHistory is end, or the last Seq for whose sake earlier matches may have been removed.
func (s *Scan) endOfHistory() int64 {
	if !s.known.Compacts(s.filter) {
		return s.end()
	}
	return max(s.end(), s.r.erasures.last().compacting)
}

// History yields the matches that the log had when the scan began, a page at a time. If
// compaction has meanwhile replaced some by later ones, it goes on to those. An error is
// the last thing yielded.
func (s *Scan) History(ctx context.Context) iter.Seq2[Batch, error] {
	if s.replayThrough >= s.end() {
		s.replayThrough = math.MaxInt64 // what expires beyond the end is not for this reader
	}
	return func(yield func(Batch, error) bool) {
		for s.seq < s.endOfHistory() {
			batch, err := s.next(ctx, s.endOfHistory())
			if !yield(batch, err) || err != nil {
				return
			}
		}
	}
}

// next returns the next matches, and moves the scan past them or towards through.
func (s *Scan) next(ctx context.Context, through int64) (Batch, error) {
	if s.ready != nil {
		return s.takeReady(ctx)
	}
	page, err := s.fetch(ctx, through)
	batch := Batch{Records: page.Records, Screen: page.screen}
	if err == nil {
		err = batch.dropErased(ctx)
	}
	if err != nil {
		return Batch{}, fmt.Errorf("read after %d: %w", s.seq, err)
	}
	st := page.State
	if err := sameLog(st, s.opened.LogID, page.Rest.Through); err != nil {
		return Batch{}, err
	}
	// The scan began with what had expired by then hidden, also if no sweep has stored that yet.
	st.Horizon = st.Horizon.Union(s.known)
	excused := s.compacted
	if err := s.accept(st, s.seq); err != nil || s.compacted > excused {
		return Batch{}, err // without an error, the page may be from before a tombstone that has gone since
	}
	s.limit = nextLimit(s.limit, batch.Records)
	batch.Records = dropExpired(batch.Records, st.Horizon)
	if s.seq < s.latest {
		batch.Records = slices.DeleteFunc(batch.Records, s.isOutOfSnapshot)
	}
	isDense := page.Rest.After-s.seq == int64(len(batch.Records))
	s.seq = page.Rest.After
	if s.seq >= s.latest {
		s.latestSeqs, s.uncompacted = nil, nil
	}
	if len(batch.Records) > 0 {
		s.anyThrough = 0
	}
	s.planNextPage(len(batch.Records), through, isDense)
	return batch, nil
}

func (s *Scan) takeReady(ctx context.Context) (Batch, error) {
	if err := s.ready.dropErased(ctx); err != nil {
		return Batch{}, err
	}
	batch := *s.ready
	s.ready = nil
	s.seq = s.end()
	s.anyThrough = 0
	return batch, nil
}

// planNextPage reads ahead for a reader that has shown that it wants much.
func (s *Scan) planNextPage(taken int, through int64, isDense bool) {
	s.pages++
	if s.expected == 0 {
		if s.pages > 1 && s.seq < through {
			s.readAhead(through, isDense)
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
		batch, err := s.next(ctx, s.end())
		if err != nil {
			return st, 0, err
		}
		if len(batch.Records) > 0 {
			return s.opened, batch.Records[0].Seq, nil
		}
	}
	return s.opened, 0, nil
}
