package sqlstore

import (
	"context"
	"database/sql"
	"fmt"
	"strings"

	"github.com/kfka-go/eventlog/kfka"
)

var _ kfka.Outbox = (*Store)(nil)

// QuerierOf returns a caller's transaction as one that runs statements.
func QuerierOf(tx kfka.Tx) (Querier, error) {
	q, ok := tx.(Querier)
	if plain, isPlain := tx.(*sql.Tx); !ok || isPlain && plain == nil {
		return nil, fmt.Errorf("the transaction is nil, or a %T and not of database/sql", tx)
	}
	return q, nil
}

// Stage implements [kfka.Outbox]. It returns the driver's errors as they are,
// because a deadlock or a lost connection is the whole transaction's to handle.
func (s *Store) Stage(ctx context.Context, tx kfka.Tx, recs []kfka.Record) error {
	q, err := QuerierOf(tx)
	if err != nil {
		return err
	}
	chunks, err := s.engine.Split(recs)
	if err != nil {
		return err
	}
	row := ",(?" + strings.Repeat(",?", OwnColumns-1) + ")"
	for _, chunk := range chunks {
		b := s.build("INSERT INTO ", s.cfg.Staged, " (", ownColumns, ") VALUES ", strings.Repeat(row, len(chunk))[1:])
		for i := range chunk {
			b.args = AppendArgs(b.args, s.engine, &chunk[i])
		}
		if err := execAll(ctx, s.asGuest(q), b); err != nil {
			return err
		}
	}
	return nil
}

// Beside implements [kfka.Outbox]. It reads outside the transaction where it
// can, because at SERIALIZABLE a read inside would lock a part of the ID index.
// It never waits for a connection that callers' transactions may be holding.
func (s *Store) Beside(tx kfka.Tx) (kfka.MessageStore, error) {
	q, err := QuerierOf(tx)
	if err != nil {
		return nil, err
	}
	switch s.engine.Spare() {
	case SpareCertain:
		return s, nil
	case SpareLikely:
		return &Store{shared: s.shared, engine: s.engine, fallback: s.asGuest(q)}, nil
	default:
		return s.within(s.asGuest(q)), nil
	}
}

// Staged implements [kfka.Outbox].
func (s *Store) Staged(ctx context.Context, maxRecords, maxBytes int) (recs []kfka.Record, err error) {
	rows, err := s.firstRows(ctx, s.cfg.Staged, "''", 0, maxRecords, maxBytes)
	for i := range rows {
		recs = append(recs, rows[i].Record)
	}
	return recs, err
}

// Rejections implements [kfka.Outbox].
func (s *Store) Rejections(ctx context.Context, after int64, maxRecords, maxBytes int) ([]kfka.Rejection, error) {
	return s.firstRows(ctx, s.cfg.Rejected, "reason", after, maxRecords, maxBytes)
}

// firstRows lets the database stop at maxBytes, so that it sends no payload in vain.
func (s *Store) firstRows(ctx context.Context, table, reason string, after int64, maxRecords, maxBytes int) ([]kfka.Rejection, error) {
	b := s.build("SELECT ", recordColumns(s.engine), ", payload, ", reason, " FROM ", table, s.engine.UseIndex(""), " WHERE seq > ").number(after)
	b.sql(" AND seq <= (SELECT MAX(seq) FROM (SELECT seq, SUM(size) OVER (ORDER BY seq) - size AS earlier FROM (SELECT seq, size FROM ", table, " WHERE seq > ").
		number(after).ordered(false, maxRecords).sql(") a) b WHERE earlier < ").number(int64(maxBytes)).sql(")").ordered(false, maxRecords)
	var row kfka.Rejection
	scanner := newRecordScanner()
	scanner.dest = append(scanner.dest, &row.Reason)
	return queryAll(ctx, s, b.done(), func(rows *sql.Rows) (_ kfka.Rejection, err error) {
		row.Record, err = scanner.scan(rows)
		return row, err
	})
}

// Sequence implements [kfka.Outbox]. It deletes first, so that a Manager that
// comes second waits there and not with the head lock.
func (s *Store) Sequence(ctx context.Context, move kfka.Move) (first int64, err error) {
	err = s.transact(ctx, func(ctx context.Context, tx Querier) error {
		n, err := s.build(s.engine.DeleteByKey(s.cfg.Staged, list(move.Keys))).done().exec(ctx, tx)
		if err != nil {
			return err
		}
		if n != int64(len(move.Keys)) {
			return verdict{kfka.ErrUnstaged}
		}
		for i := range move.Reject {
			b := s.build("INSERT INTO ", s.cfg.Rejected, " (reason, ", ownColumns, ") VALUES (").value(move.Reject[i].Reason).sql(strings.Repeat(",?", OwnColumns), ")")
			b.args = AppendArgs(b.args, s.engine, &move.Reject[i].Record)
			if err := execAll(ctx, tx, b); err != nil {
				return err
			}
		}
		if len(move.Append) > 0 {
			first, err = s.engine.Insert(ctx, tx, move.Append)
		}
		return err
	})
	return first, err
}
