package sqlstore

import (
	"context"
	"database/sql"
	"slices"

	"github.com/kfka-go/eventlog/internal/base/props"
	"github.com/kfka-go/eventlog/predicate"
	"github.com/kfka-go/eventlog/store/contract"
)

// search is one call of Read.
type search struct {
	*Store
	q      contract.Query
	filter statement // " AND ...", or empty if there is nothing left to test
	topic  string    // the only one that the filter allows, if there is such
}

func (s *Store) newSearch(q contract.Query) search {
	r := search{Store: s, q: q}
	if !q.Filter.MatchesAll() {
		r.filter = s.build(" AND ").screens(q.Filter).filter(q.Filter).done()
	}
	if topics := q.Filter.TermsIn(predicate.FieldTopic); len(topics) == 1 {
		r.topic = topics[0].Value
	}
	return r
}

// window returns the part of the range that one statement searches.
func (r search) window(size int64) contract.Query {
	q := r.q
	switch {
	case r.filter.text == "":
	case q.Backward:
		q.After = max(q.After, q.Through-size)
	default:
		q.Through = min(q.Through, q.After+size)
	}
	return q
}

func (r search) from(b *builder, index string) *builder {
	return b.sql(" FROM ", r.cfg.Messages, r.engine.UseIndex(index), " WHERE ")
}

// fromKeyed goes through the index on topic and key. A test of the topic must follow it.
func (r search) fromKeyed(b *builder) *builder {
	return r.from(b, r.topicKeyIndex()).sql(hasKey, " AND ", r.engine.KeyedTopic())
}

func (r search) byTerm(b *builder, k predicate.Term, w contract.Query, limit int) *builder {
	switch {
	case k.Field == predicate.FieldTopic:
		r.from(b, r.topicIndex()).sql("topic = ").value(k.Value)
	case k.Field == predicate.FieldKey && r.topic != "":
		r.fromKeyed(b).sql(" = ").value(r.topic).sql(" AND msg_key = ").value(k.Value)
	case k.Field == predicate.FieldKey:
		r.from(b, r.keyIndex()).sql(hasKey, " AND msg_key = ").value(k.Value)
	default:
		ix := r.cfg.index(k.Name)
		expression, arg := r.engine.IndexKey(ix, props.Escape(k.Value))
		r.from(b, ix.Name).sql(expression, " = ").arg(arg)
	}
	return b.sql(" AND ").between(w.After, w.Through).include(r.filter).ordered(w.Backward, limit)
}

func (s *Store) topicIndex() string { return s.cfg.Messages + "_topic" }

func (s *Store) keyIndex() string { return s.cfg.Messages + "_key" }

func (s *Store) topicKeyIndex() string { return s.cfg.Messages + "_topic_key" }

// scan reads along the primary key. If a whole window holds no match, the topic
// index may know all the rest.
func (r search) scan(ctx context.Context) (contract.Page, error) {
	w := r.window(scanWindow)
	b := r.from(r.selectRows(), "").between(w.After, w.Through).include(r.filter)
	page, err := r.fetch(ctx, b.ordered(w.Backward, w.MaxRecords), w)
	if err != nil || page.Rest.Done() || len(page.Records) > 0 {
		return page, err
	}
	r.q = page.Rest
	seqs, ok, err := r.sparseTopics(ctx)
	if !ok {
		return page, err
	}
	return r.fetchSeqs(ctx, seqs, r.q)
}

