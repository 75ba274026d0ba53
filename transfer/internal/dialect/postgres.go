package dialect

import (
	"bytes"
	"context"
	"database/sql"
	"encoding/hex"
	"errors"
	"slices"
	"strconv"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/kfka-go/eventlog/transfer/internal/data"
)

type postgres struct{}

func (postgres) Quote(name string) string { return quoteWith(`"`, name) }

func (postgres) placeholder(n int, _ *data.Column) string { return "$" + strconv.Itoa(n) }

// argument is text, which the server parses as the column's type.
func (postgres) argument(v data.Value, kind data.Kind) any {
	switch {
	case v == nil:
		return nil
	case kind == data.Bytes:
		return []byte(v)
	case kind == data.Instant && !bytes.HasSuffix(v, []byte("infinity")):
		return string(v) + " +00" // a query runs in the server's zone
	}
	return string(v)
}

func (p postgres) selecting(c *data.Column, _ Purpose) string {
	switch name := p.Quote(c.Name); c.Kind {
	case data.Bytes:
		return name + "::bytea"
	case data.Bool:
		return name + "::boolean::int::text"
	case data.Float:
		return name + "::float8::text"
	case data.Instant:
		return "(" + name + " AT TIME ZONE 'UTC')::text"
	default:
		return name + "::text"
	}
}

func (p postgres) Ordering(c *data.Column, _ Purpose) string { return p.Quote(c.Name) }

func (postgres) kindOf(_ any, c *data.Column) data.Kind { return c.Kind }

func (postgres) inserting(w *Writer) (beforeValues, after string) {
	return " OVERRIDING SYSTEM VALUE", w.onConflict()
}

const (
	// These decide only how values are spelled, and that a long read is not cut off.
	postgresForQueries = "SET LOCAL DateStyle = ISO; SET LOCAL extra_float_digits = 3; SET LOCAL bytea_output = hex; " +
		"SET LOCAL statement_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = 0"
	postgresForTables = postgresForQueries + "; SET LOCAL TimeZone = UTC; SET LOCAL IntervalStyle = postgres; " +
		"SET LOCAL lc_monetary = 'C'; SET LOCAL array_nulls = on; SET LOCAL xmloption = content"
)

var postgresSettings = map[Purpose]string{
	ReadingQuery: postgresForQueries,
	ReadingTable: postgresForTables + "; SET LOCAL row_security = off", // which fails a read that a policy would narrow
	Rehearsing:   postgresForTables,
	Writing: postgresForTables + "; SET CONSTRAINTS ALL DEFERRED; " +
		"SELECT set_config('synchronous_commit', replace(current_setting('synchronous_commit'), 'off', 'on'), true)",
}

func (p postgres) begin(ctx context.Context, conn *sql.Conn, purpose Purpose) (*sql.Tx, error) {
	return p.beginWith(ctx, conn, purpose, "")
}

func (postgres) beginWith(ctx context.Context, conn *sql.Conn, purpose Purpose, first string) (*sql.Tx, error) {
	level := sql.LevelRepeatableRead
	if purpose == Writing {
		level = sql.LevelReadCommitted
	}
	tx, err := conn.BeginTx(ctx, &sql.TxOptions{Isolation: level})
	if err == nil {
		_, err = tx.ExecContext(ctx, first+postgresSettings[purpose])
	}
	return tx, err
}

func (p postgres) share(ctx context.Context, db *DB, purpose Purpose, n int, _ *Name) ([]*Session, error) {
	var first *Session
	return beginAll(n, func(i int) (_ *Session, err error) {
		if i == 0 {
			first, err = db.Begin(ctx, purpose)
			return first, err
		}
		var snapshot string
		if err := first.QueryRowContext(ctx, "SELECT pg_export_snapshot()").Scan(&snapshot); err != nil {
			return nil, err
		}
		return db.beginBy(ctx, purpose, func(conn *sql.Conn) (*sql.Tx, error) {
			return p.beginWith(ctx, conn, purpose, "SET TRANSACTION SNAPSHOT "+quoteWith("'", snapshot)+"; ")
		})
	})
}

func (postgres) load(w *Writer, rows []data.Row) Work {
	if w.Upsert {
		return nil
	}
	text := copyText(w.Columns, rows)
	return func(ctx context.Context, s *Session) error {
		return s.conn.Raw(func(conn any) error {
			_, err := conn.(*stdlib.Conn).Conn().PgConn().CopyFrom(ctx, bytes.NewReader(text), "COPY "+w.into()+" FROM STDIN")
			return err
		})
	}
}

// copyText spells rows in COPY's text format, in which the server parses each value as its column's type.
func copyText(columns []data.Column, rows []data.Row) []byte {
	size := 0
	for _, row := range rows {
		for _, v := range row.Values {
			size += len(v) + 2
		}
	}
	text := make([]byte, 0, size+size/8)
	for _, row := range rows {
		for i, v := range row.Values {
			switch {
			case v == nil:
				text = append(text, `\N`...)
			case columns[i].Kind == data.Bytes:
				text = hex.AppendEncode(append(text, `\\x`...), v)
			case columns[i].Kind == data.Text || columns[i].Kind == data.JSON:
				text = appendEscaped(text, v)
			default:
				text = append(text, v...)
			}
			text = append(text, '\t')
		}
		text[len(text)-1] = '\n'
	}
	return text
}

var copyEscapes = [256]byte{'\\': '\\', '\n': 'n', '\r': 'r', '\t': 't'}

func appendEscaped(text []byte, v data.Value) []byte {
	start := 0
	for i, b := range v {
		if letter := copyEscapes[b]; letter != 0 {
			text = append(append(text, v[start:i]...), '\\', letter)
			start = i + 1
		}
	}
	return append(text, v[start:]...)
}

func (postgres) rowsAtOnce() int { return data.BatchRows }

func (postgres) namesStatements() bool { return false }

func (postgres) afterInsert(context.Context, *Session) error { return nil }

// movingCounter never moves a sequence back, so it leaves alone what the table's own users have drawn.
const movingCounter = `SELECT setval(seqrelid, v) FROM pg_sequence,
	LATERAL (SELECT CASE WHEN seqincrement > 0 THEN $3::bigint ELSE $2::bigint END AS v) x
	WHERE seqrelid = $1::regclass AND v BETWEEN seqmin AND seqmax
	AND sign(v::numeric - COALESCE(pg_sequence_last_value(seqrelid), seqstart)) <> -sign(seqincrement)`

// beforeCommit checks the constraints that have been deferred, and moves counters past the rows.
func (postgres) beforeCommit(ctx context.Context, s *Session, w *Writer, rows []data.Row) error {
	if err := s.Run(ctx, "SET CONSTRAINTS ALL IMMEDIATE"); err != nil {
		return err
	}
	return w.eachCounter(rows, func(counter string, least, most int64) error {
		_, err := s.ExecContext(ctx, movingCounter, counter, least, most)
		return err
	})
}

func (postgres) UpsertsByAnyIndex() bool { return false }

// postgresRowFaults are the classes of SQLSTATE for a row named twice, data, constraints, a view's check, limits and raised errors.
var postgresRowFaults = []string{"21", "22", "23", "44", "54", "P0"}

func (postgres) IsRowFault(err error) bool {
	e, ok := errors.AsType[*pgconn.PgError](err)
	return ok && slices.Contains(postgresRowFaults, e.Code[:2])
}

func (postgres) IsDeadlock(err error) bool {
	const deadlockDetected = "40P01"
	e, ok := errors.AsType[*pgconn.PgError](err)
	return ok && e.Code == deadlockDetected
}

func (postgres) Writers() int { return 2 }
