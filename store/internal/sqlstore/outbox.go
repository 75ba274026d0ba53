package sqlstore

import (
	"context"
	"database/sql"
	"fmt"
	"slices"

	"github.com/kfka-go/eventlog/store/contract"
)

// Stage implements [contract.Outbox]. It returns the driver's errors as they are,
// because a deadlock or a lost connection is the whole transaction's to handle.
func (s *Store) Stage(ctx context.Context, tx contract.Tx, recs []contract.Record, claims []contract.Claim) error {
	caller, err := s.join(ctx, tx)
	if err != nil {
		return err
	}
	if err := s.checkText(ctx, caller, recs); err != nil {
		return err
	}
	if err := caller.add(recs); err != nil {
		return err
	}
	if err := s.claimForCaller(ctx, caller, sortedClaims(claims)); err != nil {
		return err
	}
	return s.insert(ctx, caller, s.cfg.Staged, "tx", recs, func(b *builder, _ int) { b.arg(caller.number) })
}

// LookupBeside implements [contract.Outbox].
func (s *Store) LookupBeside(ctx context.Context, tx contract.Tx, ids []string, found func(contract.Record)) (contract.Horizon, error) {
	caller, err := s.join(ctx, tx)
	if err != nil {
		return contract.Horizon{}, err
	}
	// Only the transaction sees what it has staged itself.
	if _, err := s.within(caller).lookUpAlsoIn(ctx, s.cfg.Staged, caller.noteIDs(ids), found); err != nil {
		return contract.Horizon{}, err
	}
	return s.beside(caller).lookUpAlsoIn(ctx, s.cfg.Staged, ids, found)
}

// lookUpAlsoIn asks the log and a table of waiting rows in one statement, so that it cannot
// miss a record that is moved meanwhile. It returns the horizon if it has found a row of the log.
func (s *Store) lookUpAlsoIn(ctx context.Context, table string, ids []string, found func(contract.Record)) (contract.Horizon, error) {
	inLog := false
	for chunk := range slices.Chunk(ids, listChunk) {
		b := s.build("SELECT ", recordColumns(s.engine), ", payload FROM ", s.cfg.Messages, " WHERE ").inValues("id", chunk)
		b.sql(" UNION ALL SELECT 0, time_us, ", allText(s.engine), ", payload FROM ", table, " WHERE ").inValues("id", chunk)
		err := s.eachRecord(ctx, b.unlimited().done(), func(rec contract.Record) {
			inLog = inLog || rec.Seq > 0
			found(rec)
		})
		if err != nil {
			return contract.Horizon{}, err
		}
	}
	if !inLog {
		return contract.Horizon{}, nil
	}
	st, err := s.State(ctx)
	return st.Horizon, err
}

// beside returns a store that reads outside the transaction where it can, because a
// read inside may have an old snapshot, or lock a part of the ID index. It never
// waits for a connection that callers' transactions may be holding.
func (s *Store) beside(tx Querier) *Store {
	switch s.engine.Spare() {
	case SpareCertain:
		return s
	case SpareLikely:
		return &Store{shared: s.shared, engine: s.engine, fallback: tx}
	default:
		return s.within(tx)
	}
}

// Rejections implements [contract.Outbox]. The database stops at maxBytes, so that it sends no payload in vain.
func (s *Store) Rejections(ctx context.Context, after int64, maxRecords, maxBytes int) ([]contract.Rejection, error) {
	b := s.build("SELECT ", recordColumns(s.engine), ", payload, reason FROM ", s.cfg.Rejected, " WHERE seq > ").number(after)
	b.sql(" AND seq <= (", EndOfPage(s.cfg.Rejected, after, maxRecords, maxBytes), ")").ordered(false, maxRecords)
	var row contract.Rejection
	scanner := newRecordScanner()
	scanner.dest = append(scanner.dest, &row.Reason)
	return queryAll(ctx, s, b.done(), func(rows *sql.Rows) (_ contract.Rejection, err error) {
		row.Record, err = scanner.scan(rows)
		return row, err
	})
}

// DeleteRejections implements [contract.Outbox].
func (s *Store) DeleteRejections(ctx context.Context, numbers []int64) (total int64, err error) {
	for chunk := range slices.Chunk(numbers, listChunk) {
		n, err := s.execRepeatable(ctx, s.deletingByKey(s.cfg.Rejected, chunk))
		if err != nil {
			return total, err
		}
		total += n
	}
	return total, nil
}

// EndOfPage returns a query for the seq of the row that reaches either limit, or else of the last row.
func EndOfPage(table string, after int64, maxRecords, maxBytes int) string {
	return fmt.Sprintf("SELECT MAX(seq) FROM (SELECT seq, SUM(size) OVER (ORDER BY seq) - size AS earlier FROM "+
		"(SELECT seq, size FROM %s WHERE seq > %d ORDER BY seq LIMIT %d) a) b WHERE earlier < %d", table, after, maxRecords, maxBytes)
}
