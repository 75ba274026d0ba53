package dialect

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	driver "github.com/go-sql-driver/mysql"

	"github.com/kfka-go/eventlog/transfer/internal/data"
)

// mysql is also MariaDB.
type mysql struct{}

func (mysql) Quote(name string) string { return quoteWith("`", name) }

func (mysql) placeholder(_ int, c *data.Column) string {
	if c.Kind == data.Decimal { // a text would be compared as a float
		return fmt.Sprintf("CAST(? AS DECIMAL(65,%d))", c.Scale)
	}
	return "?"
}

func (mysql) argument(v data.Value, kind data.Kind) any {
	if kind == data.JSON && v != nil {
		return string(withExactFloats(v))
	}
	if kind == data.Uint {
		if n, err := strconv.ParseUint(string(v), 10, 64); err == nil {
			return n
		}
	}
	return typedArgument(v, kind)
}

func (m mysql) selecting(c *data.Column, purpose Purpose) string {
	switch name := m.Quote(c.Name); {
	case c.Kind == data.Float:
		return "CAST(" + name + " + 0e0 AS CHAR)" // a FLOAT alone is printed with six digits
	case c.Kind == data.Uint:
		return name + " + 0"
	case c.Kind.IsTemporal():
		return "CAST(" + m.Ordering(c, purpose) + " AS CHAR)"
	case c.Kind == data.JSON || c.Kind == data.UUID:
		return "CAST(" + name + " AS CHAR)"
	default:
		return name
	}
}

func (m mysql) Ordering(c *data.Column, purpose Purpose) string {
	name := m.Quote(c.Name)
	switch {
	case c.Kind == data.Instant && purpose == ReadingQuery: // in UTC, also in the hour that the session's zone has twice
		inUTC := "TIMESTAMP'1970-01-01 00:00:00' + INTERVAL UNIX_TIMESTAMP(" + name + ") SECOND"
		return "IF(" + name + " + 0 = 0, " + name + ", " + inUTC + ")"
	case c.Kind == data.Text && strings.HasPrefix(c.BaseType, "enum"), c.Kind == data.Text && strings.HasPrefix(c.BaseType, "set"):
		return "CONCAT(" + name + ")" // these sort by number, but compare as text
	}
	return name
}

func (mysql) kindOf(_ any, c *data.Column) data.Kind { return c.Kind }

func (m mysql) inserting(w *Writer) (beforeValues, after string) {
	if !w.Upsert {
		return "", ""
	}
	unchanged := m.Quote(w.Key[0]) + " = " + m.Quote(w.Key[0])
	return "", " ON DUPLICATE KEY UPDATE " + cmp.Or(w.assignments("VALUES(%s)"), unchanged)
}

const (
	mysqlForQueries = "SET NAMES utf8mb4, net_write_timeout = 86400, sql_big_selects = 1"
	// These make values be spelled the same everywhere and never cut, and keys be checked.
	// Dates that only MySQL has are let in, because no other invalid dates get as far as the server.
	mysqlForTables = mysqlForQueries + ", time_zone = '+00:00', unique_checks = 1, sql_notes = 1, sql_safe_updates = 0, " +
		"sql_mode = 'STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES,NO_ENGINE_SUBSTITUTION'"
)

func (mysql) begin(ctx context.Context, conn *sql.Conn, purpose Purpose) (*sql.Tx, error) {
	settings := mysqlForTables
	if purpose == ReadingQuery {
		settings = mysqlForQueries
	}
	if _, err := conn.ExecContext(ctx, settings); err != nil {
		return nil, err
	}
	return conn.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelRepeatableRead})
}

// share holds the table's writers up while the sessions take their snapshots. Where it
// may not, or would have to wait for a transaction, one session reads everything.
func (m mysql) share(ctx context.Context, db *DB, purpose Purpose, n int, table *Name) ([]*Session, error) {
	if n == 1 || table == nil {
		return beginOne(ctx, db, purpose)
	}
	sessions, err := beginAll(1+n, func(int) (*Session, error) { return db.Begin(ctx, purpose) })
	if err != nil {
		return nil, err
	}
	lock, readers := sessions[0], sessions[1:]
	defer lock.End()
	name := quoteName(m, *table)
	if lock.Run(ctx, "SET lock_wait_timeout = 1", "LOCK TABLES "+name+" READ") != nil {
		EndAll(readers[1:])
		return readers[:1], nil //nolint:nilerr // one session needs no lock
	}
	for _, s := range readers {
		err = cmp.Or(err, s.Run(ctx, "SELECT 1 FROM "+name+" LIMIT 1")) // the first read takes the snapshot
	}
	if err := cmp.Or(err, lock.Run(ctx, "UNLOCK TABLES")); err != nil {
		EndAll(readers)
		return nil, err
	}
	return readers, nil
}

func (mysql) load(*Writer, []data.Row) Work { return nil }

func (mysql) rowsAtOnce() int { return data.BatchRows }

func (mysql) namesStatements() bool { return true }

func (mysql) isOverStatementLimit(err error) bool {
	const tooManyPrepared = 1461
	e, ok := errors.AsType[*driver.MySQLError](err)
	return ok && e.Number == tooManyPrepared
}

// The codes of warnings that say nothing of a value: a deprecated syntax, and two about the binary log.
var mysqlHarmlessWarnings = []string{"1287", "1592", "1681"}

// afterInsert finds what even strict mode only notes, such as spaces that have been cut.
func (mysql) afterInsert(ctx context.Context, s *Session) error {
	warnings, err := s.texts(ctx, "SHOW WARNINGS")
	for _, warning := range warnings {
		code, message := warning[1], warning[2]
		if !slices.Contains(mysqlHarmlessWarnings, code) {
			return fmt.Errorf("%w: %s", ErrChanged, message)
		}
	}
	return err
}

// beforeCommit moves MariaDB's sequences, which never go back. AUTO_INCREMENT follows what is inserted by itself.
func (mysql) beforeCommit(ctx context.Context, s *Session, w *Writer, rows []data.Row) error {
	return w.eachCounter(rows, func(counter string, least, most int64) error {
		return s.Run(ctx, fmt.Sprintf("DO SETVAL(%[1]s, %[2]d), SETVAL(%[1]s, %[3]d)", counter, least, most))
	})
}

func (mysql) UpsertsByAnyIndex() bool { return true }

// mysqlRowFaults are the faults of a row outside the classes of SQLSTATE for data, constraints and signals: a row
// that is too large, data that was cut, a wrong string, a missing partition, bad JSON and a failed check.
var mysqlRowFaults = []uint16{1118, 1265, 1366, 1526, 3140, 3157, 3819, 3988}

func (mysql) IsRowFault(err error) bool {
	e, ok := errors.AsType[*driver.MySQLError](err)
	return ok && (slices.Contains([]string{"22", "23", "45"}, string(e.SQLState[:2])) || slices.Contains(mysqlRowFaults, e.Number))
}

func (mysql) IsDeadlock(err error) bool {
	const deadlock, lockWaitTimeout = 1213, 1205
	e, ok := errors.AsType[*driver.MySQLError](err)
	return ok && (e.Number == deadlock || e.Number == lockWaitTimeout)
}

func (mysql) Writers() int { return 2 }
