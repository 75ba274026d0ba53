package read

import (
	"context"
	"slices"
	"time"

	"github.com/kfka-go/eventlog/store/contract"
)

// Pages begin small, for a reader that wants little, and grow to these limits.
const (
	firstPageRecords = 128
	pageRecords      = 8192
	PageBytes        = 2 << 20
	pageGrowth       = 4
)

// pendingPage is read while the reader works on an earlier page.
type pendingPage struct {
	after int64
	limit int
	done  chan struct{}
	page  screenedPage
	err   error
}

// screenedPage is a page with the screen from before it was read.
type screenedPage struct {
	contract.Page
	screen Screen
}

func (s *Scan) query(through int64) contract.Query {
	q := contract.Query{
		Filter: s.filter, After: s.seq, Through: through,
		MaxRecords: s.limit, MaxBytes: PageBytes, NoPayload: s.noPayload, WithState: true,
	}
	if s.seq < s.latest {
		return s.narrowToLatest(q)
	}
	return q
}

// headerAt asks for one message without its payload.
func headerAt(seq int64) contract.Query {
	return contract.Query{After: seq - 1, Through: seq, MaxRecords: 1, MaxBytes: 1, NoPayload: true}
}

// fetch returns the page after the scan's position.
func (s *Scan) fetch(ctx context.Context, through int64) (screenedPage, error) {
	if len(s.ahead) > 0 && s.ahead[0].after == s.seq {
		p := s.ahead[0]
		select {
		case <-p.done:
			s.ahead = slices.Clone(s.ahead[1:]) // which lets go of the page
			return p.page, p.err
		case <-ctx.Done():
			return screenedPage{}, ctx.Err()
		}
	}
	s.ahead = nil
	return s.r.readUntil(ctx, s.until, s.query(through))
}

// readAhead begins to read the next page, unless that is under way. Where every Seq has been a match, the
// start of the page after it can be foreseen, and the server works on both. A wrong guess is dropped.
func (s *Scan) readAhead(through int64, isDense bool) {
	if len(s.ahead) == 0 || s.ahead[0].after != s.seq {
		s.ahead = nil
		s.beginPage(s.query(through))
	}
	isPlain := s.seq >= s.latest && !s.known.Compacts(s.filter) // so the order in which pages are read does not matter
	if len(s.ahead) != 1 || !isDense || !isPlain {
		return
	}
	second := s.query(through)
	second.After = s.seq + int64(s.ahead[0].limit)
	if second.After < through {
		s.beginPage(second)
	}
}

// beginPage starts a read that ends by itself, whatever the reader does.
func (s *Scan) beginPage(q contract.Query) {
	r, stage := s.r, s.until
	p := &pendingPage{after: q.After, limit: q.MaxRecords, done: make(chan struct{})}
	started := r.start(func() {
		defer close(p.done)
		p.page, p.err = r.readUntil(context.Background(), stage, q)
	})
	if started {
		s.ahead = append(s.ahead, p)
	}
}

// readUntil is readPage that also ends with a stage of the Manager's life.
func (r *Reader) readUntil(ctx, stage context.Context, q contract.Query) (screenedPage, error) {
	screen, asked := r.NewScreen(), time.Now()
	page, err := Until(ctx, stage, func(ctx context.Context) (contract.Page, error) { return r.readPage(ctx, q) })
	if err == nil && q.WithState {
		r.Observe(page.State, asked)
	}
	return screenedPage{page, screen}, err
}

func (r *Reader) readPage(ctx context.Context, q contract.Query) (contract.Page, error) {
	return limited(ctx, r, func(ctx context.Context) (contract.Page, error) { return r.cfg.Store.Read(ctx, q) })
}

// firstLimit and nextLimit ask for about as many records as fit in a page,
// because a database looks at every row asked for, even after the page is full.
func firstLimit(st contract.State, want int64) int {
	average := max(st.Bytes(), 0)/max(st.Count(), 1) + 1
	return int(max(1, min(want, pageRecords, PageBytes/average)))
}

func nextLimit(limit int, last []contract.Record) int {
	if len(last) == 0 {
		return limit
	}
	average := contract.Footprint(last) / len(last)
	return max(1, min(limit*pageGrowth, pageRecords, PageBytes*7/8/average))
}
