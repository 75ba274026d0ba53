package sqlstore

import (
	"context"
	"database/sql"
	"time"
)

// The time of appending rises along the primary key, so a search there replaces an
// index that every append would have to pay for. It rises only roughly: appends that
// overlap read the clock and draw their numbers in different orders, and clocks get set.

const (
	// probes is the number of Seqs that one round of the search tries.
	probes = 15
	// disorder is over how many numbers the times may be out of order.
	disorder = 10_000
)

// timeSearch looks for the first row from since on. It ignores the time of a row that is from the future.
type timeSearch struct {
	*Store
	since, now int64 // in Unix microseconds
}

// SeqBefore implements [contract.Store].
func (s *Store) SeqBefore(ctx context.Context, t time.Time) (int64, error) {
	var first, last sql.Null[int64]
	search := timeSearch{Store: s, since: t.UnixMicro()}
	ofMessages := " FROM " + s.cfg.Messages + " WHERE seq > 0" // a stub's seq is negative
	bounds := s.build("SELECT (SELECT MIN(seq)", ofMessages, "), (SELECT MAX(seq)", ofMessages, "), ", s.now())
	if err := s.queryRow(ctx, bounds.done(), &first, &last, &search.now); err != nil {
		return 0, err
	}
	if search.since > search.now {
		return last.V, nil
	}
	search.now += clockTolerance.Microseconds() // the clock may have been read before the rows were
	before, err := search.bisect(ctx, max(first.V-1, 0), last.V)
	if err != nil {
		return 0, err
	}
	return search.lookBack(ctx, before)
}

// bisect returns a Seq between low and high at which the rows turn from earlier to later.
func (s timeSearch) bisect(ctx context.Context, low, high int64) (int64, error) {
	for low < high {
		step := (high-low)/(probes+1) + 1
		var seqs []int64
		for seq := low + step; seq <= high && len(seqs) < probes; seq += step {
			seqs = append(seqs, seq)
		}
		earlier, err := s.countEarlier(ctx, seqs)
		if err != nil {
			return 0, err
		}
		if earlier > 0 {
			low = seqs[earlier-1]
		}
		if earlier < len(seqs) {
			high = seqs[earlier] - 1
		}
	}
	return low, nil
}

// countEarlier returns at how many of the first Seqs the next row is earlier than since.
func (s timeSearch) countEarlier(ctx context.Context, seqs []int64) (int, error) {
	times := make([]sql.Null[int64], len(seqs))
	dest := make([]any, len(seqs))
	b := s.build("SELECT ")
	for i, seq := range seqs {
		dest[i] = &times[i]
		if i > 0 {
			b.sql(", ")
		}
		b.sql("(SELECT appended_us FROM ", s.cfg.Messages, s.engine.UseIndex(""), " WHERE seq >= ").bound(seq)
		b.sql(" AND appended_us <= ").bound(s.now).sql(" ORDER BY seq LIMIT 1)")
	}
	if err := s.queryRow(ctx, b.done(), dest...); err != nil {
		return 0, err
	}
	for i, at := range times {
		if !at.Valid || at.V >= s.since {
			return i, nil
		}
	}
	return len(seqs), nil
}

// lookBack moves before every nearby row that is from since on.
func (s timeSearch) lookBack(ctx context.Context, before int64) (int64, error) {
	for {
		var first sql.Null[int64]
		b := s.build("SELECT MIN(seq) FROM ", s.cfg.Messages, s.engine.UseIndex(""), " WHERE ").between(max(before-disorder, 0), before).
			sql(" AND appended_us >= ").bound(s.since).sql(" AND appended_us <= ").bound(s.now)
		if err := s.queryRow(ctx, b.done(), &first); err != nil || !first.Valid {
			return before, err
		}
		before = first.V - 1
	}
}
