package kfka

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/kfka-go/eventlog/evict"
	"github.com/kfka-go/eventlog/predicate"
)

// Position is a place in the log that can be stored, and resumed from with
// [Manager.SubscribeAt] and the same filter.
type Position struct {
	// Seq is the place: every match up to and including it has been returned.
	Seq int64
	// Excused stands for the messages after Seq whose expiry is no loss, because
	// the reader asked to begin with whatever is left. Store it with Seq.
	Excused int64
}

// WhateverIsLeft returns the position with every loss up to the moment of resuming accepted.
func (p Position) WhateverIsLeft() Position { return Position{Seq: p.Seq, Excused: excuseAll} }

// Position.Excused has two forms. Before such a reader's first message it is
// minus the Seq up to which anything may expire. Afterwards it is
// [evict.Horizon.ExpiredAfter] for what had expired by then.
const excuseAll = -math.MaxInt64

// scan reads history forwards, page by page, and notices what expires ahead of it.
type scan struct {
	m      *Manager
	until  context.Context // the Manager's stage at whose end the scan fails
	filter predicate.Predicate
	opened evict.State
	seq    int64
	// known is what had expired when the scan began. Its loss is no error.
	known evict.Horizon
	// forgiven is the Seq up to which history may expire before the first
	// message of a scan that begins with whatever is left.
	forgiven  int64
	noPayload bool
	limit     int // of records, for the next page
	expected  int // how many more the reader will take, or 0 if that is not known
	pages     int
	ahead     *pendingPage
	ready     []Record // read while finding the start: every match up to opened.Head
}

// next returns the next matches, and moves the scan past them or towards through.
func (s *scan) next(ctx context.Context, through int64) ([]Record, error) {
	if recs := s.ready; recs != nil {
		s.ready, s.seq, s.forgiven = nil, s.opened.Head, 0
		return recs, nil
	}
	page, err := s.fetch(ctx, through)
	if err != nil {
		return nil, fmt.Errorf("read after %d: %w", s.seq, err)
	}
	if err := sameLog(page.State, s.opened.LogID, page.Rest.Through); err != nil {
		return nil, err
	}
	// The scan began with what had expired by then hidden, also if no sweep has stored that yet.
	h := page.State.Horizon.Union(s.opened.Horizon)
	page.State.Horizon = h
	if highestFloor(h, s.filter) <= s.forgiven {
		s.known = h
	}
	if err := checkLoss(page.State, s.filter, s.positionAt(s.seq)); err != nil {
		return nil, err
	}
	if s.filter.MatchesAll() {
		if page, err = cutAtHole(page, s.seq, h); err != nil {
			return nil, err
		}
	}
	s.limit = nextLimit(s.limit, page.Records)
	s.seq = page.Rest.After
	recs := dropExpired(page.Records, h)
	if len(recs) > 0 {
		s.forgiven = 0
	}
	if s.pages++; s.expected > 0 {
		if s.expected = max(s.expected-len(recs), 0); s.expected > 0 {
			s.limit = min(s.limit, s.expected)
		}
	} else if s.pages > 1 && s.seq < through {
		s.readAhead(through)
	}
	return recs, nil
}

func (s *scan) position() Position {
	if s.forgiven > s.seq {
		return Position{Seq: s.seq, Excused: -s.forgiven}
	}
	return s.positionAt(s.seq)
}

func (s *scan) positionAt(seq int64) Position {
	return Position{Seq: seq, Excused: s.known.ExpiredAfter(s.filter, seq)}
}

func dropExpired(recs []Record, h evict.Horizon) []Record {
	if len(recs) == 0 || min(recs[0].Seq, recs[len(recs)-1].Seq) > highestFloor(h, predicate.All()) {
		return recs
	}
	return slices.DeleteFunc(recs, func(r Record) bool { return h.Hides(r.Topic, r.Seq) })
}

func highestFloor(h evict.Horizon, filter predicate.Predicate) int64 {
	_, highest := h.Bounds(filter)
	return highest
}

// beforeFirst returns the Seq at and below which no match is live.
func beforeFirst(st evict.State, filter predicate.Predicate) int64 {
	lowest, _ := st.Horizon.Bounds(filter)
	return lowest
}

func checkLoss(st evict.State, filter predicate.Predicate, pos Position) error {
	h := st.Horizon
	if h.ExpiredAfter(filter, pos.Seq) <= pos.Excused {
		return nil
	}
	return &HistoryLostError{After: pos.Seq, Oldest: highestFloor(h, filter) + 1, Resume: Position{Seq: pos.Seq, Excused: -st.Head}}
}

var errRowsMissing = errors.New("rows are missing that retention has not deleted")

// cutAtHole ends an unfiltered page before rows that are missing although they
// have not expired, as after a DELETE by hand. If those come first, it fails.
func cutAtHole(page Page, after int64, h evict.Horizon) (Page, error) {
	floor := highestFloor(h, predicate.All())
	for i := 0; i <= len(page.Records); i++ {
		next := page.Rest.After + 1
		if i < len(page.Records) {
			next = page.Records[i].Seq
		}
		switch {
		case next <= max(after, floor)+1:
			after = next
		case i > 0:
			return Page{Records: page.Records[:i], Rest: page.Rest.Past(after)}, nil
		default:
			lost := &HistoryLostError{After: after, Oldest: next, Resume: Position{Seq: next - 1}}
			return Page{}, fmt.Errorf("%w: %w", errRowsMissing, lost)
		}
	}
	return page, nil
}

// sameLog returns an error unless st is of the log that was seen to reach seq.
func sameLog(st evict.State, logID string, seq int64) error {
	if st.LogID != logID {
		return fmt.Errorf("%w: the log has been recreated", ErrBeyondHead)
	}
	if st.Head < seq && st.Replica {
		return fmt.Errorf("%w: a read-only server has reached seq %d, and not yet %d", ErrUnavailable, st.Head, seq)
	}
	if st.Head < seq {
		return fmt.Errorf("%w: seq %d is past the last message, %d", ErrBeyondHead, seq, st.Head)
	}
	return nil
}
