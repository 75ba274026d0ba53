package sqlstore

import (
	"context"
	"database/sql"
	"fmt"
	"slices"

	"github.com/kfka-go/eventlog/internal/props"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/migrations"
	"github.com/kfka-go/eventlog/predicate"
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
)

// Read implements [kfka.MessageStore].
func (s *Store) Read(ctx context.Context, q kfka.Query) (page kfka.Page, err error) {
	if s.via != nil || s.engine.Dialect() == migrations.SQLite {
		return s.page(ctx, q)
	}
	if s.closed.Load() {
		return page, errClosed
	}
	ctx, cancel := context.WithTimeout(ctx, statementTimeout)
	defer cancel()
	// During a failover a pool can hold connections to several servers. One that is
	// behind would answer "no matches" for messages that it has yet to get.
	err = s.engine.Read(ctx, func(conn Querier) error {
		on := s.within(conn)
		var reached int64
		tip := on.build("SELECT GREATEST(seq, COALESCE((SELECT MAX(seq) FROM ", s.cfg.Messages, "), 0)) FROM ", s.cfg.Head)
		if err := on.queryRow(ctx, tip.done(), &reached); err != nil {
			return err
		}
		if reached < q.Through {
			return fmt.Errorf("%w: the server has reached seq %d, and not yet %d", kfka.ErrUnavailable, reached, q.Through)
		}
		page, err = on.page(ctx, q)
		return err
	})
	if err != nil {
		return page, s.readError(ctx, err)
	}
	return page, nil
}

