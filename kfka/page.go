package kfka

import (
	"context"

	"github.com/kfka-go/eventlog/evict"
)

// Pages begin small, for a reader that wants little, and grow to these limits.
const (
	firstPageRecords = 128
	pageRecords      = 8192
	pageBytes        = 2 << 20
)

// pendingPage is read while the reader works on the page before.
type pendingPage struct {
	after int64
	done  chan struct{}
	page  Page
	err   error
}

func (s *scan) query(through int64) Query {
	return Query{Filter: s.filter, After: s.seq, Through: through, MaxRecords: s.limit, MaxBytes: pageBytes, NoPayload: s.noPayload, WithState: true}
}

// headerAt asks for one message without its payload.
func headerAt(seq int64) Query {
	return Query{After: seq - 1, Through: seq, MaxRecords: 1, MaxBytes: 1, NoPayload: true}
}

// fetch returns the page after the scan's position.
func (s *scan) fetch(ctx context.Context, through int64) (Page, error) {
	if p := s.ahead; p != nil && p.after == s.seq {
		select {
		case <-p.done:
			s.ahead = nil
			return p.page, p.err
		case <-ctx.Done():
			return Page{}, ctx.Err()
		}
	}
	s.ahead = nil
	return s.m.readUntil(ctx, s.until, s.query(through))
}

// readAhead begins to read the next page. That ends by itself, whatever the
// reader does, and the Manager waits for it.
func (s *scan) readAhead(through int64) {
	m, stage, q := s.m, s.until, s.query(through)
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.open.Err() != nil {
		return
	}
	p := &pendingPage{after: s.seq, done: make(chan struct{})}
	s.ahead = p
	m.workers.Go(func() {
		defer close(p.done)
		p.page, p.err = m.readUntil(context.Background(), stage, q)
	})
}

// readUntil is readPage that also ends with a stage of the Manager's life.
func (m *Manager) readUntil(ctx, stage context.Context, q Query) (Page, error) {
	return until(ctx, stage, func(ctx context.Context) (Page, error) { return m.readPage(ctx, q) })
}

func (m *Manager) readPage(ctx context.Context, q Query) (Page, error) {
	return limited(ctx, m, func(ctx context.Context) (Page, error) { return m.store.Read(ctx, q) })
}

// limited runs one query of a reader, when it is that reader's turn.
func limited[T any](ctx context.Context, m *Manager, query func(context.Context) (T, error)) (T, error) {
	if err := m.reads.Acquire(ctx, 1); err != nil {
		var none T
		return none, err
	}
	defer m.reads.Release(1)
	return query(ctx)
}

// firstLimit and nextLimit ask for about as many records as fit in a page,
// because a database looks at every row asked for, even after the page is full.
func firstLimit(st evict.State, want int64) int {
	average := st.Bytes()/max(st.Count(), 1) + 1
	return int(max(1, min(want, pageRecords, pageBytes/average)))
}

func nextLimit(limit int, last []Record) int {
	if len(last) == 0 {
		return limit
	}
	return max(1, min(limit*4, pageRecords, pageBytes*7/8/(footprint(last)/len(last))))
}
