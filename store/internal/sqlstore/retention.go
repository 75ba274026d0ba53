package sqlstore

import (
	"context"
	"database/sql"
	"slices"

	"github.com/kfka-go/eventlog/internal/base/batch"
	"github.com/kfka-go/eventlog/store/contract"
)

// One step of a removal is one short statement, so that no publisher waits long behind it.
const (
	removalRows  = 1000
	removalBytes = 4 << 20
)

// Entries implements [contract.Store].
func (s *Store) Entries(ctx context.Context, ranges ...contract.Range) (entries []contract.Entry, err error) {
	var through int64
	for _, r := range ranges {
		through = max(through, r.Through)
	}
	err = s.reading(ctx, func(ctx context.Context, on *Store) error {
		if err := on.requireWhole(ctx, through); err != nil {
			return err
		}
		entries, err = on.entries(ctx, ranges)
		return err
	})
	return entries, err
}

func (s *Store) entries(ctx context.Context, ranges []contract.Range) (all []contract.Entry, err error) {
	for chunk := range slices.Chunk(ranges, maxBranches) {
		b := s.build()
		for i, r := range chunk {
			if i > 0 {
				b.sql(" UNION ALL ")
			}
			b.sql("SELECT * FROM (").include(s.selectEntries(r)).sql(") k")
		}
		if len(chunk) == 1 {
			b = s.build().include(s.selectEntries(chunk[0]))
		}
		entries, err := queryAll(ctx, s, b.done(), scanEntry)
		if err != nil {
			return nil, err
		}
		all = append(all, entries...)
	}
	return all, nil
}

const entryColumns = "seq, topic, size, appended_us"

func (s *Store) selectEntries(r contract.Range) statement {
	b := s.build("SELECT ", entryColumns, " FROM ", s.cfg.Messages)
	if r.Topic == "" {
		b.sql(s.engine.UseIndex(""), " WHERE ")
	} else {
		b.sql(s.engine.UseIndex(s.topicIndex()), " WHERE topic = ").value(r.Topic).sql(" AND ")
	}
	return b.between(r.After, r.Through).ordered(false, r.Limit).done()
}

// entriesAt returns, in order, the rows that have these Seqs, which are in order too.
func (s *Store) entriesAt(ctx context.Context, seqs []int64) ([]contract.Entry, error) {
	b := s.build("SELECT ", entryColumns, " FROM ", s.cfg.Messages, s.engine.UseIndex(""), " WHERE ").amongSeqs(seqs)
	return queryAll(ctx, s, b.sql(" ORDER BY seq").done(), scanEntry)
}

func scanEntry(rows *sql.Rows) (e contract.Entry, err error) {
	var appended int64
	err = rows.Scan(&e.Seq, &e.Topic, &e.Size, &appended)
	e.Appended = fromMicros(appended)
	return e, err
}

// amongSeqs writes a range if the Seqs, which are in order, make one.
func (b *builder) amongSeqs(seqs []int64) *builder {
	if first, last := seqs[0], seqs[len(seqs)-1]; last-first == int64(len(seqs)-1) {
		return b.between(first-1, last)
	}
	return b.inSeqs(seqs)
}

// Remove implements [contract.Store].
func (s *Store) Remove(ctx context.Context, r contract.Removal) (contract.Removed, error) {
	seqs, page, err := s.nextToRemove(ctx, r)
	removed := contract.Removed{Through: page.Rest.After}
	if err != nil || len(seqs) == 0 {
		return removed, err
	}
	last := seqs[len(seqs)-1]
	if last >= page.State.Last {
		if err := s.keepCounter(ctx, last); err != nil {
			return removed, err
		}
	}
	if r.Live {
		removed.Count, err = s.removeLive(ctx, seqs)
	} else {
		removed.Count, err = s.execRepeatable(ctx, s.deleting(seqs))
	}
	return removed, err
}

// nextToRemove returns the Seqs of one step, and a page that ends where the step does.
func (s *Store) nextToRemove(ctx context.Context, r contract.Removal) (seqs []int64, page contract.Page, err error) {
	page, err = s.Read(ctx, contract.Query{
		Filter: r.Filter, After: r.After, Through: r.Through,
		MaxRecords: removalRows, MaxBytes: removalBytes, NoPayload: true, WithState: true,
	})
	for _, rec := range page.Records {
		if r.Live || page.State.Horizon.Hides(rec.Topic, rec.Seq) {
			seqs = append(seqs, rec.Seq)
		}
	}
	if err != nil || len(seqs) == 0 {
		return nil, page, err
	}
	entries, err := s.entriesAt(ctx, seqs)
	n := batch.Len(entries, removalRows, removalBytes, func(e *contract.Entry) int { return int(e.Size) })
	if n < len(entries) {
		page.Rest.After = entries[n-1].Seq
	}
	seqs = seqs[:0]
	for _, e := range entries[:n] {
		seqs = append(seqs, e.Seq)
	}
	return seqs, page, err
}

func (s *Store) deleting(seqs []int64) statement {
	return s.build("DELETE FROM ", s.cfg.Messages, " WHERE ").amongSeqs(seqs).done()
}

func (s *Store) keepCounter(ctx context.Context, seq int64) error {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	return repeat(ctx, func() error {
		return s.writingInTurn(ctx, func() error { return s.engine.KeepCounter(ctx, seq) })
	})
}

// removeLive moves rows from the live totals to the horizon's. The new version fails
// any sweep that has counted them too.
func (s *Store) removeLive(ctx context.Context, seqs []int64) (deleted int64, err error) {
	if err := repeat(ctx, func() error { return s.Settle(ctx, seqs[len(seqs)-1]) }); err != nil {
		return 0, err
	}
	remove := func(ctx context.Context, tx Querier) error {
		if err := execAll(ctx, tx, s.build("UPDATE ", s.cfg.Head, " SET horizon_version = horizon_version + 1 WHERE id = 1")); err != nil {
			return err
		}
		h, err := s.within(tx).horizonWithout(ctx, seqs)
		if err != nil {
			return err
		}
		deleted, err = s.deleting(seqs).exec(ctx, tx)
		if err != nil {
			return err
		}
		return execAll(ctx, tx, s.build("UPDATE ", s.cfg.Head, " SET expired_count = ").bound(h.Count).
			sql(", expired_size = ").bound(h.Bytes).sql(", last_removed = ").bound(h.LastRemoved).sql(" WHERE id = 1"))
	}
	err = repeat(ctx, func() error { return s.transact(ctx, remove) })
	return deleted, err
}

// horizonWithout returns the horizon as it is once those rows have been removed.
func (s *Store) horizonWithout(ctx context.Context, seqs []int64) (contract.Horizon, error) {
	st, err := s.state(ctx)
	if err != nil {
		return contract.Horizon{}, err
	}
	h := st.Horizon
	entries, err := s.entriesAt(ctx, seqs)
	for _, e := range entries {
		if !h.Hides(e.Topic, e.Seq) {
			h.LastRemoved = max(h.LastRemoved, e.Seq)
			h.Count++
			h.Bytes += e.Size
		}
	}
	return h, err
}
