package sqlite

import (
	"context"
	"database/sql"
	"strings"
	"time"

	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/store/internal/sqlstore"
)

// insertRows are the sizes of the prepared INSERTs, largest first. Compiling a
// statement costs SQLite more than running it.
var insertRows = [...]int{32, 4, 1}

type inserts struct {
	tip  *sql.Stmt
	rows [len(insertRows)]*sql.Stmt
}

func (e *engine) Prepare(ctx context.Context) error {
	prepare := func(stmt **sql.Stmt, text string) error {
		return whileBusy(ctx, func() (err error) {
			*stmt, err = e.writer.PrepareContext(ctx, text)
			return err
		})
	}
	row := ",(?,?,?" + strings.Repeat(",?", sqlstore.OwnColumns) + ")"
	for i, n := range insertRows {
		// OR FAIL spares the statement journal: a failure rolls back the transaction anyway.
		text := "INSERT OR FAIL INTO " + e.tables.Messages + " " + sqlstore.Columns + " VALUES " + strings.Repeat(row, n)[1:]
		if err := prepare(&e.inserts.rows[i], text); err != nil {
			return err
		}
	}
	return prepare(&e.inserts.tip, "SELECT "+sqlstore.TipColumns+" FROM "+e.tables.TipSource())
}

func (in *inserts) close() {
	for _, stmt := range append(in.rows[:], in.tip) {
		if stmt != nil {
			_ = stmt.Close() // fails only if it was closed before
		}
	}
}

// Append needs no head lock: SQLite has one writer at a time, and refuses to
// write in a transaction whose reads have gone stale.
func (e *engine) Append(ctx context.Context, recs []kfka.Record) (first int64, err error) {
	err = e.transact(ctx, func(tx *sql.Tx) error {
		first, err = e.insert(ctx, tx, recs)
		return err
	})
	return first, err
}

func (e *engine) insert(ctx context.Context, tx *sql.Tx, recs []kfka.Record) (first int64, err error) {
	// The transaction watches the context; watching it in each statement too costs a goroutine each.
	ctx = context.WithoutCancel(ctx)
	var seq, appended, total int64
	if err := tx.StmtContext(ctx, e.inserts.tip).QueryRowContext(ctx).Scan(&seq, &appended, &total); err != nil {
		return 0, err
	}
	first, appended = seq+1, max(appended, time.Now().UnixMicro())
	var args []any
	for i, n := range insertRows {
		if len(recs) < n {
			continue
		}
		for stmt := tx.StmtContext(ctx, e.inserts.rows[i]); len(recs) >= n; recs = recs[n:] {
			args = args[:0]
			for j := range n {
				seq, total = seq+1, total+int64(recs[j].Size())
				args = sqlstore.AppendArgs(append(args, seq, appended, total), e.syntax, &recs[j])
			}
			if _, err := stmt.ExecContext(ctx, args...); err != nil {
				return 0, err
			}
		}
	}
	return first, nil
}
