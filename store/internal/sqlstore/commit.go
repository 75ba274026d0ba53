package sqlstore

import (
	"context"
	"slices"

	"github.com/kfka-go/eventlog/store/contract"
)

// Commit implements [contract.Store].
func (s *Store) Commit(ctx context.Context, c contract.Commit) (first int64, err error) {
	claims := sortedClaims(c.Claims)
	var before func(Querier) error
	if len(c.Unstage)+len(c.Unschedule)+len(claims) > 0 {
		before = func(tx Querier) error {
			if err := s.replace(ctx, tx, c); err != nil {
				return err
			}
			return s.claimForAppend(ctx, tx, claims)
		}
	}
	if len(c.Records) == 0 && before == nil {
		return 0, s.confirm(ctx)
	}
	err = s.writing(ctx, func() error {
		if len(c.Records) == 0 {
			return s.engine.Transact(ctx, before)
		}
		first, err = s.append(ctx, c.Records, claims, before)
		return err
	})
	return first, err
}

func (s *Store) append(ctx context.Context, recs []contract.Record, claims []claim, before func(Querier) error) (first int64, err error) {
	if len(claims) == 0 {
		return s.engine.Append(ctx, recs, before)
	}
	err = s.engine.ProbeVersions(ctx, digestsOf(claims))
	if err == nil {
		first, err = s.engine.Append(ctx, recs, before)
	}
	if err != nil && s.engine.Classify(err) == Blocked {
		return 0, notOfDatabase{contract.ErrKeyHeld}
	}
	return first, err
}

// replace comes before the append, so that a Manager that is second waits here,
// where it holds no number and no lock of the log.
func (s *Store) replace(ctx context.Context, tx Querier, c contract.Commit) error {
	if err := s.deleteEach(ctx, tx, s.cfg.Staged, c.Unstage); err != nil {
		return err
	}
	if err := s.deleteEach(ctx, tx, s.cfg.Scheduled, c.Unschedule); err != nil {
		return err
	}
	recs := make([]contract.Record, len(c.Reject))
	for i := range c.Reject {
		recs[i] = c.Reject[i].Record
	}
	return s.insert(ctx, tx, s.cfg.Rejected, "reason", recs, func(b *builder, i int) { b.value(c.Reject[i].Reason) })
}

// deleteEach fails with [contract.ErrUnstaged] if one of the rows is gone.
func (s *Store) deleteEach(ctx context.Context, tx Querier, table string, numbers []int64) error {
	for chunk := range slices.Chunk(numbers, listChunk) {
		n, err := s.deletingByKey(table, chunk).exec(ctx, tx)
		if err != nil {
			return err
		}
		if n != int64(len(chunk)) {
			return notOfDatabase{contract.ErrUnstaged}
		}
	}
	return nil
}

func (s *Store) deletingByKey(table string, numbers []int64) statement {
	return s.build(s.engine.DeleteByKey(table, list(numbers))).done()
}

// confirm is the empty commit. Replicas receive commits in order, so once they have
// this commit they have all earlier ones. It must change something to be sent at all, and
// a microsecond more on the head row's clock does no harm.
func (s *Store) confirm(ctx context.Context) error {
	changed, err := s.exec(ctx, s.build("UPDATE ", s.cfg.Head, " SET appended_us = appended_us + 1 WHERE id = 1").done())
	if err == nil && changed == 0 {
		return ErrNoHead
	}
	return err
}
