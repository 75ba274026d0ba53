package sqlstore

import (
	"context"
	"database/sql"
	"slices"

	"github.com/kfka-go/eventlog/store/contract"
)

// Topics implements [contract.Catalog], with one look into the index for each topic.
func (s *Store) Topics(ctx context.Context, prefix, after string, limit int) ([]string, error) {
	topics := topicRange{low: max(prefix, topicAfter(after))}
	topics.high, _ = prefixEnd(prefix)
	from := " FROM " + s.cfg.Messages + s.engine.UseIndex(s.topicIndex()) + " WHERE "
	b := s.build()
	if _, skips := s.engine.(GroupSkipper); skips {
		b.sql("SELECT topic", from).inTopics("topic", topics).sql(" GROUP BY topic ORDER BY topic LIMIT ").number(int64(limit))
		return queryAll(ctx, s, b.done(), scanOne[string])
	}
	const first = " ORDER BY topic LIMIT 1)"
	b.sql("WITH RECURSIVE names (name, n) AS (SELECT (SELECT topic", from).inTopics("topic", topics).sql(first, ", 1")
	b.sql(" UNION ALL SELECT (SELECT topic", from, "topic > name")
	if topics.high != "" {
		b.sql(" AND topic < ").value(topics.high)
	}
	b.sql(first, ", n + 1 FROM names WHERE name IS NOT NULL AND n < ").number(int64(limit))
	b.sql(") SELECT name FROM names WHERE name IS NOT NULL ORDER BY n")
	return queryAll(ctx, s, b.done(), scanOne[string])
}

// Tallies implements [contract.Catalog].
func (s *Store) Tallies(ctx context.Context, ranges []contract.Range) (all []contract.Tally, err error) {
	err = s.readingRanges(ctx, ranges, func(ctx context.Context, on *Store) error {
		all, err = on.tallies(ctx, ranges)
		return err
	})
	return all, err
}

func (s *Store) tallies(ctx context.Context, ranges []contract.Range) (all []contract.Tally, err error) {
	for chunk := range slices.Chunk(ranges, maxBranches) {
		b := s.build()
		for i, r := range chunk {
			if i > 0 {
				b.sql(" UNION ALL ")
			}
			b.sql("SELECT ").number(int64(i)).sql(", COUNT(*), COALESCE(SUM(size), 0), COALESCE(MIN(seq), 0), COALESCE(MAX(seq), 0)")
			last := s.build("SELECT seq, size FROM ", s.cfg.Messages, s.engine.UseIndex(s.topicIndex()), " WHERE topic = ").value(r.Topic)
			last.sql(" AND ").between(r.After, r.Through).ordered(true, r.Limit)
			b.sql(" FROM (").page(last, r.Limit).sql(") k")
		}
		tallies, err := queryAll(ctx, s, b.sql(" ORDER BY 1").done(), func(rows *sql.Rows) (t contract.Tally, err error) {
			err = rows.Scan(new(int), &t.Count, &t.Bytes, &t.FirstSeq, &t.LastSeq)
			return t, err
		})
		if err != nil {
			return nil, err
		}
		all = append(all, tallies...)
	}
	return all, nil
}
