package read

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/kfka-go/eventlog/predicate"
	"github.com/kfka-go/eventlog/store/contract"
)

// Start fixes the start position of p.
func (r *Reader) Start(ctx context.Context, p predicate.Predicate) (*Scan, error) {
	return r.startFrom(ctx, p, contract.Position{})
}

// StartAt resumes from a stored position.
func (r *Reader) StartAt(ctx context.Context, filter predicate.Predicate, pos contract.Position) (*Scan, error) {
	if filter.Start().Kind != predicate.Live {
		return nil, fmt.Errorf("%w: the filter has a start position of its own", predicate.ErrInvalid)
	}
	return r.startFrom(ctx, filter.After(pos.Seq), pos)
}

// startFrom takes the filter and the start from p, and from pos the expiry that is no loss.
func (r *Reader) startFrom(ctx context.Context, p predicate.Predicate, pos contract.Position) (*Scan, error) {
	if err := p.Err(); err != nil {
		return nil, err
	}
	return Until(ctx, r.cfg.Serving, func(ctx context.Context) (*Scan, error) {
		start := p.Start()
		pos.Seq = start.N
		if start.Kind == predicate.LastSeenID {
			seen, err := r.find(ctx, start.ID)
			if err != nil {
				return nil, err
			}
			pos.Seq = seen.Seq
		}
		asked := time.Now()
		st, err := r.cfg.Complete(ctx)
		if err != nil {
			return nil, err
		}
		r.Observe(st, asked)
		s := &Scan{
			allowance: allowance{filter: p, known: st.Horizon},
			r:         r, until: r.cfg.Serving, opened: st, limit: firstLimit(st, firstPageRecords),
		}
		switch start.Kind {
		case predicate.Live:
			s.seq = s.end()
		case predicate.After, predicate.LastSeenID:
			err = s.resume(ctx, pos)
		case predicate.FromStart:
			s.takeWhatIsLeft(0, s.end())
		case predicate.Since:
			var before int64
			before, err = limited(ctx, r, func(ctx context.Context) (int64, error) { return r.cfg.Store.SeqBefore(ctx, start.Time) })
			s.takeWhatIsLeft(min(before, s.end()), s.end())
		case predicate.Latest:
			s.takeWhatIsLeft(0, s.end())
			err = s.takeLatest(ctx, s.end(), false)
		case predicate.Rewind:
			err = s.rewind(ctx, start.N)
		}
		return s, err
	})
}

// takeWhatIsLeft begins after a Seq, and accepts that history up to through may expire.
func (s *Scan) takeWhatIsLeft(after, through int64) {
	s.seq = max(after, lowestFloor(s.known, s.filter))
	s.anyThrough = through
	s.replayThrough = through
	if s.known.CompactsAll(s.filter) {
		s.compacted = s.known.Compacted
	}
	s.compacted = max(s.compacted, s.known.LastTombstone(s.filter))
}

func (s *Scan) resume(ctx context.Context, pos contract.Position) error {
	if err := s.resumeHistory(pos); err != nil || pos.Latest <= s.seq {
		return err
	}
	if err := sameLog(s.opened, s.opened.LogID, pos.Latest); err != nil {
		return err
	}
	return s.takeLatest(ctx, pos.Latest, true)
}

func (s *Scan) resumeHistory(pos contract.Position) error {
	st := s.opened
	if err := sameLog(st, st.LogID, pos.Seq); err != nil {
		return err
	}
	if through := -pos.Excused; through > 0 && lastLost(st.Horizon, s.filter) <= through {
		s.takeWhatIsLeft(pos.Seq, min(through, s.end()))
		return nil
	}
	s.seq = pos.Seq
	s.compacted = pos.Compacted
	s.replayThrough = min(pos.Replay.Through, s.end())
	pos.Excused = max(pos.Excused, 0)
	return checkLoss(st, s.filter, pos)
}

// rewind moves the scan to before the last n matches. It keeps them if they fit
// in a page, and otherwise only counts.
func (s *Scan) rewind(ctx context.Context, n int64) error {
	s.takeWhatIsLeft(s.end(), s.end())
	var kept []contract.Record
	screen := s.r.NewScreen()
	b := s.backward(s.end(), n)
	b.query.NoPayload = n > pageRecords
	for !b.done() {
		recs, err := b.next(ctx)
		if err != nil {
			return err
		}
		if len(recs) > 0 {
			s.seq = recs[len(recs)-1].Seq - 1
		}
		if !b.query.NoPayload {
			kept = append(kept, recs...)
			b.query.NoPayload = contract.Footprint(kept) > PageBytes
		}
	}
	if !b.query.NoPayload && len(kept) > 0 {
		slices.Reverse(kept)
		s.ready = &Batch{Records: kept, Screen: screen}
	}
	return nil
}
