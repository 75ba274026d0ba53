package retention

import (
	"context"
	"time"

	"github.com/kfka-go/eventlog/store/contract"
)

// A row that was appended while the database's clock was ahead would keep every later
// row of its class until that time came. So a row from the future counts as being as
// old as the next row that is not: it was appended before that row.
//
// Correcting the rows themselves would be unsafe. If it is the present clock that is
// wrong, all of them seem to be from the future, and would expire once it is put right.

func (w *walk) isFuture(e contract.Entry) bool {
	return e.Appended.After(w.state.Now.Add(w.state.Jump))
}

// redate gives each entry from the future the time of the next entry that is not from the future.
func (w *walk) redate(ctx context.Context, class string, page []contract.Entry) error {
	if len(page) == 0 {
		return nil
	}
	next := page[len(page)-1]
	if w.isFuture(next) {
		var err error
		next, err = w.nextDated(ctx, class, next.Seq)
		if err != nil {
			return err
		}
	}
	for i := len(page) - 1; i >= 0; i-- {
		if w.isFuture(page[i]) {
			page[i].Appended = next.Appended
		}
		next = page[i]
	}
	return nil
}

// nextDated returns the class's first entry after a Seq that is not from the future.
// If there is none yet, it makes up an entry that is appended now.
func (w *walk) nextDated(ctx context.Context, class string, after int64) (contract.Entry, error) {
	r := contract.Range{Topic: class, After: after, Through: w.state.Settled.Seq, Limit: firstPage}
	for w.dated[class].Seq <= after {
		page, err := w.entries(ctx, r)
		if err != nil {
			return contract.Entry{}, err
		}
		if len(page) < r.Limit {
			page = append(page, contract.Entry{Seq: r.Through + 1, Appended: w.state.Now})
		}
		for _, e := range page {
			if !w.isFuture(e) {
				w.dated[class] = e
				break
			}
		}
		r.After = page[len(page)-1].Seq
		r.Limit = min(r.Limit*pageGrowth, lastPage)
	}
	return w.dated[class], nil
}

// earliestToCome returns about the earliest time that a row above the settled mark can have.
func (w *walk) earliestToCome() time.Time {
	if w.state.Settled.Appended.Before(w.state.Now) {
		return w.state.Settled.Appended
	}
	return w.state.Now
}
