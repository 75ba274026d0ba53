package mysql

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	driver "github.com/go-sql-driver/mysql"

	"github.com/kfka-go/eventlog/internal/base/batch"
	"github.com/kfka-go/eventlog/store/contract"
	"github.com/kfka-go/eventlog/store/internal/sqlstore"
)

const (
	statementRows     = 4000 // far from the limit of 65,535 placeholders
	statementBytes    = 8 << 20
	rowOverhead       = 256  // bytes of SQL text around a row's values
	statementOverhead = 1024 // bytes of SQL text before the first row

	// Payloads are [bulky] from both of these sizes on.
	bulkyBatchBytes = 64 << 10
	bulkyRowBytes   = 4 << 10 // on average
)

// Append tries again at once if the batch was split for a limit on packets that has since changed.
func (e *engine) Append(ctx context.Context, recs []contract.Record, before func(sqlstore.Querier) error) (int64, error) {
	limit := e.maxPacket.Load()
	first, err := e.appendOnce(ctx, recs, before)
	if err == nil {
		return first, nil
	}
	tooLarge := errors.Is(err, contract.ErrInvalidMessage) || errors.Is(err, driver.ErrPktTooLarge) || hasNumber(err, packetTooLarge)
	// A server may also answer a packet that is too large by hanging up.
	if tooLarge || e.Classify(err) == sqlstore.Interrupted {
		_ = e.askPacketLimit(ctx) // without an answer the limit stays
	}
	if tooLarge && e.maxPacket.Load() != limit {
		return e.appendOnce(ctx, recs, before)
	}
	return 0, err
}

// appendOnce takes the lock in shared mode if it can. Several statements get
// consecutive numbers only under the exclusive lock.
func (e *engine) appendOnce(ctx context.Context, recs []contract.Record, before func(sqlstore.Querier) error) (int64, error) {
	chunks, err := e.Split(recs)
	if err != nil {
		return 0, err
	}
	if len(chunks) > 1 || e.mustTakeTurns() {
		return e.insertAll(ctx, exclusive, chunks, before)
	}
	first, err := e.insertAll(ctx, shared, chunks, before)
	if !hasNumber(err, cannotBeNull) {
		return first, err
	}
	first, err = e.insertAll(ctx, exclusive, chunks, before)
	e.trustCounter(ctx, first)
	return first, err
}

// insertAll needs no transaction for one INSERT. That is one round trip, and a client
// that freezes holds no lock.
func (e *engine) insertAll(
	ctx context.Context, mode lockMode, chunks [][]contract.Record, before func(sqlstore.Querier) error,
) (first int64, err error) {
	insert := func(q sqlstore.Querier) error {
		if before != nil {
			if err := before(q); err != nil {
				return err
			}
		}
		first, err = e.insertChunks(ctx, q, mode, chunks)
		return err
	}
	if before != nil {
		err = e.transactBriefly(ctx, insert)
		return first, err
	}
	if len(chunks) > 1 {
		err = e.Transact(ctx, insert)
		return first, err
	}
	if e.Owned { // a prepared statement picks its own connection, which must not need a session's settings
		first, err = e.insertPrepared(ctx, mode, chunks[0])
		if !errors.Is(err, errNotRecurring) && !hasNumber(err, tooManyPrepared) {
			return first, err
		}
	}
	err = e.Write(ctx, insert)
	return first, err
}

func (e *engine) insertPrepared(ctx context.Context, mode lockMode, recs []contract.Record) (int64, error) {
	stmt, err := e.inserts.get(ctx, e, shapeOf(mode, recs), bulky(recs))
	if err != nil {
		return 0, err
	}
	defer stmt.release()
	return firstSeq(stmt.ExecContext(ctx, e.insertArgs(recs)...))
}

// bulky reports whether escaping the payloads, and parsing the escaped text, would cost more
// than preparing a statement, which sends them as they are.
func bulky(recs []contract.Record) bool {
	bytes := 0
	for i := range recs {
		bytes += len(recs[i].Payload)
	}
	return bytes >= max(bulkyBatchBytes, len(recs)*bulkyRowBytes)
}

func (e *engine) insertChunks(ctx context.Context, q sqlstore.Querier, mode lockMode, chunks [][]contract.Record) (first int64, err error) {
	for i, chunk := range chunks {
		seq, err := firstSeq(sqlstore.Send(ctx, e.syntax, q.ExecContext, e.insertText(shapeOf(mode, chunk)), e.insertArgs(chunk)))
		if err != nil {
			return 0, err
		}
		if i == 0 {
			first = seq
		}
	}
	return first, nil
}

func (e *engine) insertArgs(recs []contract.Record) []any {
	layout := sqlstore.LayoutOf(recs)
	args := make([]any, 0, len(recs)*len(layout.Columns))
	for i := range recs {
		args = layout.AppendArgs(args, e.syntax, &recs[i])
	}
	return args
}

func firstSeq(result sql.Result, err error) (int64, error) {
	if err != nil {
		return 0, err
	}
	return result.LastInsertId()
}

func rowSize(r *contract.Record) int { return r.Size() + rowOverhead }

// Split cuts recs into statements that fit a packet even if every byte needs escaping.
func (e *engine) Split(recs []contract.Record) (chunks [][]contract.Record, err error) {
	limit := int(e.maxPacket.Load())
	room := limit/2 - statementOverhead
	for i := range recs {
		if size := rowSize(&recs[i]); size > room {
			return nil, fmt.Errorf("%w: it is %d bytes, and the server's max_allowed_packet of %d must be more than twice that",
				contract.ErrInvalidMessage, size, limit)
		}
	}
	return batch.Split(recs, statementRows, min(room, statementBytes), rowSize), nil
}
