package read

import (
	"context"
	"fmt"
	"iter"

	"github.com/kfka-go/eventlog/store/contract"
)

// Newest yields the last want matches up to through, newest first, a page at a time.
// An error is the last thing yielded.
func (s *Scan) Newest(ctx context.Context, through, want int64) iter.Seq2[[]contract.Record, error] {
	return func(yield func([]contract.Record, error) bool) {
		for b := s.backward(min(through, s.end()), want); !b.done(); {
			recs, err := b.next(ctx)
			if !yield(recs, err) || err != nil {
				return
			}
		}
	}
}

// backScan reads the newest matches first, until it has found enough.
type backScan struct {
	*Scan
	query contract.Query
	want  int64
}

func (s *Scan) backward(through, want int64) *backScan {
	return &backScan{Scan: s, want: want, query: contract.Query{
		Filter: s.filter, After: lowestFloor(s.known, s.filter), Through: through, Backward: true,
		MaxRecords: firstLimit(s.opened, want), MaxBytes: PageBytes,
	}}
}

func (b *backScan) done() bool { return b.want == 0 || b.query.Done() }

func (b *backScan) next(ctx context.Context) ([]contract.Record, error) {
	page, err := b.r.readPage(ctx, b.query)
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
