package postgres

import (
	"context"
	"database/sql"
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

// appendTexts are the statements that append one row, and many.
type appendTexts struct{ one, many string }

func (e *engine) Prepare(context.Context) error {
	e.appends = map[*sqlstore.Layout]appendTexts{}
	for _, layout := range sqlstore.Layouts {
		e.appends[layout] = e.appendTexts(layout)
	}
	return nil
}

// appendTexts writes the append, which is one statement for any number of rows. The function
// that it calls takes the shared lock and draws the numbers; migration 2 explains it.
// $1 and $2 are from [traffic.begin]. For many rows, $3 is their number and $4 is [isLarge].
//
// A large batch takes the lock exclusively. Otherwise all later commits would be in
// the log before it, and no read could begin until it had ended.
func (e *engine) appendTexts(layout *sqlstore.Layout) appendTexts {
	const firstValue, firstArray = 3, 5 // the placeholders of the first column, for one row and for many
	var values, arrays []string
	for i, c := range layout.Columns {
		values = append(values, fmt.Sprintf("$%d::%s", firstValue+i, typeOf(c)))
		arrays = append(arrays, fmt.Sprintf("$%d::%s[]", firstArray+i, typeOf(c)))
	}
	t := e.tables
	draw := func(count string) string {
		return fmt.Sprintf("%s_reserve(%s, %s, %s, $1, %s)", t.Prefix, e.counter(), regclass(t.Messages), regclass(t.Head), count)
	}
	insert := "INSERT INTO " + t.Messages + " (seq, appended_us, " + layout.List + ")"
	finish := "CASE WHEN $2 THEN pg_notify('" + e.channel + "', '')::text END, " + durable

	// One row costs a third less without the arrays.
	one := fmt.Sprintf("%s VALUES (%s, %s, %s) RETURNING seq, %s", insert, draw("1"), e.Now(), strings.Join(values, ", "), finish)
	many := fmt.Sprintf(`WITH drawn AS MATERIALIZED (
  SELECT CASE WHEN $4 THEN pg_advisory_xact_lock(%[1]s::oid::int, 1)::text END AS turn, %[2]s AS first, %[3]s AS appended_us
), added AS (
  %[4]s SELECT first + n - 1, appended_us, %[5]s FROM drawn, unnest(%[6]s) WITH ORDINALITY AS r (%[5]s, n)
)
SELECT first, %[7]s FROM drawn`,
		e.counter(), draw("$3"), e.Now(), insert, layout.List, strings.Join(arrays, ", "), finish)
	return appendTexts{one: one, many: many}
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
	var locked time.Time
	err = e.Transact(ctx, func(tx sqlstore.Querier) error {
		if err := before(tx); err != nil {
			return err
		}
		locked = time.Now()
		return insert(tx)
	})
	if err == nil {
		e.appendTime.Store(int64(time.Since(locked)))
	}
	return first, err
}

func (e *engine) insert(ctx context.Context, q sqlstore.Querier, recs []contract.Record) (first int64, err error) {
	seen, notify := e.traffic.begin()
	defer func() { e.traffic.end(first, len(recs)) }()
	layout := sqlstore.LayoutOf(recs)
	args := make([]any, 0, 5+len(layout.Columns))
	if e.direct.Load() { // a named statement halves the cost of a small append, but needs the same server connection
		args = append(args, pgx.QueryExecModeCacheStatement)
	}
	args = append(args, seen, notify)
	statement := e.appends[layout].one
	if len(recs) == 1 {
		args = layout.AppendArgs(args, e.syntax, &recs[0])
	} else {
		statement = e.appends[layout].many
		args = append(args, int64(len(recs)), isLarge(recs))
		for _, c := range layout.Columns {
			args = append(args, arrayOf(c, recs))
		}
	}
	var unused sql.Null[string]
	err = queryRow(ctx, q, statement, args, &first, &unused, &unused)
	if hasCode(err, noSuchStatement) || hasCode(err, duplicateStatement) { // a pooler has been put in between
		e.direct.Store(false)
	}
	if err != nil {
		return 0, err
	}
	return first, nil
}

// Barrier takes the appends' lock exclusively, until its statement ends.
func (e *engine) Barrier(ctx context.Context, q sqlstore.Querier, patience time.Duration) error {
	statement := fmt.Sprintf("SELECT set_config('lock_timeout', '%d', true), pg_advisory_xact_lock(%s::oid::int, 1)::text",
		patience.Milliseconds(), e.counter())
	var unused sql.Null[string]
	return q.QueryRowContext(ctx, statement).Scan(&unused, &unused)
}

// KeepCounter has work only in a copy. An append mends a counter that it finds behind.
func (e *engine) KeepCounter(ctx context.Context, seq int64) error {
	const raise = "SELECT COUNT(setval(%[1]s, $1)) WHERE COALESCE(pg_sequence_last_value(%[1]s), 0) < $1"
	var raised int
	return e.Own.QueryRowContext(ctx, fmt.Sprintf(raise, e.counter()), seq).Scan(&raised)
}
