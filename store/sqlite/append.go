package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"time"

	"github.com/kfka-go/eventlog/store/contract"
	"github.com/kfka-go/eventlog/store/internal/sqlstore"
)

// Prepare compiles the append, which costs SQLite more than running it. The
// INSERT has one row: for several, SQLite also writes a statement journal.
func (e *engine) Prepare(ctx context.Context) (err error) {
	prepare := func(text string) (stmt *sql.Stmt, err error) {
		err = whileBusy(ctx, func() error {
			stmt, err = e.writer.PrepareContext(ctx, text)
			return err
		})
		return stmt, err
	}
	t := e.tables
	for _, layout := range sqlstore.Layouts {
		insert := "INSERT INTO " + t.Messages + " (seq, appended_us, " + layout.List + ") VALUES (?,?" + layout.Placeholders + ")"
		e.insertRow[layout], err = prepare(insert)
		if err != nil {
			return err
		}
	}
	e.readLast, err = prepare("SELECT MAX(seq, COALESCE((SELECT MAX(seq) FROM " + t.Messages + "), 0)) FROM " + t.Head)
	return err
}

// Append numbers its rows from the last row. SQLite has one writer at a time, and
// refuses to write in a transaction whose reads have gone stale.
func (e *engine) Append(ctx context.Context, recs []contract.Record, before func(sqlstore.Querier) error) (first int64, err error) {
	err = e.transact(ctx, func(tx *sql.Tx) error {
		if before != nil {
			if err := before(tx); err != nil {
				return err
			}
		}
		first, err = e.insert(ctx, tx, recs)
		return err
	})
	return first, err
}

func (e *engine) insert(ctx context.Context, tx *sql.Tx, recs []contract.Record) (first int64, err error) {
	// The transaction watches the context; watching it in each statement too is costly.
	ctx = context.WithoutCancel(ctx)
	var last int64
	err = tx.StmtContext(ctx, e.readLast).QueryRowContext(ctx).Scan(&last)
	if errors.Is(err, sql.ErrNoRows) {
		return 0, sqlstore.ErrNoHead
	}
	if err != nil {
		return 0, err
	}
	first = last + 1
	appended := time.Now().UnixMicro()
	layout := sqlstore.LayoutOf(recs)
	stmt := tx.StmtContext(ctx, e.insertRow[layout])
	var args []any
	for i := range recs {
		args = layout.AppendArgs(append(args[:0], first+int64(i), appended), e.syntax, &recs[i])
		if _, err := stmt.ExecContext(ctx, args...); err != nil {
			return 0, err
		}
	}
	return first, nil
}

// statementRows keeps a statement below SQLite's 32,766 arguments.
const statementRows = 1000

func (*engine) Split(recs []contract.Record) ([][]contract.Record, error) {
	return slices.Collect(slices.Chunk(recs, statementRows)), nil
}

func (*engine) IsServer() bool { return false }

// Barrier has nothing to wait for: no append is in flight beside a write.
func (*engine) Barrier(context.Context, sqlstore.Querier, time.Duration) error { return nil }

// KeepCounter has no counter to keep.
func (*engine) KeepCounter(context.Context, int64) error { return nil }

// ProbeVersions has no row locks to find.
func (*engine) ProbeVersions(context.Context, []string) error { return nil }

// Impatiently has nothing to wait for, inside the one transaction that may write.
func (*engine) Impatiently(_ context.Context, _ sqlstore.Querier, fn func() error) error { return fn() }
