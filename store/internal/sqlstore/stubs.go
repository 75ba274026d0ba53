package sqlstore

import (
	"context"
	"database/sql"
	"fmt"
	"slices"

	"github.com/kfka-go/eventlog/internal/base/batch"
	"github.com/kfka-go/eventlog/store/contract"
)

// A stub stays in the messages table, so that the unique index on the ID refuses a late
// retry at no cost to any append. Its seq is the negative of its Seq, which takes it out of
// every range that is read, and its appended_us is the time of its removal.

// Discard implements [contract.Remover].
func (s *Store) Discard(ctx context.Context, d contract.Discard) (total int64, err error) {
	if len(d.Seqs) == 0 {
		return 0, nil
	}
	st, err := s.State(ctx)
	if err != nil {
		return 0, err
	}
	if st.Settled.Seq < d.Settled {
		if err := repeat(ctx, func() error { return s.Settle(ctx, d.Settled) }); err != nil {
			return 0, err
		}
	}
	if last := d.Seqs[len(d.Seqs)-1]; last >= st.Last {
		if err := s.keepCounter(ctx, last); err != nil {
			return 0, err
		}
	}
	for rest := d.Seqs; len(rest) > 0; {
		var step discarded
		err := repeat(ctx, func() error {
			return s.transact(ctx, func(ctx context.Context, tx Querier) (err error) {
				step, err = s.within(tx).discardFirst(ctx, d, rest)
				return err
			})
		})
		if err != nil {
			return total, err
		}
		total += step.rows
		rest = rest[step.seqs:]
	}
	return total, nil
}

// discarded is how many Seqs one step has dealt with, and how many of the Seqs had rows.
type discarded struct {
	seqs int
	rows int64
}

// discardFirst runs in a transaction. The horizon's new version locks the head row, and fails any
// sweep that has counted the same rows.
func (s *Store) discardFirst(ctx context.Context, d contract.Discard, seqs []int64) (discarded, error) {
	if err := execAll(ctx, s.via, s.build("UPDATE ", s.cfg.Head, " SET horizon_version = horizon_version + 1 WHERE id = 1")); err != nil {
		return discarded{}, err
	}
	seqs = seqs[:min(len(seqs), removalRows)]
	entries, err := s.entriesAt(ctx, seqs)
	if err != nil || len(entries) == 0 {
		return discarded{seqs: len(seqs)}, err
	}
	if n := batch.Len(entries, removalRows, removalBytes, entrySize); n < len(entries) {
		seqs = seqs[:slices.Index(seqs, entries[n].Seq)]
		entries = entries[:n]
	}
	st, err := s.state(ctx)
	if err != nil {
		return discarded{}, err
	}
	h := st.Horizon.Clone()
	if err := d.Account(&h, entries); err != nil {
		return discarded{}, notOfDatabase{err}
	}
	saving, err := s.settingHorizon(h)
	if err != nil {
		return discarded{}, notOfDatabase{err}
	}
	err = execAll(ctx, s.via, s.stubbing(seqsOf(entries), d.Cause), saving.sql(" WHERE id = 1"))
	return discarded{seqs: len(seqs), rows: int64(len(entries))}, err
}

// stubbing gives every column but the ID the value that a stub has.
func (s *Store) stubbing(seqs []int64, cause contract.Cause) *builder {
	stub := contract.Stub(0, "", cause)
	values := keyed.AppendArgs(nil, s.engine, &stub)
	b := s.build("UPDATE ", s.engine.UpdateByKey(s.cfg.Messages), " SET seq = -seq, appended_us = ", s.now())
	for i, c := range keyed.Columns {
		if c.Name != "id" {
			b.sql(", ", c.Name, " = ").arg(values[i])
		}
	}
	return b.sql(" WHERE ").inSeqs(seqs)
}

// storedSeqs returns, in order, the values that the stubs of these Seqs have in their column seq.
func storedSeqs(seqs []int64) []int64 {
	stored := make([]int64, len(seqs))
	for i, seq := range seqs {
		stored[i] = -seq
	}
	slices.Sort(stored)
	return stored
}

// Causes implements [contract.Remover].
func (s *Store) Causes(ctx context.Context, seqs []int64) (map[int64]contract.Cause, error) {
	causes := map[int64]contract.Cause{}
	for chunk := range slices.Chunk(storedSeqs(seqs), listChunk) {
		b := s.build("SELECT -seq, type FROM ", s.cfg.Messages, s.engine.UseIndex(""), " WHERE ").amongSeqs(chunk)
		stubs, err := queryAll(ctx, s, b.done(), func(rows *sql.Rows) (stub contract.Record, err error) {
			err = rows.Scan(&stub.Seq, &stub.Type)
			return stub, err
		})
		if err != nil {
			return nil, err
		}
		for _, stub := range stubs {
			causes[stub.Seq] = contract.Cause(stub.Type)
		}
	}
	return causes, nil
}

// ExportStubs implements [contract.Copier].
func (s *Store) ExportStubs(ctx context.Context, after int64) ([]contract.Row, error) {
	b := s.build("SELECT -seq, id, type, appended_us FROM ", s.cfg.Messages, s.engine.UseIndex(""), " WHERE seq < ").bound(-after)
	// Without the table's name, ORDER BY would take the first column.
	b.sql(" ORDER BY ", s.cfg.Messages, ".seq DESC").fragment(s.engine.Limit(removalRows))
	return queryAll(ctx, s, b.done(), func(rows *sql.Rows) (contract.Row, error) {
		var seq, removed int64
		var id, cause string
		err := rows.Scan(&seq, &id, &cause, &removed)
		return contract.Row{Record: contract.Stub(seq, id, contract.Cause(cause)), Appended: fromMicros(removed)}, err
	})
}

// Purge implements [contract.Remover].
func (s *Store) Purge(ctx context.Context, p contract.Purge) error {
	for after := int64(0); after < p.Through; {
		stubs, err := s.ExportStubs(ctx, after)
		if err != nil || len(stubs) == 0 {
			return err
		}
		after = stubs[len(stubs)-1].Seq
		var old []int64
		for _, stub := range stubs {
			if stub.Type == string(p.Cause) && stub.Seq <= p.Through && stub.Appended.Before(p.Before) {
				old = append(old, stub.Seq)
			}
		}
		if len(old) == 0 {
			continue
		}
		if _, err := s.execRepeatable(ctx, s.deleting(storedSeqs(old))); err != nil {
			return fmt.Errorf("delete stubs: %w", err)
		}
	}
	return nil
}
