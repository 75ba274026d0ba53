package mysql

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/kfka-go/eventlog/store/contract"
	"github.com/kfka-go/eventlog/store/internal/sqlstore"
)

// An append locks the one row of the lock table until it commits, in the first value
// of its INSERT, and so before it has a number.
//
// Usually that lock is shared, and AUTO_INCREMENT draws the numbers, which are
// consecutive within a statement. A barrier takes the lock exclusively.
//
// An append that cannot rely on the counter takes the lock exclusively too, and numbers
// its rows from the last row. That is so on a cluster with several writers, whose locks
// do not cross nodes: if two of them read the same last row, the primary key fails one.
// It is also so after the last row has been deleted, since a copy of the table may have
// lost the counter.
type lockMode uint8

const (
	shared lockMode = iota
	exclusive
)

// shape is what decides an INSERT's text.
type shape struct {
	mode   lockMode
	rows   int
	layout *sqlstore.Layout
}

func shapeOf(mode lockMode, recs []contract.Record) shape {
	return shape{mode: mode, rows: len(recs), layout: sqlstore.LayoutOf(recs)}
}

// exclusiveFor is how long appends stay exclusive before the shared mode is tried again.
const exclusiveFor = time.Second

// counterConditions hold where one server draws all numbers, in steps of one. Each is
// tested by every append, on the servers that have its variable.
var counterConditions = map[string]string{
	"auto_increment_increment":              "@@session.auto_increment_increment = 1 AND @@global.auto_increment_increment = 1",
	"wsrep_on":                              "NOT @@global.wsrep_on",
	"group_replication_single_primary_mode": "@@global.group_replication_single_primary_mode",
}

var errNoLockRow = errors.New("the log's lock table has lost its row; restore it from a backup")

func (e *engine) lockTable() string { return e.tables.Prefix + "_lock" }

func (e *engine) insertText(s shape) string {
	values := s.layout.Placeholders + ")"
	if s.mode == shared {
		// If a condition fails, the time is NULL, which refuses the statement before it has drawn a number.
		lock := fmt.Sprintf("SELECT %s FROM %s WHERE id = 1 AND removed_seq IS NULL AND %s LOCK IN SHARE MODE",
			e.Now(), e.lockTable(), e.profiles.counterWorks)
		return "INSERT INTO " + e.tables.Messages + " (appended_us, " + s.layout.List + ") VALUES ((" + lock + ")" + values +
			strings.Repeat(",("+e.Now()+values, s.rows-1)
	}
	var text strings.Builder
	fmt.Fprintf(&text, "INSERT INTO %[1]s (seq, appended_us, %[2]s) VALUES (LAST_INSERT_ID((SELECT MAX(seq) FROM ("+
		"(SELECT 0 AS seq FROM %[3]s WHERE id = 1 FOR UPDATE) UNION ALL (SELECT seq FROM %[4]s WHERE id = 1 LOCK IN SHARE MODE) UNION ALL "+
		"(SELECT seq FROM %[1]s ORDER BY seq DESC LIMIT 1 LOCK IN SHARE MODE)) tips) + 1),%[5]s%[6]s",
		e.tables.Messages, s.layout.List, e.lockTable(), e.tables.Head, e.Now(), values)
	for i := 1; i < s.rows; i++ {
		fmt.Fprintf(&text, ",(LAST_INSERT_ID()+%d,%s%s", i, e.Now(), values)
	}
	return text.String()
}

func (e *engine) mustTakeTurns() bool {
	since := e.exclusiveSince.Load()
	return since != nil && time.Since(*since) < exclusiveFor
}

// trustCounter follows an exclusive append, which has moved the counter past first, or
// has failed with 0. If the counter is not the reason, appends stay exclusive for a while.
func (e *engine) trustCounter(ctx context.Context, first int64) {
	var works bool
	err := e.Write(ctx, func(q sqlstore.Querier) error {
		if err := q.QueryRowContext(ctx, "SELECT "+e.profiles.counterWorks).Scan(&works); err != nil || !works {
			return err
		}
		const trust = "UPDATE %s SET removed_seq = NULL WHERE id = 1 AND removed_seq < %d"
		_, err := q.ExecContext(ctx, fmt.Sprintf(trust, e.lockTable(), first))
		return err
	})
	if err == nil && !works { // after an error the next append asks again
		e.exclusiveSince.Store(new(time.Now()))
	}
}

func (e *engine) KeepCounter(ctx context.Context, seq int64) error {
	return e.Write(ctx, func(q sqlstore.Querier) error {
		const keep = "UPDATE %s SET removed_seq = GREATEST(COALESCE(removed_seq, 0), %d) WHERE id = 1"
		_, err := q.ExecContext(ctx, fmt.Sprintf(keep, e.lockTable(), seq))
		return err
	})
}

// Barrier limits its statement's time, in MariaDB's words and in MySQL's, since a wait
// for a lock cannot be limited to less than a second.
func (e *engine) Barrier(ctx context.Context, q sqlstore.Querier, patience time.Duration) error {
	const mariaDBLimit, mySQLLimit = "/*M! SET STATEMENT max_statement_time = %f FOR */", "/*+ MAX_EXECUTION_TIME(%d) */"
	const barrier = mariaDBLimit + " SELECT " + mySQLLimit + " id FROM %s WHERE id = 1 FOR UPDATE"
	var id int
	err := q.QueryRowContext(ctx, fmt.Sprintf(barrier, patience.Seconds(), patience.Milliseconds(), e.lockTable())).Scan(&id)
	if errors.Is(err, sql.ErrNoRows) {
		return errNoLockRow
	}
	return err
}
