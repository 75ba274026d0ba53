package dialect

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/kfka-go/eventlog/transfer/internal/data"
)

// maxArguments is below every database's limit for one statement.
const maxArguments = 30_000

// Mode is how rows are sent.
type Mode string

// The modes.
const (
	Fastest  Mode = ""         // COPY on PostgreSQL, Values on MySQL, Prepared on SQLite
	Prepared Mode = "prepared" // one statement, run for each row
	Values   Mode = "values"   // INSERTs of many rows
)

// ErrChanged is the fault of a row that the database has taken, but not as it was.
var ErrChanged = errors.New("the database would change a value")

// Writer inserts rows that have a value for each of its table's columns. It is safe for concurrent use.
type Writer struct {
	*DB
	Table
	Mode   Mode
	Upsert bool

	// Most batches have the same number of rows, so the last statement stays prepared.
	mu           sync.Mutex
	prepared     *sql.Stmt
	preparedText string
}

// Insertion does all that needs no database, and returns the rest of the work.
func (w *Writer) Insertion(rows []data.Row) Work {
	var send Work
	if w.Mode == Fastest {
		send = w.load(w, rows)
	}
	if send == nil {
		send = w.statements(rows)
	}
	return send
}

// Conclude follows an insertion, once all earlier insertions have been committed.
func (w *Writer) Conclude(ctx context.Context, s *Session, rows []data.Row) error {
	return w.beforeCommit(ctx, s, w, rows)
}

// eachCounter calls move for each column that draws from a sequence, with the range of its numbers in these rows.
func (w *Writer) eachCounter(rows []data.Row, move func(counter string, least, most int64) error) error {
	for i, c := range w.Columns {
		if c.Counter == "" {
			continue
		}
		var numbers []int64
		for _, row := range rows {
			if n, err := strconv.ParseInt(string(row.Values[i]), 10, 64); err == nil {
				numbers = append(numbers, n)
			}
		}
		if len(numbers) == 0 {
			continue
		}
		if err := move(c.Counter, slices.Min(numbers), slices.Max(numbers)); err != nil {
			return err
		}
	}
	return nil
}

func (w *Writer) statements(rows []data.Row) Work {
	width := len(w.Columns)
	args := make([]any, 0, len(rows)*width)
	for _, row := range rows {
		for i, v := range row.Values {
			args = append(args, w.argument(v, row.KindAt(i, &w.Columns[i])))
		}
	}
	atOnce := map[Mode]int{Fastest: w.rowsAtOnce(), Prepared: 1, Values: data.BatchRows}[w.Mode]
	atOnce = max(min(atOnce, maxArguments/width, len(rows)), 1)
	// Statements of equal length leave at most a few rows for a statement that is not prepared.
	atOnce = len(rows) / ((len(rows) + atOnce - 1) / atOnce)
	text := w.insertText(atOnce)
	return func(ctx context.Context, s *Session) error {
		insertPart := w.executor(ctx, s, text)
		for part := range slices.Chunk(args, atOnce*width) {
			var err error
			if len(part) == atOnce*width {
				_, err = insertPart(ctx, part...)
			} else {
				_, err = s.ExecContext(ctx, w.insertText(len(part)/width), part...)
			}
			if err != nil {
				return err
			}
			if err := w.afterInsert(ctx, s); err != nil {
				return err
			}
		}
		return nil
	}
}

type executor func(ctx context.Context, args ...any) (sql.Result, error)

// executor runs a statement prepared where it can be, and otherwise as it is.
func (w *Writer) executor(ctx context.Context, s *Session, text string) executor {
	unprepared := func(ctx context.Context, args ...any) (sql.Result, error) { return s.ExecContext(ctx, text, args...) }
	if !w.namesStatements() || w.Name.isTemporary {
		return unprepared
	}
	prepared, err := w.prepare(ctx, s, text)
	if err != nil {
		return unprepared // which meets the fault again, if it is the statement's own
	}
	return func(ctx context.Context, args ...any) (sql.Result, error) {
		result, err := prepared.ExecContext(ctx, args...)
		limiter, hasLimit := w.dialect.(statementLimiter)
		if hasLimit && limiter.isOverStatementLimit(err) {
			return unprepared(ctx, args...)
		}
		return result, err
	}
}

// prepare returns a statement that ends with the session's transaction.
func (w *Writer) prepare(ctx context.Context, s *Session, text string) (*sql.Stmt, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.preparedText != text {
		prepared, err := w.pool.PrepareContext(ctx, text) // the next one or the pool's end closes it
		if err != nil {
			return nil, err
		}
		if w.prepared != nil {
			defer w.prepared.Close()
		}
		w.prepared, w.preparedText = prepared, text
	}
	return s.StmtContext(ctx, w.prepared), nil
}

func (w *Writer) into() string {
	return w.QuoteName(w.Name) + " (" + quoteAll(w, data.Names(w.Columns)) + ")"
}

func (w *Writer) insertText(rows int) string {
	beforeValues, after := w.inserting(w)
	var b strings.Builder
	b.WriteString("INSERT")
	if w.DropsOnConflict {
		b.WriteString(" OR ABORT")
	}
	b.WriteString(" INTO " + w.into() + beforeValues + " VALUES (")
	for n := range rows * len(w.Columns) {
		if n > 0 && n%len(w.Columns) == 0 {
			b.WriteString("),(")
		} else if n > 0 {
			b.WriteByte(',')
		}
		b.WriteString(w.placeholder(n+1, &data.Column{}))
	}
	return b.String() + ")" + after
}

// assignments sets each column that an upsert may change. incoming is a format for its new value.
func (w *Writer) assignments(incoming string) string {
	var all []string
	for _, c := range w.Columns {
		if !slices.Contains(w.Key, c.Name) && !c.Fixed {
			all = append(all, w.Quote(c.Name)+" = "+fmt.Sprintf(incoming, w.Quote(c.Name)))
		}
	}
	return strings.Join(all, ", ")
}

// onConflict is an upsert in the words of PostgreSQL and SQLite.
func (w *Writer) onConflict() string {
	if !w.Upsert {
		return ""
	}
	clause := " ON CONFLICT (" + quoteAll(w, w.Key) + ") DO "
	if assignments := w.assignments("excluded.%s"); assignments != "" {
		return clause + "UPDATE SET " + assignments
	}
	return clause + "NOTHING"
}

// Respells reports whether only the server knows how a column would spell a value.
func (s *Session) Respells(c *data.Column) bool {
	r, ok := s.dialect.(respeller)
	return ok && r.respells(c)
}

// Respell returns values as such a column would give them back. Its error is an [ErrChanged] if a value would change.
func (s *Session) Respell(ctx context.Context, c *data.Column, values []data.Value) ([]data.Value, error) {
	return s.dialect.(respeller).respell(ctx, s, c, values)
}
