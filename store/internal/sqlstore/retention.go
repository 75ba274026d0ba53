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
	err = s.readingRanges(ctx, ranges, func(ctx context.Context, on *Store) error {
		entries, err = on.entries(ctx, ranges)
		return err
	})
	return entries, err
}

// readingRanges runs queries on a server that has all of the ranges.
func (s *Store) readingRanges(ctx context.Context, ranges []contract.Range, queries reads) error {
	var through int64
	for _, r := range ranges {
		through = max(through, r.Through)
	}
	return s.reading(ctx, func(ctx context.Context, on *Store) error {
		if err := on.requireWhole(ctx, through); err != nil {
			return err
		}
		return queries(ctx, on)
	})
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
	b.between(r.After, r.Through).ordered(false, r.Limit)
	return s.build().page(b, r.Limit).done()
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
	removed.Count, err = s.execRepeatable(ctx, s.deleting(seqs))
	return removed, err
}

// nextToRemove returns the Seqs of one step, and a page that ends where the step does.
func (s *Store) nextToRemove(ctx context.Context, r contract.Removal) (seqs []int64, page contract.Page, err error) {
	page, err = s.Read(ctx, contract.Query{
		Filter: r.Filter, After: r.After, Through: r.Through,
		MaxRecords: removalRows, MaxBytes: removalBytes, NoPayload: true, WithState: true,
	})
	for _, rec := range page.Records {
		if page.State.Horizon.Hides(rec.Topic, rec.Seq) {
			seqs = append(seqs, rec.Seq)
		}
	}
	if err != nil || len(seqs) == 0 {
		return nil, page, err
	}
	entries, err := s.entriesAt(ctx, seqs)
	n := batch.Len(entries, removalRows, removalBytes, entrySize)
	if n < len(entries) {
		page.Rest.After = entries[n-1].Seq
	}
	return seqsOf(entries[:n]), page, err
}

func entrySize(e *contract.Entry) int { return int(e.Size) }

func seqsOf(entries []contract.Entry) (seqs []int64) {
	for _, e := range entries {
		seqs = append(seqs, e.Seq)
	}
	return seqs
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
