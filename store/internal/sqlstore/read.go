package sqlstore

import (
	"context"
	"slices"

	"github.com/kfka-go/eventlog/predicate"
	"github.com/kfka-go/eventlog/store/contract"
)

const (
	// One statement tests at most this many Seqs, so that none runs for long.
	scanWindow  = 50_000
	indexWindow = 2_000_000
	// Up to this many keys are each read from their index, in one statement.
	maxBranches = 200
	maxArgs     = 30_000
	// An index range with at most this many entries is cheaper to sort than the table is to scan.
	sparseEntries = 10_000
	listChunk     = 2000
	shrinkFactor  = 16
)

// Read implements [contract.Store].
func (s *Store) Read(ctx context.Context, q contract.Query) (page contract.Page, err error) {
	err = s.reading(ctx, func(ctx context.Context, on *Store) error {
		if !q.Unsettled {
			if err := on.requireWhole(ctx, q.Through); err != nil {
				return err
			}
		}
		page, err = on.page(ctx, shrunk(q, on.timeouts))
		if err != nil || !q.WithState {
			return err
		}
		page.State, err = on.state(ctx)
		return err
	})
	return page, err
}

// shrunk asks for less after each try that has timed out.
func shrunk(q contract.Query, timeouts int) contract.Query {
	for range timeouts {
		q.MaxRecords = max(1, q.MaxRecords/shrinkFactor)
		q.MaxBytes = max(1, q.MaxBytes/shrinkFactor)
	}
	return q
}

// page chooses the index itself. Left alone, planners answer ORDER BY seq LIMIT n
// from the primary key, which for a rare topic reads the whole table.
func (s *Store) page(ctx context.Context, q contract.Query) (contract.Page, error) {
	if q.Done() {
		return contract.Page{Rest: q}, nil
	}
	r := search{Store: s, q: q}
	if !q.Filter.MatchesAll() {
		r.filter = s.build(" AND ").screens(q.Filter).filter(q.Filter).done()
	}
	keys := q.Filter.Keys(s.keyCost)
	if len(keys) == 0 || len(keys) > maxBranches {
		return r.scan(ctx)
	}
	if !needsMoreThanKeys(q.Filter) {
		r.filter = statement{}
	} else if len(keys)*(len(r.filter.args)+1) > maxArgs {
		return r.scan(ctx)
	}
	if len(keys) == 1 {
		w := r.window(indexWindow)
		return r.fetch(ctx, r.byKey(r.selectRows(), keys[0], w, q.MaxRecords), w)
	}
	return r.merge(ctx, keys)
}

// keyCost prefers an indexed property to a topic: it was indexed for being selective.
func (s *Store) keyCost(k predicate.Key) int {
	switch {
	case k.Field == predicate.FieldTopic:
		return 4
	case k.Field == predicate.FieldProperty && s.indexes[s.cfg.index(k.Name).Name]:
		return 1
	}
	return -1
}

// needsMoreThanKeys reports whether having one of the filter's keys is not enough to match.
func needsMoreThanKeys(p predicate.Predicate) bool {
	conditions := p.Conditions()
	return len(conditions) > 1 || slices.ContainsFunc(conditions[0].Branches(), needsMoreThanKeys)
}

// Lookup implements [contract.Store].
func (s *Store) Lookup(ctx context.Context, ids []string, found func(contract.Record)) error {
	for chunk := range slices.Chunk(ids, listChunk) {
		b := s.build("SELECT ", recordColumns(s.engine), ", payload FROM ", s.cfg.Messages, " WHERE ").inValues("id", chunk)
		if err := s.eachRecord(ctx, b.done(), found); err != nil {
			return err
		}
	}
	return nil
}
