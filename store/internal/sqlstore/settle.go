package sqlstore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/kfka-go/eventlog/store/contract"
)

// The head row holds the settled mark, and the totals up to it. No row above the stored
// mark is ever deleted, so counting those rows gives exact totals. If there are as many
// rows as numbers, none can be in flight.

const (
	// A barrier holds up new appends, so it waits only briefly for a frozen append. Every
	// second failure at one mark doubles the wait, since commits may simply be slow.
	barrierPatience  = 100 * time.Millisecond
	barrierDoublings = 6
)

// failedBarriers counts the barriers that have given up while the stored mark stood at one Seq.
type failedBarriers struct{ mark, count int64 }

// Extend implements [contract.Settler].
func (s *Store) Extend(ctx context.Context, from contract.Mark, through int64) (contract.Mark, error) {
	mark, err := s.countOn(ctx, from, through)
	if err != nil || !isDense(from, mark) {
		return from, err
	}
	return mark, nil
}

func isDense(from, to contract.Mark) bool { return to.Count-from.Count == to.Seq-from.Seq }

// countOn returns the mark at through, as the rows that are there now make it.
func (s *Store) countOn(ctx context.Context, from contract.Mark, through int64) (contract.Mark, error) {
	var count int64
	var bytes, appended sql.Null[int64]
	b := s.build("SELECT COUNT(*), SUM(size), MAX(appended_us) FROM ", s.cfg.Messages, s.engine.UseIndex(""), " WHERE ")
	b.between(from.Seq, through)
	err := s.queryRow(ctx, b.done(), &count, &bytes, &appended)
	return contract.Mark{Seq: through, Count: from.Count + count, Bytes: from.Bytes + bytes.V, Appended: fromMicros(appended.V)}, err
}

// Settle implements [contract.Settler]. All of it runs on one connection, so that no
// failover can come between the barrier and the mark.
func (s *Store) Settle(ctx context.Context, through int64) error {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	st, err := s.State(ctx)
	for settled := st.Settled.Seq >= through; err == nil && !settled; {
		err = s.writing(ctx, func() error {
			return s.engine.Write(ctx, func(q Querier) (err error) {
				settled, err = s.within(q).settleOnce(ctx, through)
				return err
			})
		})
	}
	if errors.Is(err, contract.ErrOutcomeUnknown) { // either outcome is harmless
		return fmt.Errorf("%w: %s", contract.ErrUnavailable, err.Error())
	}
	return err
}

// settleOnce reports false if another process has moved the mark meanwhile.
func (s *Store) settleOnce(ctx context.Context, through int64) (bool, error) {
	st, err := s.state(ctx)
	if err != nil || st.Settled.Seq >= through {
		return true, err
	}
	// A replica's locks say nothing of its primary's appends.
	if st.Replica || st.Last < through {
		return false, notOfDatabase{unavailable(fmt.Errorf("the server is read-only, or has not reached seq %d", through))}
	}
	mark, err := s.countOn(ctx, st.Settled, through)
	if err == nil && !isDense(st.Settled, mark) {
		mark, err = s.countBehindBarrier(ctx, st)
	}
	if err != nil {
		return false, err
	}
	// The totals are added to, because a copy of the log may have replaced them.
	changed, err := s.build("UPDATE ", s.cfg.Head, " SET total_count = total_count + ").bound(mark.Count-st.Settled.Count).
		sql(", total_size = total_size + ").bound(mark.Bytes-st.Settled.Bytes).sql(", appended_us = ").bound(mark.Appended.UnixMicro()).
		sql(", seq = ").bound(mark.Seq).sql(" WHERE id = 1 AND seq = ").bound(st.Settled.Seq).sql(" AND log_id = ").value(st.LogID).
		done().exec(ctx, s.via)
	return changed == 1, err
}

// countBehindBarrier returns the mark at st.Last. Every number up to st.Last was drawn
// before the barrier, by an append that has ended once the barrier is passed.
func (s *Store) countBehindBarrier(ctx context.Context, st contract.State) (contract.Mark, error) {
	failed := failedBarriers{mark: st.Settled.Seq}
	if last := s.failedBarriers.Load(); last != nil && last.mark == failed.mark {
		failed = *last
	}
	patience := barrierPatience << min(failed.count/2, barrierDoublings)
	if err := s.engine.Barrier(ctx, s.via, patience); err != nil {
		failed.count++
		s.failedBarriers.Store(&failed)
		return contract.Mark{}, fmt.Errorf("wait for the appends in flight: %w", err)
	}
	return s.countOn(ctx, st.Settled, st.Last)
}
