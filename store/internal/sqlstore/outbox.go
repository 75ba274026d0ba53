package sqlstore

import (
	"context"
	"database/sql"
	"fmt"
	"math"
	"slices"

	"github.com/kfka-go/eventlog/store/contract"
)

// QuerierOf returns a caller's transaction as one that runs statements.
func QuerierOf(tx contract.Tx) (Querier, error) {
	q, _, err := unwrap(tx)
	return q, err
}

// unwrap keeps a wrapper in the way of the statements, since it may trace them.
func unwrap(tx contract.Tx) (Querier, *sql.Tx, error) {
	plain, err := plainTx(tx)
	if q, ok := tx.(Querier); ok {
		return q, plain, err
	}
	return plain, plain, err
}

// Stage implements [contract.Outbox]. It returns the driver's errors as they are,
// because a deadlock or a lost connection is the whole transaction's to handle.
func (s *Store) Stage(ctx context.Context, tx contract.Tx, recs []contract.Record) error {
	q, plain, err := unwrap(tx)
	if err != nil {
		return err
	}
	number, err := s.transactions.add(plain, recs)
	if err != nil {
		return err
	}
	return s.insert(ctx, s.asGuest(q), s.cfg.Staged, "tx", recs, func(b *builder, _ int) { b.arg(number) })
}

// LookupBeside implements [contract.Outbox].
func (s *Store) LookupBeside(ctx context.Context, tx contract.Tx, ids []string, found func(contract.Record)) (contract.Horizon, error) {
	q, plain, err := unwrap(tx)
	if err != nil {
		return contract.Horizon{}, err
	}
	q = s.asGuest(q)
	// Only the transaction sees what it has staged itself.
	if _, err := s.within(q).lookUpEverywhere(ctx, s.transactions.noteIDs(plain, ids), found); err != nil {
		return contract.Horizon{}, err
	}
	view := s.beside(q)
	inLog, err := view.lookUpEverywhere(ctx, ids, found)
	if err != nil || !inLog {
		return contract.Horizon{}, err
	}
	st, err := view.State(ctx)
	return st.Horizon, err
}

// lookUpEverywhere asks the log and the staged rows in one statement, so that it cannot
// miss a record that is moved meanwhile.
func (s *Store) lookUpEverywhere(ctx context.Context, ids []string, found func(contract.Record)) (inLog bool, err error) {
	for chunk := range slices.Chunk(ids, listChunk) {
		b := s.build("SELECT ", recordColumns(s.engine), ", payload FROM ", s.cfg.Messages, " WHERE ").inValues("id", chunk)
		b.sql(" UNION ALL SELECT 0, time_us, ", allText(s.engine), ", payload FROM ", s.cfg.Staged, " WHERE ").inValues("id", chunk)
		b.sql(" LIMIT ").number(math.MaxInt32) // in a caller's transaction only a LIMIT overrides MySQL's sql_select_limit
		err := s.eachRecord(ctx, b.done(), func(rec contract.Record) {
			inLog = inLog || rec.Seq > 0
			found(rec)
		})
		if err != nil {
			return false, err
		}
	}
	return inLog, nil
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

// EndOfPage returns a query for the seq of the row that reaches either limit, or else of the last.
func EndOfPage(table string, after int64, maxRecords, maxBytes int) string {
	return fmt.Sprintf("SELECT MAX(seq) FROM (SELECT seq, SUM(size) OVER (ORDER BY seq) - size AS earlier FROM "+
		"(SELECT seq, size FROM %s WHERE seq > %d ORDER BY seq LIMIT %d) a) b WHERE earlier < %d", table, after, maxRecords, maxBytes)
}
