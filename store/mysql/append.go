package mysql

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"

	driver "github.com/go-sql-driver/mysql"

	"github.com/kfka-go/eventlog/internal/batch"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/store/internal/sqlstore"
)

const (
	statementRows  = 4000 // 10 placeholders each, of 65,535
	statementBytes = 8 << 20
	rowOverhead    = 256 // bytes of SQL text around a row's values
)

// Append tries again at once if it was cut to a limit on packets that has since changed.
func (e *engine) Append(ctx context.Context, recs []kfka.Record) (int64, error) {
	limit := e.maxPacket.Load()
	first, err := e.appendOnce(ctx, recs)
	if err == nil {
		return first, nil
	}
	tooLarge := errors.Is(err, kfka.ErrInvalidMessage) || errors.Is(err, driver.ErrPktTooLarge) || hasNumber(err, packetTooLarge)
	// A server may also answer a packet that is too large by hanging up.
	if tooLarge || e.Classify(err) == sqlstore.Interrupted {
		_ = e.askPacketLimit(ctx) // without an answer the limit stays
	}
	if tooLarge && e.maxPacket.Load() != limit {
		return e.appendOnce(ctx, recs)
	}
	return 0, err
}

// appendOnce is one INSERT, and so one commit, unless the batch is too large for a statement.
func (e *engine) appendOnce(ctx context.Context, recs []kfka.Record) (first int64, err error) {
	chunks, err := e.Split(recs)
	if err != nil {
		return 0, err
	}
	insert := func(q sqlstore.Querier) error {
		first, err = e.insertChunks(ctx, q, chunks)
		return err
	}
	if len(chunks) > 1 {
		err = e.Transact(ctx, insert)
		return first, err
	}
	if e.Owned { // a prepared statement picks its own connection, which must not need a session's settings
		first, err = e.insertPrepared(ctx, recs)
		if !errors.Is(err, errNotRecurring) && !hasNumber(err, tooManyPrepared) {
			return first, err
		}
	}
	err = e.Write(ctx, insert)
	return first, err
}

func (e *engine) insertPrepared(ctx context.Context, recs []kfka.Record) (int64, error) {
	stmt, err := e.inserts.get(ctx, e, len(recs), bulky(recs))
	if err != nil {
		return 0, err
	}
	return firstSeq(stmt.ExecContext(ctx, e.insertArgs(recs)...))
}

// bulky reports whether escaping the payloads, and parsing that, would cost more
// than preparing a statement, which sends them as they are.
func bulky(recs []kfka.Record) bool {
	bytes := 0
	for i := range recs {
		bytes += len(recs[i].Payload)
	}
	return bytes >= max(64<<10, len(recs)*4<<10)
}

func (e *engine) Insert(ctx context.Context, tx sqlstore.Querier, recs []kfka.Record) (int64, error) {
	chunks, err := e.Split(recs)
	if err != nil {
		return 0, err
	}
	return e.insertChunks(ctx, tx, chunks)
}

func (e *engine) insertChunks(ctx context.Context, q sqlstore.Querier, chunks [][]kfka.Record) (first int64, err error) {
	for i, chunk := range chunks {
		seq, err := firstSeq(sqlstore.Send(ctx, e.syntax, q.ExecContext, e.insertText(len(chunk)), e.insertArgs(chunk)))
		if err != nil {
			return 0, err
		}
		if i == 0 {
			first = seq
		}
	}
	return first, nil
}

// insertText returns the statement that appends n rows.
//
// Its first value locks the head row and then reads the tip: the later of the
// last message and the head row's copy of it. The lock lasts until the commit,
// so Seqs become visible in order, which AUTO_INCREMENT cannot promise. Should two
// writers ever read the same tip, as on two nodes of a cluster, the primary key
// fails one of them.
//
// Advancing a counter first, in a transaction, takes four round trips. Three of
// them hold the lock, and a client that freezes between them holds up everyone.
func (e *engine) insertText(n int) string {
	own := strings.Repeat(",?", sqlstore.OwnColumns) + ")"
	tip := fmt.Sprintf("SELECT seq + 0 * (@kfka_time := GREATEST(appended_us, %s)) + 0 * (@kfka_size := total_size) FROM ("+
		"(SELECT seq, appended_us, total_size FROM %s WHERE id = 1 FOR UPDATE) UNION ALL "+
		"(SELECT seq, appended_us, total_size FROM %s ORDER BY seq DESC LIMIT 1 LOCK IN SHARE MODE)"+
		") tips ORDER BY seq DESC LIMIT 1", e.Now(), e.tables.Head, e.tables.Messages)
	return "INSERT INTO " + e.tables.Messages + " " + sqlstore.Columns +
		" VALUES (LAST_INSERT_ID((@kfka_seq := (" + tip + ")) + ?),@kfka_time,@kfka_size+?" + own +
		strings.Repeat(",(@kfka_seq+?,@kfka_time,@kfka_size+?"+own, n-1)
}

func (e *engine) insertArgs(recs []kfka.Record) []any {
	args := make([]any, 0, len(recs)*(2+sqlstore.OwnColumns))
	var size int64
	for i := range recs {
		size += int64(recs[i].Size())
		args = sqlstore.AppendArgs(append(args, int64(i+1), size), e.syntax, &recs[i])
	}
	return args
}

func firstSeq(result sql.Result, err error) (int64, error) {
	if err != nil {
		return 0, err
	}
	return result.LastInsertId()
}

func rowSize(r *kfka.Record) int { return r.Size() + rowOverhead }

// Split cuts recs into statements that fit a packet even if every byte needs escaping.
func (e *engine) Split(recs []kfka.Record) (chunks [][]kfka.Record, err error) {
	limit := int(e.maxPacket.Load())
	room := limit/2 - 1024
	for i := range recs {
		if size := rowSize(&recs[i]); size > room {
			return nil, fmt.Errorf("%w: it is %d bytes, and the server's max_allowed_packet of %d must be more than twice that",
				kfka.ErrInvalidMessage, size, limit)
		}
	}
	return batch.Split(recs, statementRows, min(room, statementBytes), rowSize), nil
}
