package sqlstore

import (
	"context"
	"database/sql"
	"slices"

	"github.com/kfka-go/eventlog/predicate"
	"github.com/kfka-go/eventlog/store/contract"
)

// GroupSkipper is a Syntax whose server answers a GROUP BY with one look into the index for each group.
type GroupSkipper interface{ SkipsGroups() }

// topicRange is the topics from low up to, and not including, high. An empty high has no end.
type topicRange struct{ low, high string }

// topicAfter returns the least name above topic. No topic has a character below the space.
func topicAfter(topic string) string { return topic + " " }

// Latest implements [contract.Keys].
func (s *Store) Latest(ctx context.Context, filter predicate.Predicate, through int64) (seqs []int64, err error) {
	err = s.reading(ctx, func(ctx context.Context, on *Store) error {
		if err := on.requireWhole(ctx, through); err != nil {
			return err
		}
		seqs, err = on.newSearch(contract.Query{Filter: filter, Through: through, Backward: true}).latest(ctx)
		return err
	})
	return seqs, err
}

func (r search) latest(ctx context.Context) (seqs []int64, err error) {
	filter := r.filter
	r.filter = statement{}
	if testsContent(r.q.Filter) {
		r.filter = r.build(" AND (tombstone = 1 OR 1 = 1").include(filter).sql(")").done()
	}
	for _, query := range r.latestQueries() {
		found, err := queryAll(ctx, r.Store, query, func(rows *sql.Rows) (int64, error) {
			var seq sql.Null[int64]
			err := rows.Scan(&seq)
			return seq.V, err
		})
		if err != nil {
			return nil, err
		}
		seqs = append(seqs, slices.DeleteFunc(found, func(seq int64) bool { return seq == 0 })...)
	}
	return seqs, nil
}

// testsContent reports whether a key can have both matches and other messages.
func testsContent(filter predicate.Predicate) bool {
	return slices.ContainsFunc(filter.Conditions(), func(c predicate.Condition) bool {
		return c.Field() == predicate.FieldType || c.Field() == predicate.FieldProperty || slices.ContainsFunc(c.Branches(), testsContent)
	})
}

func (r search) latestQueries() (queries []statement) {
	keys := valuesOf(r.q.Filter.TermsIn(predicate.FieldKey))
	for chunk := range slices.Chunk(keys, listChunk) {
		if r.topic != "" {
			queries = append(queries, r.lastMatches(r.withLastOf(chunk)))
			continue
		}
		b := r.from(r.build("SELECT MAX(seq)"), r.keyIndex()).inKeys(chunk).sql(" AND seq <= ").bound(r.q.Through)
		queries = append(queries, b.include(r.filter).sql(" GROUP BY topic, msg_key").done())
	}
	if len(keys) > 0 {
		return queries
	}
	for _, topics := range topicRanges(r.q.Filter) {
		queries = append(queries, r.lastMatches(r.withLastOfKeys(topics)))
	}
	return queries
}

// lastOfKeys is the table with which a query begins. It has the last row of each key.
const lastOfKeys = "last_of_keys (last_topic, last_key, last_seq) AS ("

// lastMatches ends a query that has begun with [lastOfKeys].
func (r search) lastMatches(b *builder) statement {
	if r.filter.text == "" {
		return b.sql("SELECT last_seq FROM last_of_keys").done()
	}
	r.fromKeyed(b.sql("SELECT (SELECT seq")).sql(" = last_topic AND msg_key = last_key AND seq <= last_seq")
	return b.include(r.filter).sql(" ORDER BY seq DESC LIMIT 1) FROM last_of_keys").done()
}

// withLastOf begins a query with [lastOfKeys], for some keys of the filter's one topic.
func (r search) withLastOf(keys []string) *builder {
	if _, skips := r.engine.(GroupSkipper); skips {
		return r.withGroups(r.build(r.engine.KeyedTopic(), " = ").value(r.topic).sql(" AND ").inValues("msg_key", keys))
	}
	b := r.build("WITH wanted (wanted_key) AS (VALUES (").value(keys[0])
	for _, key := range keys[1:] {
		b.sql("),(").value(key)
	}
	b.sql(")), ", lastOfKeys, "SELECT CAST(").value(r.topic).sql(" AS TEXT), wanted_key, ")
	r.fromKeyed(b.sql("(SELECT seq")).sql(" = ").value(r.topic)
	return b.sql(" AND msg_key = wanted_key AND seq <= ").bound(r.q.Through).sql(" ORDER BY seq DESC LIMIT 1) FROM wanted) ")
}

// withGroups begins a query with [lastOfKeys], on a [GroupSkipper].
func (r search) withGroups(test *builder) *builder {
	group := r.engine.KeyedTopic() + ", msg_key"
	b := r.from(r.build("WITH ", lastOfKeys, "SELECT ", group, ", MAX(seq)"), r.topicKeyIndex()).include(test.done())
	return b.sql(" AND seq <= ").bound(r.q.Through).sql(" GROUP BY ", group, " HAVING ", hasKey, ") ")
}

func valuesOf(terms []predicate.Term) []string {
	values := make([]string, len(terms))
	for i, t := range terms {
		values[i] = t.Value
	}
	return values
}

func topicRanges(filter predicate.Predicate) (ranges []topicRange) {
	for _, t := range filter.TermsIn(predicate.FieldTopic, predicate.FieldTopicPrefix) {
		high := topicAfter(t.Value)
		if t.Field == predicate.FieldTopicPrefix {
			high, _ = prefixEnd(t.Value)
		}
		ranges = append(ranges, topicRange{t.Value, high})
	}
	if ranges == nil {
		return []topicRange{{}}
	}
	return ranges
}

func (b *builder) inTopics(column string, topics topicRange) *builder {
	b.sql(column, " >= ").value(topics.low)
	if topics.high != "" {
		b.sql(" AND ", column, " < ").value(topics.high)
	}
	return b
}

// withLastOfKeys begins a query with [lastOfKeys], for all keys of some topics.
// Where the server would read the whole index for a GROUP BY, each key's row leads to the row of the key before.
func (r search) withLastOfKeys(topics topicRange) *builder {
	if _, skips := r.engine.(GroupSkipper); skips {
		return r.withGroups(r.build().inTopics(r.engine.KeyedTopic(), topics))
	}
	b := r.build("WITH RECURSIVE ", lastOfKeys)
	lastRow := func(test func(), order string) {
		r.from(b.sql("(SELECT seq"), r.topicKeyIndex()).sql(hasKey, " AND ")
		test()
		b.sql(" AND seq <= ").bound(r.q.Through).sql(" ORDER BY ", order, "msg_key DESC, seq DESC LIMIT 1)")
	}
	b.sql("SELECT topic, msg_key, seq FROM ", r.cfg.Messages, " WHERE seq = ")
	lastRow(func() { b.inTopics("topic", topics) }, "topic DESC, ")
	b.sql(" UNION ALL SELECT topic, msg_key, seq FROM last_of_keys CROSS JOIN ", r.cfg.Messages, " WHERE seq = COALESCE(")
	lastRow(func() { b.sql("topic = last_topic AND msg_key < last_key") }, "")
	b.sql(", ")
	lastRow(func() { b.sql("topic < last_topic AND topic >= ").value(topics.low) }, "topic DESC, ")
	return b.sql(")) ")
}
