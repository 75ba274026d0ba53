package sqlstore

import (
	"context"
	"maps"
	"math"
	"slices"

	"github.com/kfka-go/eventlog/store/contract"
)

// A server sends every row that a statement selects, also after the client has had
// enough, and nobody knows the rows' sizes beforehand. So a page's statement sends
// only the Seq and the size of a row that is far above its share of the page, and a
// second statement loads as many of those as fit.
//
// A running total in the first statement would do without the second, but the
// server would then pass over the rows of every page twice.

// shareFactor is how many times its share of a page a row may take and still be sent at once.
const shareFactor = 2

// selectRows begins a statement for [search.fetch].
func (r search) selectRows() *builder {
	size := "size"
	if r.q.NoPayload {
		size = r.engine.ByteLength(allText(r.engine))
	}
	largest := int64(math.MaxInt32)
	if r.q.MaxRecords > 1 {
		largest = shareFactor * min(int64(r.q.MaxBytes/r.q.MaxRecords), largest/shareFactor)
	}
	b := r.build("SELECT seq")
	either := func(ifSmall, ifLarge string) {
		b.sql(", CASE WHEN ", size, " <= ").bound(largest).sql(" THEN ", ifSmall, " ELSE ", ifLarge, " END")
	}
	either("time_us", size)
	either(allText(r.engine), "''")
	if r.q.NoPayload {
		return b.sql(", NULL")
	}
	either("payload", "NULL")
	return b
}

// fetch runs a statement that returns, up to the page's limit, every match in w.
// It tests each row once more, because an index may return too much.
func (r search) fetch(ctx context.Context, b *builder, w contract.Query) (contract.Page, error) {
	b = r.build().page(b, w.MaxRecords)
	var page contract.Page
	var withheld map[int64]int // the place in the page of each row that is yet to be loaded
	err := r.query(ctx, b.done(), func(rows result) error {
		most := min(int64(w.MaxRecords), w.Through-w.After)
		page = contract.Page{Records: make([]contract.Record, 0, most), Rest: r.q.Past(w.Last())}
		withheld = map[int64]int{}
		scanner := newRecordScanner()
		for bytes := 0; rows.Next(); {
			size, err := scanner.scanOrSize(rows.Rows)
			if err != nil {
				return err
			}
			rec := scanner.rec
			if isWithheld(rec) {
				withheld[rec.Seq] = len(page.Records)
			}
			page.Records = append(page.Records, rec)
			bytes += size
			if len(page.Records) == w.MaxRecords || bytes >= w.MaxBytes {
				page.Rest = r.q.Past(rec.Seq)
				break
			}
		}
		return nil
	})
	if err == nil && len(withheld) > 0 {
		err = r.load(ctx, page.Records, withheld)
		page.Records = slices.DeleteFunc(page.Records, isWithheld) // those were deleted between the two statements
	}
	if !r.q.Filter.MatchesAll() {
		page.Records = slices.DeleteFunc(page.Records, func(rec contract.Record) bool { return !rec.Matches(r.q.Filter) })
	}
	return page, err
}

// load puts each of the withheld rows in its place.
func (r search) load(ctx context.Context, recs []contract.Record, withheld map[int64]int) error {
	payload := ", payload"
	if r.q.NoPayload {
		payload = ", NULL"
	}
	b := r.from(r.build("SELECT ", recordColumns(r.engine), payload), "").inSeqs(slices.Sorted(maps.Keys(withheld)))
	return r.eachRecord(ctx, b.done(), func(rec contract.Record) { recs[withheld[rec.Seq]] = rec })
}
