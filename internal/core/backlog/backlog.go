// Package backlog holds the rules for the messages that a consumer has set aside.
//
// The deliveries of one lane form a queue. Its head is Due, or Held by a member together with
// some that follow it, and the rest are Behind. Dead ones are in no queue. Whoever changes
// deliveries calls [Advance] for their lanes, in the same update.
package backlog

import (
	"context"
	"slices"
	"time"

	"github.com/kfka-go/eventlog/internal/base/batch"
	"github.com/kfka-go/eventlog/store/contract"
)

// Page is how many deliveries one query asks for.
const Page = 1000

// deletePage is how many deliveries one step of [Delete] removes.
const deletePage = 5 * Page

// Only returns a list of one state, for a query.
func Only(state contract.DeliveryState) []contract.DeliveryState {
	return []contract.DeliveryState{state}
}

// Heads are the states in which a lane's first delivery can be.
var Heads = []contract.DeliveryState{contract.Due, contract.Held}

// Set puts a delivery into a state, with no holder and no time.
func Set(d *contract.Delivery, state contract.DeliveryState) {
	d.State = state
	d.Due = time.Time{}
	d.Holder = ""
}

// LanesOf returns the lane of each delivery.
func LanesOf(deliveries []contract.Delivery) []int64 {
	lanes := make([]int64, len(deliveries))
	for i := range deliveries {
		lanes[i] = deliveries[i].Lane
	}
	return lanes
}

// Advance gives each of the lanes one head, and returns the lanes that are empty.
func Advance(b contract.Book, lanes []int64) (empty []int64, err error) {
	distinct := slices.Compact(slices.Sorted(slices.Values(lanes)))
	for chunk := range slices.Chunk(distinct, contract.MaxLanes) {
		heads, err := b.Deliveries(contract.DeliveryQuery{Lanes: chunk, States: Heads})
		if err != nil {
			return nil, err
		}
		changed, hasHead := oneHeadEach(heads)
		headless := slices.DeleteFunc(slices.Clone(chunk), func(lane int64) bool { return hasHead[lane] })
		next, err := Followers(b, headless, 1)
		if err != nil {
			return nil, err
		}
		for _, d := range next {
			d.State, d.Due = contract.Due, b.Group().Now
			changed = append(changed, d)
			hasHead[d.Lane] = true
		}
		if err := b.Change(changed); err != nil {
			return nil, err
		}
		empty = append(empty, slices.DeleteFunc(chunk, func(lane int64) bool { return hasHead[lane] })...)
	}
	return empty, nil
}

// oneHeadEach demotes to Behind each Due delivery whose lane has another head, as after a
// redrive. A Held delivery stays the head, or else a delivery that is leased to a member.
func oneHeadEach(heads []contract.Delivery) (demoted []contract.Delivery, hasHead map[int64]bool) {
	rank := func(d contract.Delivery) int {
		switch {
		case d.State == contract.Held:
			return 0
		case d.Holder != "":
			return 1
		}
		return 2
	}
	slices.SortStableFunc(heads, func(a, b contract.Delivery) int { return rank(a) - rank(b) })
	hasHead = map[int64]bool{}
	for _, d := range heads {
		if d.State == contract.Due && hasHead[d.Lane] {
			Set(&d, contract.Behind)
			demoted = append(demoted, d)
		}
		hasHead[d.Lane] = true
	}
	return demoted, hasHead
}

// Followers returns, in order, the first n deliveries that are Behind in each lane. It takes
// one query for all short lanes, and another after each long lane.
func Followers(b contract.Book, lanes []int64, n int) (found []contract.Delivery, err error) {
	for lanes = slices.Sorted(slices.Values(lanes)); len(lanes) > 0; {
		asked := lanes[:min(len(lanes), contract.MaxLanes)]
		limit := n * (len(asked) + 1)
		page, err := b.Deliveries(contract.DeliveryQuery{Lanes: asked, States: Only(contract.Behind), Limit: limit})
		if err != nil {
			return nil, err
		}
		counts := map[int64]int{}
		for _, d := range page {
			counts[d.Lane]++
		}
		done := len(asked)
		if len(page) == limit {
			done, _ = slices.BinarySearch(asked, page[limit-1].Lane)
			if counts[asked[done]] >= n {
				done++
			}
		}
		taken := map[int64]int{}
		for _, d := range page {
			if d.Lane <= asked[done-1] && taken[d.Lane] < n {
				found = append(found, d)
				taken[d.Lane]++
			}
		}
		lanes = lanes[done:]
	}
	return found, nil
}

// Find returns the deliveries that have these Seqs.
func Find(b contract.Book, seqs []int64) (found []contract.Delivery, err error) {
	for chunk := range slices.Chunk(seqs, Page) {
		page, err := b.Deliveries(contract.DeliveryQuery{Seqs: chunk})
		if err != nil {
			return nil, err
		}
		found = append(found, page...)
	}
	return found, nil
}

// Load returns the first of the deliveries, with their messages, up to about that many bytes.
func Load(b contract.Book, deliveries []contract.Delivery, maxBytes int) ([]contract.Delivery, error) {
	deliveries = deliveries[:batch.Len(deliveries, len(deliveries), maxBytes, func(d *contract.Delivery) int { return d.Bytes })]
	recs, err := b.Records(contract.SeqsOf(deliveries))
	bySeq := make(map[int64]contract.Record, len(recs))
	for _, rec := range recs {
		bySeq[rec.Seq] = rec
	}
	var loaded []contract.Delivery
	for _, d := range deliveries {
		if rec, exists := bySeq[d.Seq]; exists {
			d.Record = rec
			loaded = append(loaded, d)
		}
	}
	return loaded, err
}

// LoadPage returns the first deliveries that match, with their messages. Only an empty page marks the end.
func LoadPage(b contract.Book, q contract.DeliveryQuery, maxBytes int) ([]contract.Delivery, error) {
	for {
		page, err := b.Deliveries(q)
		if err != nil || len(page) == 0 {
			return nil, err
		}
		page, err = Load(b, page, maxBytes)
		if err != nil || len(page) > 0 { // without a lock, the whole page can be deleted between the two queries
			return page, err
		}
	}
}

// Delete removes a group if it exists, in short steps.
func Delete(ctx context.Context, ledger contract.Ledger, name string) (err error) {
	for isGone := false; !isGone && err == nil; {
		err = ledger.Update(ctx, name, func(b contract.Book) error {
			page, err := b.Deliveries(contract.DeliveryQuery{Limit: deletePage})
			isGone = len(page) < deletePage
			if isGone || err != nil {
				b.Group().Definition = ""
				return err
			}
			return b.Remove(contract.SeqsOf(page))
		})
	}
	return err
}

// Requeue puts deliveries back into their lanes.
func Requeue(b contract.Book, deliveries []contract.Delivery) error {
	for i := range deliveries {
		Set(&deliveries[i], contract.Behind)
	}
	if err := b.Change(deliveries); err != nil {
		return err
	}
	_, err := Advance(b, LanesOf(deliveries))
	return err
}

// Drop deletes deliveries, and makes a member that holds one of them forget it.
func Drop(b contract.Book, deliveries []contract.Delivery) error {
	if err := b.Remove(contract.SeqsOf(deliveries)); err != nil {
		return err
	}
	if slices.ContainsFunc(deliveries, func(d contract.Delivery) bool { return d.State == contract.Held }) {
		Edit(b.Group())
	}
	_, err := Advance(b, LanesOf(deliveries))
	return err
}

// Edit makes the members of a group forget what they have read.
func Edit(g *contract.Group) {
	g.Edits++
	g.Revision++
}
