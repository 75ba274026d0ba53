package mysql

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"

	"github.com/kfka-go/eventlog/store/internal/sqlstore"
)

// Migration 2 adds AUTO_INCREMENT to the messages table. For that MySQL would copy the
// table in one statement, keep every writer out meanwhile, and start again after an
// interruption. So a table with rows is rebuilt here instead:
//
//  1. Copy it in chunks, while the processes of format 1 go on. Rows never change, and
//     one that is deleted after it was copied is hidden by the horizon.
//  2. Rename it, which stops them.
//  3. Copy the rest, and give the copy its name.
//
// Which tables exist says how far that has come, so any number of processes can share the
// work or take it up. Step 2 also creates the lock table, and so can succeed only once.

const (
	copyRows  = 10_000
	copyBytes = 16 << 20
	// copiedColumns are those of format 1 that format 2 keeps.
	copiedColumns = "seq, appended_us, size, id, topic, type, time_us, encoding, properties, payload"
)

var (
	errOvertaken   = errors.New("another process is migrating the log")
	errForeignCopy = errors.New("it is left from an unfinished migration of another log, or from before a restore; drop it")
)

// rebuild has the names of the tables.
type rebuild struct {
	*engine
	messages, copy, stopped, finished string
}

// Alter runs a statement of a migration.
func (e *engine) Alter(ctx context.Context, statement string) error {
	messages := e.tables.Messages
	r := rebuild{engine: e, messages: messages, copy: messages + "_new", stopped: messages + "_old", finished: messages + "_done"}
	if _, change, isRebuild := strings.Cut(statement, "ALTER TABLE "+messages+" MODIFY seq"); isRebuild {
		return r.run(ctx, "MODIFY seq"+change)
	}
	err := e.alter(ctx, statement)
	if hasNumber(err, noSuchTable) { // a rebuild may be between its steps 2 and 3
		if err := e.overtaken(r.finish(ctx)); err != nil {
			return err
		}
		return e.alter(ctx, statement)
	}
	return err
}

// overtaken asks for another try if a table has come or gone. Such an error must not pass for "done before".
func (e *engine) overtaken(err error) error {
	if err == nil {
		return nil
	}
	if fault := e.Classify(err); fault == sqlstore.Exists || fault == sqlstore.NoTable {
		return fmt.Errorf("%w: %s", errOvertaken, err.Error())
	}
	return err
}

func (r rebuild) run(ctx context.Context, change string) error {
	last, lastErr := r.lastSeq(ctx, r.messages)
	stopped, err := r.exists(ctx, r.lockTable()) // afterwards, so that rows of format 2 never start a copy
	switch {
	case err != nil:
		return err
	case stopped:
		return r.overtaken(r.finish(ctx))
	case lastErr != nil:
		return r.overtaken(lastErr)
	case last == 0:
		return r.alter(ctx, "ALTER TABLE "+r.messages+" "+change)
	}
	err = r.begin(ctx, change)
	if err == nil {
		err = r.finish(ctx)
	}
	return r.overtaken(err)
}

// begin does steps 1 and 2.
func (r rebuild) begin(ctx context.Context, change string) error {
	newLock := r.lockTable() + "_new"
	for _, statement := range []string{
		"CREATE TABLE IF NOT EXISTS " + r.copy + " LIKE " + r.messages,
		"ALTER TABLE " + r.copy + " " + change,
		"CREATE TABLE IF NOT EXISTS " + newLock + " (id INT NOT NULL PRIMARY KEY, removed_seq BIGINT) ENGINE = InnoDB",
	} {
		if err := r.alter(ctx, statement); err != nil && r.Classify(err) != sqlstore.Exists {
			return err
		}
	}
	if err := r.checkCopy(ctx); err != nil {
		return err
	}
	for behind := true; behind; {
		copied, err := r.catchUp(ctx, r.messages)
		if err != nil {
			return err
		}
		behind = copied > copyRows
	}
	return r.alter(ctx, fmt.Sprintf("RENAME TABLE %s TO %s, %s TO %s", r.messages, r.stopped, newLock, r.lockTable()))
}

// finish does step 3 if that is due, and tidies up. It drops the old table only under
// the name that it gets as the copy takes its place.
func (r rebuild) finish(ctx context.Context) error {
	began, err := r.exists(ctx, r.lockTable())
	if err != nil || !began {
		return err
	}
	due, err := r.exists(ctx, r.stopped)
	if err != nil {
		return err
	}
	if due {
		if _, err := r.catchUp(ctx, r.stopped); err != nil {
			return err
		}
		if err := r.alter(ctx, fmt.Sprintf("RENAME TABLE %s TO %s, %s TO %s", r.copy, r.messages, r.stopped, r.finished)); err != nil {
			return err
		}
	}
	return r.alter(ctx, fmt.Sprintf("DROP TABLE IF EXISTS %s, %s, %s_new", r.finished, r.copy, r.lockTable()))
}

// checkCopy fails unless the last row that has been copied is one of this log's.
func (r rebuild) checkCopy(ctx context.Context) error {
	foreign, err := r.number(ctx, fmt.Sprintf("SELECT COUNT(*) FROM (SELECT seq, id FROM %[1]s ORDER BY seq DESC LIMIT 1) c WHERE "+
		"c.id <> (SELECT id FROM %[2]s WHERE seq = c.seq) OR c.seq > GREATEST((SELECT MAX(seq) FROM %[2]s), (SELECT seq FROM %[3]s))",
		r.copy, r.messages, r.tables.Head))
	if err == nil && foreign > 0 {
		return fmt.Errorf("table %s: %w", r.copy, errForeignCopy)
	}
	return err
}

// catchUp copies what the source has now, and returns how many numbers that was.
func (r rebuild) catchUp(ctx context.Context, source string) (int64, error) {
	end, err := r.lastSeq(ctx, source)
	if err != nil {
		return 0, err
	}
	for copied := int64(0); ; {
		after, err := r.lastSeq(ctx, r.copy)
		if err != nil || after >= end {
			return copied, err
		}
		through, err := r.number(ctx, sqlstore.EndOfPage(source, after, copyRows, copyBytes))
		if err != nil || through == 0 {
			return copied, err
		}
		// REPLACE lets a row take the ID of one that has expired since it was copied.
		// The last condition fails on a table that is of format 2 by now.
		const chunk = "REPLACE INTO %s (%s) SELECT %[2]s FROM %s WHERE seq > %d AND seq <= %d AND total_size IS NOT NULL"
		if err := r.alter(ctx, fmt.Sprintf(chunk, r.copy, copiedColumns, source, after, through)); err != nil {
			return copied, err
		}
		copied += through - after
	}
}

func (r rebuild) lastSeq(ctx context.Context, table string) (int64, error) {
	return r.number(ctx, "SELECT MAX(seq) FROM "+table)
}

func (r rebuild) exists(ctx context.Context, table string) (bool, error) {
	n, err := r.number(ctx, "SELECT COUNT(*) FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name = '"+table+"'")
	return n > 0, err
}

// number returns 0 for NULL.
func (r rebuild) number(ctx context.Context, query string) (int64, error) {
	var n sql.Null[int64]
	err := r.Read(ctx, func(q sqlstore.Querier) error { return q.QueryRowContext(ctx, query).Scan(&n) })
	return n.V, err
}
