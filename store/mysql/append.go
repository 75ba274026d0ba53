package mysql

import (
	"context"
	"database/sql"
	"fmt"
	"strings"

	"github.com/kfka-go/eventlog/internal/batch"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/store/internal/sqlstore"
)

const (
	statementRows  = 4000 // 10 placeholders each, of 65,535
	statementBytes = 8 << 20
	rowOverhead    = 256 // bytes of SQL text around a row's values
)

// Append is one INSERT, and so one round trip and one commit, unless the batch
// is too large for a statement.
func (e *engine) Append(ctx context.Context, recs []kfka.Record) (first int64, err error) {
	chunks, err := e.Split(recs)
	if err != nil {
		return 0, err
	}
	if len(chunks) > 1 || e.explicit {
		err = e.Transact(ctx, func(tx sqlstore.Querier) error {
			first, err = e.insertChunks(ctx, tx, chunks)
			return err
		})
		return first, err
	}
	stmt, err := e.inserts.get(ctx, e, len(recs), bulky(recs))
	if err != nil {
		return 0, err
	}
	if stmt == nil {
		return e.insertChunks(ctx, e.Writer, chunks)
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
		seq, err := firstSeq(q.ExecContext(ctx, e.insertText(len(chunk)), e.insertArgs(chunk)...))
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
	room := e.maxPacket/2 - 1024
	for i := range recs {
		if size := rowSize(&recs[i]); size > room {
			return nil, fmt.Errorf("%w: it is %d bytes, and the server's max_allowed_packet of %d must be more than twice that",
				kfka.ErrInvalidMessage, size, e.maxPacket)
		}
	}
	return batch.Split(recs, statementRows, min(room, statementBytes), rowSize), nil
}
