package kfka

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/kfka-go/eventlog/predicate"
)

// startScan fixes the start position of p.
func (m *Manager) startScan(ctx context.Context, p predicate.Predicate) (*scan, error) {
	return m.startScanExcusing(ctx, p, 0)
}

func (m *Manager) startScanAt(ctx context.Context, filter predicate.Predicate, pos Position) (*scan, error) {
	if filter.Start().Kind != predicate.Live {
		return nil, fmt.Errorf("%w: the filter has a start position of its own", predicate.ErrInvalid)
	}
	return m.startScanExcusing(ctx, filter.After(pos.Seq), pos.Excused)
}

func (m *Manager) startScanExcusing(ctx context.Context, p predicate.Predicate, excused int64) (*scan, error) {
	if err := p.Err(); err != nil {
		return nil, err
	}
	return until(ctx, m.serving, func(ctx context.Context) (*scan, error) {
		start := p.Start()
		if start.Kind == predicate.LastSeenID {
			seen, err := m.find(ctx, start.ID)
			if err != nil {
				return nil, err
			}
			start.N = seen.Seq
		}
		st, err := m.state(ctx)
		if err != nil {
			return nil, err
		}
		s := &scan{m: m, until: m.serving, filter: p, opened: st, known: st.Horizon, limit: firstLimit(st, firstPageRecords)}
		switch start.Kind {
		case predicate.Live:
			s.seq = st.Head
		case predicate.After, predicate.LastSeenID:
			err = s.resume(Position{Seq: start.N, Excused: excused})
		case predicate.FromStart:
			s.seq, s.forgiven = beforeFirst(st, p), st.Head
		case predicate.Since:
			s.seq, err = limited(ctx, m, func(ctx context.Context) (int64, error) { return m.store.SeqBefore(ctx, start.Time) })
			s.seq, s.forgiven = min(max(s.seq, beforeFirst(st, p)), st.Head), st.Head
		case predicate.Rewind:
			err = s.rewind(ctx, start.N)
		}
		return s, err
	})
}

func (s *scan) resume(pos Position) error {
	st := s.opened
	if err := sameLog(st, st.LogID, pos.Seq); err != nil {
		return err
	}
	if forgiven := -pos.Excused; forgiven > 0 && highestFloor(st.Horizon, s.filter) <= forgiven {
		s.seq, s.forgiven = max(pos.Seq, beforeFirst(st, s.filter)), min(forgiven, st.Head)
		return nil
	}
	s.seq = pos.Seq
	return checkLoss(st, s.filter, Position{Seq: pos.Seq, Excused: max(pos.Excused, 0)})
}

// find returns the row with the ID, which may have expired.
func (m *Manager) find(ctx context.Context, id string) (*Record, error) {
	look := func(ctx context.Context) (found *Record, err error) {
		err = m.store.Lookup(ctx, []string{id}, func(r Record) { found = &r })
		return found, err
	}
	found, err := limited(ctx, m, look)
	if err != nil || found != nil {
		return found, err
	}
	if _, err := m.state(ctx); err != nil { // the message may be staged
		return nil, err
	}
	found, err = limited(ctx, m, look)
	if err == nil && found == nil {
		err = m.unknownID(ctx, id)
	}
	return found, err
}

// unknownID does not take a read-only server's word for it, since that may be behind.
func (m *Manager) unknownID(ctx context.Context, id string) error {
	if st, err := m.store.State(ctx); err != nil || st.Replica {
		return cmp.Or(err, fmt.Errorf("%w: a read-only server does not have %q, or not yet", ErrUnavailable, id))
	}
	return fmt.Errorf("%w: %q has expired or was never published", ErrUnknownID, id)
}

// rewind moves the scan to before the last n matches. It keeps them if they fit
// in a page, and otherwise only counts.
func (s *scan) rewind(ctx context.Context, n int64) error {
	s.seq, s.forgiven = s.opened.Head, s.opened.Head
	var kept []Record
	b := s.backward(s.opened.Head, n)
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
			b.query.NoPayload = footprint(kept) > pageBytes
		}
	}
	if !b.query.NoPayload {
		slices.Reverse(kept)
		s.ready = kept
	}
	return nil
}

// backScan reads the newest matches first, until it has found enough.
type backScan struct {
	*scan
	query Query
	want  int64
}

func (s *scan) backward(through, want int64) *backScan {
	return &backScan{scan: s, want: want, query: Query{
		Filter: s.filter, After: beforeFirst(s.opened, s.filter), Through: through, Backward: true,
		MaxRecords: firstLimit(s.opened, want), MaxBytes: pageBytes,
	}}
}

func (b *backScan) done() bool { return b.want == 0 || b.query.Done() }

func (b *backScan) next(ctx context.Context) ([]Record, error) {
	page, err := b.m.readPage(ctx, b.query)
	if err != nil {
		return nil, fmt.Errorf("read back from %d: %w", b.query.Through, err)
	}
	limit := nextLimit(b.query.MaxRecords, page.Records)
	recs := dropExpired(page.Records, b.known)
	b.want -= int64(len(recs))
	b.query = page.Rest
	b.query.MaxRecords = int(min(int64(limit), b.want))
	return recs, nil
}
