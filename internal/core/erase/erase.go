// Package erase removes messages from a log, and from every copy that its database keeps.
//
// It follows the way that a message can take, so that none slips past it: from the
// schedule or a transaction into the log or among the rejected, and on into a consumer's
// deliveries and the announcement of a dead letter.
package erase

import (
	"context"
	"fmt"
	"slices"

	"github.com/kfka-go/eventlog/predicate"
	"github.com/kfka-go/eventlog/store/contract"
)

const (
	pageRecords = 1000
	pageBytes   = 2 << 20
)

// Eraser is safe for concurrent use.
type Eraser struct {
	Store contract.Store
	// State returns the log, settled past every publish and transaction that has committed.
	State func(context.Context) (contract.State, error)
	// Unpack returns a record's payload as it was published.
	Unpack func(*contract.Record) ([]byte, error)
}

// erasure is one call of Erase or Count.
type erasure struct {
	Eraser
	contract.Abilities
	filter predicate.Predicate
	dryRun bool
	count  int64
}

// Erase removes what matches, and returns how many messages it has removed, also with an error.
func (e Eraser) Erase(ctx context.Context, filter predicate.Predicate) (int64, error) {
	return e.run(ctx, filter, false)
}

// Count returns how many messages Erase would remove.
func (e Eraser) Count(ctx context.Context, filter predicate.Predicate) (int64, error) {
	return e.run(ctx, filter, true)
}

func (e Eraser) run(ctx context.Context, filter predicate.Predicate, dryRun bool) (int64, error) {
	if err := Check(filter); err != nil {
		return 0, err
	}
	r := &erasure{Eraser: e, Abilities: e.Store.Abilities(), filter: filter, dryRun: dryRun}
	if r.Remover == nil {
		return 0, contract.Lacks(e.Store, "Remover")
	}
	steps := []func(context.Context) error{r.scheduled, r.log, r.deliveries, r.deadLetters, r.deliveredLetters, r.rejected, r.compacted}
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return r.count, err
		}
	}
	return r.count, nil
}

// Check returns why a predicate cannot be erased by, or nil.
func Check(filter predicate.Predicate) error {
	switch {
	case filter.Err() != nil:
		return filter.Err()
	case filter.Start().Kind != predicate.Live:
		return fmt.Errorf("%w: a start position has no meaning for an erasure", predicate.ErrInvalid)
	case filter.Covers("", ""): // only the empty prefix matches the empty topic
		return fmt.Errorf("%w: it has no filter, and would erase everything; Clear does that", predicate.ErrInvalid)
	}
	return nil
}

// remove calls erase, unless this is a dry run, and counts either way.
func (r *erasure) remove(numbers []int64, erase func() (int64, error)) error {
	if r.dryRun || len(numbers) == 0 {
		r.count += int64(len(numbers))
		return nil
	}
	n, err := erase()
	r.count += n
	return err
}

func (r *erasure) scheduled(ctx context.Context) error {
	q := contract.ScheduleQuery{Filter: r.filter, MaxRecords: pageRecords, MaxBytes: pageBytes}
	for r.Scheduler != nil {
		page, err := r.Scheduler.Scheduled(ctx, q)
		if err != nil || len(page) == 0 {
			return err
		}
		numbers := make([]int64, len(page))
		for i := range page {
			numbers[i] = page[i].Seq
		}
		if err := r.remove(numbers, func() (int64, error) { return r.Scheduler.EraseScheduled(ctx, numbers) }); err != nil {
			return err
		}
		q.After = page[len(page)-1].Place()
	}
	return nil
}

func (r *erasure) log(ctx context.Context) error {
	return r.fromLog(ctx, r.filter, func(recs []contract.Record) ([]contract.Record, error) { return recs, nil })
}

// chooser picks the records of a page that are to be erased.
type chooser func(page []contract.Record) ([]contract.Record, error)

// fromLog erases what choose picks of each page that passes the filter, expired rows too.
func (r *erasure) fromLog(ctx context.Context, filter predicate.Predicate, choose chooser) error {
	st, err := r.State(ctx)
	if err != nil {
		return err
	}
	q := contract.Query{Filter: filter, Through: st.Settled.Seq, MaxRecords: pageRecords, MaxBytes: pageBytes, NoPayload: true}
	for !q.Done() {
		page, err := r.Store.Read(ctx, q)
		if err != nil {
			return err
		}
		chosen, err := choose(page.Records)
		if err != nil {
			return err
		}
		seqs := make([]int64, len(chosen))
		for i := range chosen {
			seqs[i] = chosen[i].Seq
		}
		if err := r.remove(seqs, func() (int64, error) { return discard(ctx, r.Remover, seqs) }); err != nil {
			return err
		}
		q = page.Rest
	}
	return nil
}

func discard(ctx context.Context, remover contract.Remover, seqs []int64) (int64, error) {
	return remover.Discard(ctx, contract.Discard{
		Seqs: seqs, Cause: contract.Erased, Settled: slices.Max(seqs),
		Account: func(h *contract.Horizon, rows []contract.Entry) error {
			h.NoteRemoved(rows)
			h.Erasures++
			h.LastErased = max(h.LastErased, rows[len(rows)-1].Seq)
			return nil
		},
	})
}

// compacted makes readers look again at all that they hold, since a match may be among what
// compaction has already taken.
func (r *erasure) compacted(ctx context.Context) error {
	for saved := r.dryRun; ; {
		st, err := r.State(ctx) // after the save, this call shows the change to this process
		if err != nil || saved || st.Horizon.Compacting == 0 {
			return err
		}
		st.Horizon.Version++
		st.Horizon.Erasures++
		st.Horizon.LastErased = max(st.Horizon.LastErased, st.Horizon.LastRemoved)
		saved, err = r.Store.SaveHorizon(ctx, st)
		if err != nil {
			return err
		}
	}
}

func (r *erasure) rejected(ctx context.Context) error {
	for after := int64(0); r.Outbox != nil; {
		page, err := r.Outbox.Rejections(ctx, after, pageRecords, pageBytes)
		if err != nil || len(page) == 0 {
			return err
		}
		var numbers []int64
		for i := range page {
			rec := &page[i].Record
			isLetter, err := r.standsForMatch(ctx, rec)
			if err != nil {
				return err
			}
			if isLetter || rec.Matches(r.filter) {
				numbers = append(numbers, rec.Seq)
			}
		}
		if err := r.remove(numbers, func() (int64, error) { return r.Outbox.DeleteRejections(ctx, numbers) }); err != nil {
			return err
		}
		after = page[len(page)-1].Seq
	}
	return nil
}
