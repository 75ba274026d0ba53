package erase

import (
	"context"
	"strings"

	"github.com/kfka-go/eventlog/internal/base/deadletter"
	"github.com/kfka-go/eventlog/internal/core/backlog"
	"github.com/kfka-go/eventlog/predicate"
	"github.com/kfka-go/eventlog/store/contract"
)

// deliveries erases the copies that consumers have set aside, dead letters among them.
// It counts only the copies whose originals were not in the log any more.
func (r *erasure) deliveries(ctx context.Context) error {
	return r.fromDeliveries(ctx, r.filter, nil)
}

// deliveredLetters erases the copies of the announcements of matches. It follows [erasure.deadLetters].
func (r *erasure) deliveredLetters(ctx context.Context) error {
	chosenIDs := map[string]bool{}
	return r.fromDeliveries(ctx, lettersFor(r.filter), func(page []contract.Delivery) (chosen []contract.Delivery, err error) {
		causes, err := r.Remover.Causes(ctx, contract.SeqsOf(page))
		if err != nil {
			return nil, err
		}
		for _, d := range page {
			isLetter, err := r.standsForMatch(ctx, &d.Record) // the log may have evicted the announcement
			if err != nil {
				return nil, err
			}
			isAnnex := chosenIDs[strings.TrimSuffix(d.ID, deadletter.Annex)]
			if !d.Matches(r.filter) && (isLetter || isAnnex || causes[d.Seq] == contract.Erased) {
				chosenIDs[d.ID] = true
				chosen = append(chosen, d)
			}
		}
		return chosen, nil
	})
}

// deliveryChooser picks the deliveries that are to be erased, from a page that has their messages. Nil picks all.
type deliveryChooser func(page []contract.Delivery) ([]contract.Delivery, error)

func (r *erasure) fromDeliveries(ctx context.Context, filter predicate.Predicate, choose deliveryChooser) error {
	if r.Ledger == nil {
		return nil
	}
	groups, err := r.Ledger.Groups(ctx, "")
	if err != nil {
		return err
	}
	counted := map[int64]bool{}
	for _, g := range groups {
		if err := r.deliveriesOf(ctx, g.Name, filter, choose, counted); err != nil {
			return err
		}
	}
	return nil
}

func (r *erasure) deliveriesOf(ctx context.Context, name string, filter predicate.Predicate,
	choose deliveryChooser, counted map[int64]bool,
) error {
	// An update that began before the originals were erased may still add copies. An empty update waits for it.
	if !r.dryRun {
		if err := r.drop(ctx, name, nil); err != nil {
			return err
		}
	}
	for q := (contract.DeliveryQuery{Filter: filter, Limit: pageRecords}); ; {
		var page []contract.Delivery
		err := r.Ledger.View(ctx, name, func(b contract.Book) (err error) {
			if choose == nil {
				page, err = b.Deliveries(q)
			} else {
				page, err = backlog.LoadPage(b, q, pageBytes)
			}
			return err
		})
		if err != nil || len(page) == 0 {
			return err
		}
		chosen := page
		if choose != nil {
			chosen, err = choose(page)
		}
		if err != nil {
			return err
		}
		if err := r.countOrphans(ctx, chosen, counted); err != nil {
			return err
		}
		if !r.dryRun && len(chosen) > 0 {
			if err := r.drop(ctx, name, contract.SeqsOf(chosen)); err != nil {
				return err
			}
		}
		q.After = page[len(page)-1].Seq
	}
}

func (r *erasure) countOrphans(ctx context.Context, page []contract.Delivery, counted map[int64]bool) error {
	ids := make([]string, len(page))
	for i := range page {
		ids[i] = page[i].ID
	}
	inLog := map[int64]bool{}
	err := r.Store.Lookup(ctx, ids, func(rec contract.Record) {
		inLog[rec.Seq] = !rec.IsStub() || rec.Type == string(contract.Erased)
	})
	for _, d := range page {
		if err == nil && !inLog[d.Seq] && !counted[d.Seq] {
			counted[d.Seq] = true
			r.count++
		}
	}
	return err
}

// drop deletes the deliveries of a consumer that have these Seqs.
func (r *erasure) drop(ctx context.Context, name string, seqs []int64) error {
	return r.Ledger.Update(ctx, name, func(b contract.Book) error {
		found, err := backlog.Find(b, seqs)
		if err != nil {
			return err
		}
		return backlog.Drop(b, found)
	})
}
