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
//     a row that is deleted after it was copied is hidden by the horizon.
//  2. Rename it, which stops them.
//  3. Copy the rest, and give the copy its name.
//
// Which tables exist says how far the rebuild has come, so any number of processes can share the
// work or take it up. Any of them may act on what it saw long ago. That is harmless, because
// step 2 also gives the lock table its name, and so fails once that table exists; and no
// process of format 2 starts before the lock table exists and step 3 is done.

var errOvertaken = errors.New("another process is migrating the log")

// rebuild has the names of the tables. None is a name that people give to their own backups.
type rebuild struct {
	*engine
	messages string
	copy     string // becomes the messages table in step 3
	stopped  string // is the original between steps 2 and 3
	replaced string // is the original after step 3
	newLock  string // becomes the lock table in step 2
}

func (e *engine) rebuild() rebuild {
	messages := e.tables.Messages
	return rebuild{
		engine:   e,
		messages: messages,
		copy:     messages + "_format2",
		stopped:  messages + "_format1",
		replaced: messages + "_replaced",
		newLock:  e.lockTable() + "_format2",
	}
}

// Alter runs a statement of a migration.
func (e *engine) Alter(ctx context.Context, statement string) error {
	r := e.rebuild()
	if _, change, isRebuild := strings.Cut(statement, "ALTER TABLE "+r.messages+" MODIFY seq"); isRebuild {
		return e.overtaken(r.run(ctx, "MODIFY seq"+change))
	}
	err := e.alter(ctx, statement)
	if !hasNumber(err, noSuchTable) {
		return err
	}
	// A rebuild may be between its steps 2 and 3.
	if err := e.overtaken(r.finish(ctx)); err != nil {
		return err
	}
	return e.alter(ctx, statement)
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
	// The tables are listed first. If the messages are of format 1 after that, step 2 did not make them.
	stepTwoTables, err := r.existing(ctx, r.lockTable(), r.stopped)
	if err != nil {
		return err
	}
	last, err := r.number(ctx, "SELECT (SELECT seq FROM "+r.messages+" WHERE "+ofFormat1+" ORDER BY seq DESC LIMIT 1)")
	switch {
	case hasNumber(err, noSuchTable) && len(stepTwoTables) > 0:
		return r.finish(ctx)
	case err != nil && r.Classify(err) == sqlstore.Exists:
		err = nil // the messages are of format 2 already
	case err != nil:
		return err
	case last == 0:
		err = r.changeInPlace(ctx, change, stepTwoTables)
	default:
		err = r.begin(ctx, change, stepTwoTables)
	}
	if err != nil {
		return err
	}
	// After a change in place, this keeps a process that has seen rows from doing step 2 later.
	if err := r.alter(ctx, createLockTable(r.lockTable())); err != nil {
		return err
	}
	return r.finish(ctx)
}

func createLockTable(name string) string {
	return "CREATE TABLE IF NOT EXISTS " + name + " (id INT NOT NULL PRIMARY KEY, removed_seq BIGINT) ENGINE = InnoDB"
}

// changeInPlace serves an empty table, so that creating a log takes no privilege to drop tables.
func (r rebuild) changeInPlace(ctx context.Context, change string, stepTwoTables []string) error {
	if err := r.refuseSecondOriginal(stepTwoTables); err != nil {
		return err
	}
	return r.alter(ctx, "ALTER TABLE "+r.messages+" "+change)
}

// begin does steps 1 and 2.
func (r rebuild) begin(ctx context.Context, change string, stepTwoTables []string) error {
	if err := r.refuseLeftovers(stepTwoTables); err != nil {
		return err
	}
	if err := r.refuseAttachments(ctx); err != nil {
		return err
	}
	for _, statement := range []string{
		"DROP TABLE IF EXISTS " + r.replaced, // a leftover would fail step 3, with the log stopped
		"CREATE TABLE IF NOT EXISTS " + r.copy + " LIKE " + r.messages,
		"ALTER TABLE " + r.copy + " " + change,
		createLockTable(r.newLock),
		"INSERT IGNORE INTO " + r.newLock + " (id, removed_seq) VALUES (1, 0)",
	} {
		if err := r.alter(ctx, statement); err != nil && r.Classify(err) != sqlstore.Exists {
			return err
		}
	}
	if err := r.refuseForeignCopy(ctx); err != nil {
		return err
	}
	if err := r.copyBesideWriters(ctx); err != nil {
		return err
	}
	return r.alter(ctx, fmt.Sprintf("RENAME TABLE %s TO %s, %s TO %s", r.messages, r.stopped, r.newLock, r.lockTable()))
}

// finish does step 3 if that is due, and tidies up. It drops the original only under
// the name that it gets as the copy takes its place.
func (r rebuild) finish(ctx context.Context) error {
	locks, err := r.existing(ctx, r.lockTable())
	if err != nil || len(locks) == 0 {
		return err
	}
	due, err := r.existing(ctx, r.stopped)
	if err != nil {
		return err
	}
	if len(due) > 0 {
		if err := r.copyRest(ctx); err != nil {
			return err
		}
		if err := r.alter(ctx, fmt.Sprintf("RENAME TABLE %s TO %s, %s TO %s", r.copy, r.messages, r.stopped, r.replaced)); err != nil {
			return err
		}
	}
	spent, err := r.existing(ctx, r.replaced, r.copy, r.newLock)
	if err != nil || len(spent) == 0 {
		return err
	}
	return r.alter(ctx, "DROP TABLE IF EXISTS "+strings.Join(spent, ", "))
}

// existing returns the names of the given tables that exist.
func (r rebuild) existing(ctx context.Context, tables ...string) ([]string, error) {
	return r.names(ctx, "SELECT table_name FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name IN ('"+
		strings.Join(tables, "', '")+"')")
}

// names returns the one column of a query's rows.
func (r rebuild) names(ctx context.Context, query string) (names []string, err error) {
	err = r.Read(ctx, func(q sqlstore.Querier) error {
		rows, err := q.QueryContext(ctx, query)
		if err != nil {
			return err
		}
		defer rows.Close()
		for rows.Next() {
			var name string
			if err := rows.Scan(&name); err != nil {
				return err
			}
			names = append(names, name)
		}
		return rows.Err()
	})
	return names, err
}

func (r rebuild) number(ctx context.Context, query string) (n int64, err error) {
	err = r.Read(ctx, func(q sqlstore.Querier) error {
		n, err = queryNumber(ctx, q, query)
		return err
	})
	return n, err
}

// queryNumber returns 0 for NULL.
func queryNumber(ctx context.Context, q sqlstore.Querier, query string) (int64, error) {
	var n sql.Null[int64]
	err := q.QueryRowContext(ctx, query).Scan(&n)
	return n.V, err
}
