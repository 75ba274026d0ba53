package sqlite

import (
	"context"
	"database/sql"
	"slices"
	"strings"
	"time"

	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/store/internal/sqlstore"
)

// Prepare compiles the append, which costs SQLite more than running it. The
// INSERT has one row: for several, SQLite also writes a statement journal.
func (e *engine) Prepare(ctx context.Context) error {
	prepare := func(stmt **sql.Stmt, text string) error {
		return whileBusy(ctx, func() (err error) {
			*stmt, err = e.writer.PrepareContext(ctx, text)
			return err
		})
	}
	row := "(?,?,?" + strings.Repeat(",?", sqlstore.OwnColumns) + ")"
	if err := prepare(&e.insertRow, "INSERT INTO "+e.tables.Messages+" "+sqlstore.Columns+" VALUES "+row); err != nil {
		return err
	}
	return prepare(&e.readTip, "SELECT "+sqlstore.TipColumns+" FROM "+e.tables.TipSource())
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

func (e *engine) Insert(ctx context.Context, tx sqlstore.Querier, recs []kfka.Record) (int64, error) {
	return e.insert(ctx, tx.(*sql.Tx), recs) // what Transact gave out
}

// Split stays below SQLite's 32,766 arguments.
func (e *engine) Split(recs []kfka.Record) ([][]kfka.Record, error) {
	return slices.Collect(slices.Chunk(recs, 1000)), nil
}

func (e *engine) insert(ctx context.Context, tx *sql.Tx, recs []kfka.Record) (first int64, err error) {
	// The transaction watches the context; watching it in each statement too is costly.
	ctx = context.WithoutCancel(ctx)
	var seq, appended, total int64
	if err := tx.StmtContext(ctx, e.readTip).QueryRowContext(ctx).Scan(&seq, &appended, &total); err != nil {
		return 0, err
	}
	first, appended = seq+1, max(appended, time.Now().UnixMicro())
	stmt := tx.StmtContext(ctx, e.insertRow)
	var args []any
	for i := range recs {
		seq, total = seq+1, total+int64(recs[i].Size())
		args = sqlstore.AppendArgs(append(args[:0], seq, appended, total), e.syntax, &recs[i])
		if _, err := stmt.ExecContext(ctx, args...); err != nil {
			return 0, err
		}
	}
	return first, nil
}
