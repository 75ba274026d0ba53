package sqlstore

import (
	"context"
	"slices"

	"github.com/kfka-go/eventlog/store/contract"
)

// Commit implements [contract.Store].
func (s *Store) Commit(ctx context.Context, c contract.Commit) (first int64, err error) {
	var unstage func(Querier) error
	if len(c.Unstage) > 0 {
		unstage = func(tx Querier) error { return s.unstage(ctx, tx, c) }
	}
	if len(c.Records) == 0 && unstage == nil {
		return 0, s.confirm(ctx)
	}
	err = s.writing(ctx, func() error {
		if len(c.Records) == 0 {
			return s.engine.Transact(ctx, unstage)
		}
		first, err = s.engine.Append(ctx, c.Records, unstage)
		return err
	})
	return first, err
}

// unstage comes before the append, so that a Manager that is second waits here,
// where it holds no number and no lock of the log.
func (s *Store) unstage(ctx context.Context, tx Querier, c contract.Commit) error {
	for keys := range slices.Chunk(c.Unstage, listChunk) {
		n, err := s.build(s.engine.DeleteByKey(s.cfg.Staged, list(keys))).done().exec(ctx, tx)
		if err != nil {
			return err
		}
		if n != int64(len(keys)) {
			return notOfDatabase{contract.ErrUnstaged}
		}
	}
	recs := make([]contract.Record, len(c.Reject))
	for i := range c.Reject {
		recs[i] = c.Reject[i].Record
	}
	return s.insert(ctx, tx, s.cfg.Rejected, "reason", recs, func(b *builder, i int) { b.value(c.Reject[i].Reason) })
}

// confirm is the empty commit. Replicas receive commits in order, so once they have
// this one they have all before it. It must change something to be sent at all, and
// a microsecond more on the head row's clock does no harm.
func (s *Store) confirm(ctx context.Context) error {
	changed, err := s.exec(ctx, s.build("UPDATE ", s.cfg.Head, " SET appended_us = appended_us + 1 WHERE id = 1").done())
	if err == nil && changed == 0 {
		return ErrNoHead
	}
	return err
}
