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
	// Up to this many terms are each read from their index, in one statement.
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
	r := s.newSearch(q)
	if q.Seqs != nil {
		return r.fetchSeqs(ctx, slices.Clone(q.Seqs), q)
	}
	terms := q.Filter.Terms(s.termCost)
	if keys := q.Filter.TermsIn(predicate.FieldKey); keys != nil && r.isTooWide(terms) {
		// Each statement would have to repeat the whole filter for each key, so only the rows are tested.
		r.filter = statement{}
		return r.merge(ctx, keys)
	}
	if len(terms) == 0 || r.isTooWide(terms) {
		return r.scan(ctx)
	}
	if !needsMoreThanTerms(q.Filter) || r.isTopicAndKeys() {
		r.filter = statement{}
	}
	if len(terms) == 1 {
		w := r.window(indexWindow)
		return r.fetch(ctx, r.byTerm(r.selectRows(), terms[0], w, q.MaxRecords), w)
	}
	return r.merge(ctx, terms)
}

// isTopicAndKeys reports whether the index on both finds exactly the matches.
func (r search) isTopicAndKeys() bool {
	var fields []predicate.Field
	for _, c := range r.q.Filter.Conditions() {
		fields = append(fields, c.Field())
	}
	slices.Sort(fields)
	return r.topic != "" && slices.Equal(fields, []predicate.Field{predicate.FieldTopic, predicate.FieldKey})
}

// isTooWide reports whether the terms are too many for one statement.
func (r search) isTooWide(terms []predicate.Term) bool {
	return len(terms) > maxBranches || needsMoreThanTerms(r.q.Filter) && len(terms)*(len(r.filter.args)+1) > maxArgs
}

// termCost prefers a key, however many, and then an indexed property: it was indexed for being selective.
func (s *Store) termCost(t predicate.Term) int {
	switch {
	case t.Field == predicate.FieldKey:
		return 0
	case t.Field == predicate.FieldProperty && s.indexes[s.cfg.index(t.Name).Name]:
		return 1
	case t.Field == predicate.FieldTopic:
		return 4
	}
	return -1
}

// needsMoreThanTerms reports whether having one of the filter's terms is not enough to match.
func needsMoreThanTerms(p predicate.Predicate) bool {
	conditions := p.Conditions()
	return len(conditions) > 1 || slices.ContainsFunc(conditions[0].Branches(), needsMoreThanTerms)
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