// sparseTopics returns every Seq in the range on the filter's topics and
// prefixes, if it has such terms and they are rare.
func (r search) sparseTopics(ctx context.Context) (seqs []int64, ok bool, err error) {
	terms := r.q.Filter.Terms(func(k predicate.Term) int {
		if k.Field == predicate.FieldTopic || k.Field == predicate.FieldTopicPrefix && k.Value != "" {
			return 1
		}
		return -1
	})
	var topics []string
	var tests []statement
	for _, k := range terms {
		if k.Field == predicate.FieldTopic {
			topics = append(topics, k.Value)
			continue
		}
		b := r.build()
		b.prefix(k.Value)
		tests = append(tests, b.done())
	}
	if len(topics) > 0 {
		tests = append(tests, r.build().inValues("topic", topics).done())
	}
	if len(tests) == 0 || len(tests) > maxBranches {
		return nil, false, nil
	}
	b := r.build()
	for i, test := range tests {
		if i > 0 {
			b.sql(" UNION ALL ")
		}
		r.from(b.sql("SELECT seq FROM (SELECT seq"), r.topicIndex()).include(test).sql(" AND ").between(r.q.After, r.q.Through)
		b.sql(" LIMIT ").number(sparseEntries + 1).sql(") k")
	}
	seqs, err = queryAll(ctx, r.Store, b.sql(" LIMIT ").number(sparseEntries+1).done(), scanOne[int64])
	return seqs, err == nil && len(seqs) <= sparseEntries, err
}

// merge reads the first entries of each term's index, and then the rows. It asks
// each term for little more than its share of the page; the page then ends where
// the first term that filled its share does.
func (r search) merge(ctx context.Context, terms []predicate.Term) (contract.Page, error) {
	w := r.window(indexWindow)
	share := min(w.MaxRecords, 2*w.MaxRecords/len(terms)+8)
	found, err := r.firstOfEach(ctx, terms, w, share)
	if err != nil {
		return contract.Page{}, err
	}
	for _, seqs := range found {
		switch {
		case len(seqs) < share:
		case w.Backward:
			w.After = max(w.After, slices.Min(seqs)-1)
		default:
			w.Through = min(w.Through, slices.Max(seqs))
		}
	}
	return r.fetchSeqs(ctx, slices.Concat(found...), w)
}

// firstOfEach returns, for each term, the Seqs of its first rows in w.
func (r search) firstOfEach(ctx context.Context, terms []predicate.Term, w contract.Query, limit int) (found [][]int64, err error) {
	type hit struct{ term, seq int64 }
	for chunk := range slices.Chunk(terms, maxBranches) {
		b := r.build()
		for i, term := range chunk {
			if i > 0 {
				b.sql(" UNION ALL ")
			}
			r.byTerm(b.sql("SELECT ").number(int64(i)).sql(", seq FROM (SELECT seq"), term, w, limit).sql(") k")
		}
		hits, err := queryAll(ctx, r.Store, b.done(), func(rows *sql.Rows) (h hit, err error) {
			err = rows.Scan(&h.term, &h.seq)
			return h, err
		})
		if err != nil {
			return nil, err
		}
		ofChunk := make([][]int64, len(chunk))
		for _, h := range hits {
			ofChunk[h.term] = append(ofChunk[h.term], h.seq)
		}
		found = append(found, ofChunk...)
	}
	return found, nil
}

// fetchSeqs reads the first rows among seqs, which hold every match in w.
func (r search) fetchSeqs(ctx context.Context, seqs []int64, w contract.Query) (contract.Page, error) {
	seqs = slices.DeleteFunc(seqs, func(seq int64) bool { return seq <= w.After || seq > w.Through })
	if len(seqs) == 0 {
		return contract.Page{Rest: r.q.Past(w.Last())}, nil
	}
	slices.Sort(seqs)
	seqs = slices.Compact(seqs)
	if n := min(w.MaxRecords, listChunk); len(seqs) > n && w.Backward {
		seqs = seqs[len(seqs)-n:]
		w.After = seqs[0] - 1
	} else if len(seqs) > n {
		seqs = seqs[:n]
		w.Through = seqs[n-1]
	}
	b := r.from(r.selectRows(), "").inSeqs(seqs)
	return r.fetch(ctx, b.ordered(w.Backward, w.MaxRecords), w)
}
