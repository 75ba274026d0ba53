package postgres

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/kfka-go/eventlog/internal/base/batch"
	"github.com/kfka-go/eventlog/store/contract"
	"github.com/kfka-go/eventlog/store/internal/sqlstore"
)

const (
	statementRows  = 4000
	statementBytes = 8 << 20
)

func (*engine) Split(recs []contract.Record) ([][]contract.Record, error) {
	return batch.Split(recs, statementRows, statementBytes, (*contract.Record).Size), nil
}

func isLarge(recs []contract.Record) bool {
	return batch.Len(recs, statementRows, statementBytes, (*contract.Record).Size) < len(recs)
}

// Prepare writes the append: one statement for any number of rows. The function that it
// calls takes the shared lock and draws the numbers; migration 2 explains it.
//
// That function mends a counter that is not above the settled mark. The first append after
// a pause, such as a restore or a failover makes, holds it to the last row too. Not every
// append does, since a plan that was cached while the table was small would scan all of it.
//
// A large batch takes the lock exclusively. Otherwise all later commits would be in
// the log before it, and no read could begin until it had ended.
func (e *engine) Prepare(context.Context) error {
	var arrays []string
	for i, c := range sqlstore.Columns {
		arrays = append(arrays, fmt.Sprintf("$%d::%s[]", i+4, typeOf(c)))
	}
	e.appendText = fmt.Sprintf(`WITH drawn AS MATERIALIZED (
  SELECT CASE WHEN $3 THEN pg_advisory_xact_lock(%[2]s::oid::int, 1)::text END AS turn,
    %[1]s_reserve(%[2]s, %[3]s, GREATEST(seq, CASE WHEN $2 THEN (SELECT MAX(seq) FROM %[6]s) END), $1) AS first,
    %[4]s AS appended_us FROM %[5]s WHERE id = 1
), added AS (
  INSERT INTO %[6]s (seq, appended_us, %[7]s)
  SELECT first + n - 1, appended_us, %[7]s FROM drawn, unnest(%[8]s) WITH ORDINALITY AS r (%[7]s, n)
)
SELECT first, CASE WHEN $2 THEN pg_notify('%[9]s', '')::text END, %[10]s FROM drawn`,
		e.tables.Prefix, e.counter(), regclass(e.tables.Messages), e.Now(), e.tables.Head, e.tables.Messages,
		sqlstore.ColumnList, strings.Join(arrays, ", "), e.channel, durable)
	return nil
}

func (e *engine) counter() string { return regclass(e.tables.Messages + "_seq") }

func typeOf(c sqlstore.Column) string {
	switch {
	case c.Text != nil:
		return "text"
	case c.Integer != nil:
		return "bigint"
	default:
		return "bytea"
	}
}

// arrayOf returns the records' values in one column.
func arrayOf(c sqlstore.Column, recs []contract.Record) any {
	switch {
	case c.Text != nil:
		return collect(recs, func(r *contract.Record) string { return *c.Text(r) })
	case c.Integer != nil:
		return collect(recs, c.Integer)
	default:
		return collect(recs, c.Bytes)
	}
}

func collect[T any](recs []contract.Record, value func(*contract.Record) T) []T {
	values := make([]T, len(recs))
	for i := range recs {
		values[i] = value(&recs[i])
	}
	return values
}

func (e *engine) Append(ctx context.Context, recs []contract.Record, before func(sqlstore.Querier) error) (first int64, err error) {
	insert := func(q sqlstore.Querier) error {
		first, err = e.insert(ctx, q, recs)
		return err
	}
	if before == nil {
		err = e.Write(ctx, insert)
		return first, err
	}
	err = e.Transact(ctx, func(tx sqlstore.Querier) error {
		if err := before(tx); err != nil {
			return err
		}
		return insert(tx)
	})
	return first, err
}

// quietMillis is the pause after which an append notifies, and checks the counter. Listeners
// poll quickly while messages flow, and NOTIFY takes a lock that the whole server shares.
const quietMillis = 50

func (e *engine) insert(ctx context.Context, q sqlstore.Querier, recs []contract.Record) (first int64, err error) {
	now := time.Now().UnixMilli()
	notify := now-e.lastAppend.Swap(now) > quietMillis
	args := make([]any, 0, 4+len(sqlstore.Columns))
	if e.direct.Load() { // a named statement halves the cost of a small append, but needs the same server connection
		args = append(args, pgx.QueryExecModeCacheStatement)
	}
	args = append(args, int64(len(recs)), notify, isLarge(recs))
	for _, c := range sqlstore.Columns {
		args = append(args, arrayOf(c, recs))
	}
	var unused sql.Null[string]
	err = q.QueryRowContext(ctx, e.appendText, args...).Scan(&first, &unused, &unused)
	if errors.Is(err, sql.ErrNoRows) {
		return 0, sqlstore.ErrNoHead
	}
	if hasCode(err, noSuchStatement) || hasCode(err, duplicateStatement) { // a pooler has been put in between
		e.direct.Store(false)
	}
	return first, err
}

// Barrier takes the appends' lock exclusively, until its statement ends.
func (e *engine) Barrier(ctx context.Context, q sqlstore.Querier, patience time.Duration) error {
	statement := fmt.Sprintf("SELECT set_config('lock_timeout', '%d', true), pg_advisory_xact_lock(%s::oid::int, 1)::text",
		patience.Milliseconds(), e.counter())
	var unused sql.Null[string]
	return q.QueryRowContext(ctx, statement).Scan(&unused, &unused)
}

// KeepCounter has work only in a copy. A counter that is behind the settled mark is mended by the next append.
func (e *engine) KeepCounter(ctx context.Context, seq int64) error {
	const raise = "SELECT COUNT(setval(%[1]s, $1)) WHERE COALESCE(pg_sequence_last_value(%[1]s), 0) < $1"
	var raised int
	return e.Own.QueryRowContext(ctx, fmt.Sprintf(raise, e.counter()), seq).Scan(&raised)
}