// page chooses the index itself. Left alone, planners answer ORDER BY seq LIMIT n
// from the primary key, which for a rare topic reads the whole table.
func (s *Store) page(ctx context.Context, q kfka.Query) (kfka.Page, error) {
	if q.Done() {
		return kfka.Page{Rest: q}, nil
	}
	r := reading{Store: s, q: q}
	if !q.Filter.MatchesAll() {
		r.filter = s.build(" AND ").filter(q.Filter).done()
	}
	keys := q.Filter.Keys(s.keyCost)
	if len(keys) == 0 || len(keys) > maxBranches {
		return r.screened(keys).scan(ctx)
	}
	if !needsMoreThanKeys(q.Filter) {
		r.filter = statement{}
	} else if len(keys)*(len(r.filter.args)+1) > maxArgs {
		return r.screened(keys).scan(ctx)
	}
	if len(keys) == 1 {
		w := r.window(indexWindow)
		return r.fetch(ctx, r.byKey(s.build("SELECT ", r.columns()), keys[0], w, q.MaxRecords), w)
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

// reading is one call of Read.
type reading struct {
	*Store
	q      kfka.Query
	filter statement // " AND ...", or empty if there is nothing left to test
}

// screened puts one look-up of the topic before the filter, if all its keys are
// topics. Without it a scan tries each branch of an Any on every row.
func (r reading) screened(keys []predicate.Key) reading {
	if len(keys) == 0 || len(keys)+len(r.filter.args) > maxArgs || !needsMoreThanKeys(r.q.Filter) {
		return r
	}
	topics := make([]string, len(keys))
	for i, k := range keys {
		if topics[i] = k.Value; k.Field != predicate.FieldTopic {
			return r
		}
	}
	r.filter = r.build(" AND ").inValues("topic", topics).include(r.filter).done()
	return r
}

// window returns the part of the range that one statement searches.
func (r reading) window(size int64) kfka.Query {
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

func (r reading) from(b *builder, index string) *builder {
	return b.sql(" FROM ", r.cfg.Messages, r.engine.UseIndex(index), " WHERE ")
}

func (r reading) byKey(b *builder, k predicate.Key, w kfka.Query, limit int) *builder {
	if k.Field == predicate.FieldTopic {
		r.from(b, r.topicIndex()).sql("topic = ").value(k.Value)
	} else {
		ix := r.cfg.index(k.Name)
		expression, arg := r.engine.IndexKey(ix, props.Escape(k.Value))
		r.from(b, ix.Name).sql(expression, " = ").arg(arg)
	}
	return b.sql(" AND ").between(w.After, w.Through).include(r.filter).ordered(w.Backward, limit)
}

func (s *Store) topicIndex() string { return s.cfg.Messages + "_topic" }

// scan reads along the primary key. If a whole window holds no match, the topic
// index may know all the rest.
func (r reading) scan(ctx context.Context) (kfka.Page, error) {
	w := r.window(scanWindow)
	b := r.from(r.build("SELECT ", r.columns()), "").between(w.After, w.Through).include(r.filter)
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
// prefixes, if it has such keys and they are rare.
func (r reading) sparseTopics(ctx context.Context) (seqs []int64, ok bool, err error) {
	keys := r.q.Filter.Keys(func(k predicate.Key) int {
		if k.Field == predicate.FieldTopic || k.Field == predicate.FieldTopicPrefix && k.Value != "" {
			return 1
		}
		return -1
	})
	var topics []string
	var tests []statement
	for _, k := range keys {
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

// merge reads the first entries of each key's index, and then the rows. It asks
// each key for little more than its share of the page; the page then ends where
// the first key that filled its share does.
func (r reading) merge(ctx context.Context, keys []predicate.Key) (kfka.Page, error) {
	w := r.window(indexWindow)
	share := min(w.MaxRecords, 2*w.MaxRecords/len(keys)+8)
	b := r.build()
	for i, k := range keys {
		if i > 0 {
			b.sql(" UNION ALL ")
		}
		r.byKey(b.sql("SELECT ").number(int64(i)).sql(", seq FROM (SELECT seq"), k, w, share).sql(") k")
	}
	type hit struct{ key, seq int64 }
	hits, err := queryAll(ctx, r.Store, b.done(), func(rows *sql.Rows) (h hit, err error) {
		err = rows.Scan(&h.key, &h.seq)
		return h, err
	})
	if err != nil {
		return kfka.Page{}, err
	}
	found := make([][]int64, len(keys))
	for _, h := range hits {
		found[h.key] = append(found[h.key], h.seq)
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

// fetchSeqs reads the first rows among seqs, which hold every match in w.
func (r reading) fetchSeqs(ctx context.Context, seqs []int64, w kfka.Query) (kfka.Page, error) {
	seqs = slices.DeleteFunc(seqs, func(seq int64) bool { return seq <= w.After || seq > w.Through })
	if len(seqs) == 0 {
		return kfka.Page{Rest: r.q.Past(w.Last())}, nil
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
	b := r.from(r.build("SELECT ", r.columns()), "").inSeqs(seqs)
	return r.fetch(ctx, b.ordered(w.Backward, w.MaxRecords), w)
}

// fetch runs a statement that returns, up to the page's limit, every match in w.
// It tests each row once more, because an index may return too much.
func (r reading) fetch(ctx context.Context, b *builder, w kfka.Query) (page kfka.Page, err error) {
	if r.engine.Dialect() == migrations.Postgres {
		// The planner prices the limit that it cannot see at a tenth of the range, and on a
		// large log would compile each statement to machine code. This one it can see.
		b = r.build("SELECT * FROM (").include(b.done()).sql(") page LIMIT ").bound(int64(w.MaxRecords))
	}
	err = r.query(ctx, b.done(), func(rows *sql.Rows) error {
		page = kfka.Page{Records: make([]kfka.Record, 0, min(int64(w.MaxRecords), w.Through-w.After)), Rest: r.q.Past(w.Last())}
		scanner := newRecordScanner()
		for n, size := 1, 0; rows.Next(); n++ {
			rec, err := scanner.scan(rows)
			if err != nil {
				return err
			}
			if r.q.Filter.MatchesAll() || rec.Matches(r.q.Filter) {
				page.Records, size = append(page.Records, rec), size+rec.Size()
			}
			if n == w.MaxRecords || size >= w.MaxBytes {
				page.Rest = r.q.Past(rec.Seq)
				break
			}
		}
		return nil
	})
	return page, err
}

func (r reading) columns() string {
	if r.q.NoPayload {
		return recordColumns(r.engine) + ", NULL"
	}
	return recordColumns(r.engine) + ", payload"
}

// Lookup implements [kfka.MessageStore].
func (s *Store) Lookup(ctx context.Context, ids []string, found func(kfka.Record)) error {
	scanner := newRecordScanner()
	for chunk := range slices.Chunk(ids, listChunk) {
		b := s.build("SELECT ", recordColumns(s.engine), ", payload FROM ", s.cfg.Messages, " WHERE ").inValues("id", chunk)
		err := s.query(ctx, b.done(), func(rows *sql.Rows) error {
			for rows.Next() {
				rec, err := scanner.scan(rows)
				if err != nil {
					return err
				}
				found(rec)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}
