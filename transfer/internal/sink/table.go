package sink

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/kfka-go/eventlog/transfer/internal/data"
	"github.com/kfka-go/eventlog/transfer/internal/dialect"
)

// Table writes to a table on MySQL, PostgreSQL or SQLite, one transaction for
// each batch. Columns are matched by name, and computed ones are left to the database.
//
// A row whose key is there already is passed over if it is the same. If it differs
// it is a bad row, unless Upsert is set.
type Table struct {
	// DB is a URL, or a SQLite file's path.
	DB string
	// Table may begin with a schema's name and a dot.
	Table string
	// Create makes the table from the source's schema if it is missing.
	Create bool
	Upsert bool
	Mode   dialect.Mode

	db     *dialect.DB
	source data.Schema
	table  dialect.Table
	// written maps the source's columns to the table's columns that are written, and all also to its computed columns.
	written, all *columnMap
	writer       *dialect.Writer
	exists       bool
	wasCreated   bool
	isDryRun     bool
	rehearsal    *dialect.Session // has the temporary table of a dry run
}

func (t *Table) String() string { return "table " + t.Table }

// Open implements [data.Sink].
func (t *Table) Open(ctx context.Context, source data.Schema, start data.Start) (err error) {
	if !slices.Contains([]dialect.Mode{dialect.Fastest, dialect.Prepared, dialect.Values}, t.Mode) {
		return fmt.Errorf("the mode %q is not prepared or values", t.Mode)
	}
	t.source, t.isDryRun = source, start.DryRun
	t.wasCreated, t.rehearsal = false, nil
	t.db, err = dialect.Open(t.DB, t.Create && !t.isDryRun)
	if errors.Is(err, dialect.ErrNoTable) && t.Create {
		t.db, err = dialect.OpenScratch()
	}
	if err == nil {
		err = t.db.Do(ctx, dialect.ReadingTable, t.describe)
	}
	if err == nil {
		err = t.mapColumns()
	}
	if err != nil || t.exists || t.isDryRun {
		return err
	}
	err = t.db.Do(ctx, dialect.Writing, func(ctx context.Context, s *dialect.Session) error { return s.Create(ctx, &t.table) })
	t.wasCreated, t.exists = err == nil, err == nil
	return err
}

func (t *Table) describe(ctx context.Context, s *dialect.Session) (err error) {
	t.table, err = s.Describe(ctx, t.Table)
	t.exists = err == nil
	if errors.Is(err, dialect.ErrNoTable) && t.Create {
		t.table, err = s.Plan(ctx, t.table.Name, t.source)
	}
	return err
}

func (t *Table) mapColumns() (err error) {
	t.all, err = newColumnMap(t.db, t.source, t.table.Schema)
	if err != nil {
		return err
	}
	t.written = t.all.without(func(c *data.Column) bool { return c.Generated })
	t.writer = &dialect.Writer{DB: t.db, Table: t.table, Mode: t.Mode, Upsert: t.Upsert}
	t.writer.Schema = t.written.schema
	switch {
	case len(t.written.pairs) == 0:
		return errors.New("it computes all the columns that the source has")
	case t.Upsert && len(t.written.key) == 0:
		return errors.New("an upsert needs a primary key whose columns the source has")
	case t.Upsert && !t.table.CanUndo && t.mayUpsertAnother():
		return errors.New("an upsert could replace a row of another key, and the table's engine cannot undo that")
	}
	return nil
}

// Undo drops the table of a sink, if the sink has just made it.
func Undo(ctx context.Context, s data.Sink) error {
	t, isTable := s.(*Table)
	if !isTable || !t.wasCreated {
		return nil
	}
	return t.db.Do(ctx, dialect.Writing, func(ctx context.Context, s *dialect.Session) error {
		return s.Run(ctx, "DROP TABLE "+t.db.QuoteName(t.table.Name))
	})
}

// Rehearse begins a dry run on an open sink. For a table, it makes a temporary table to take the rows.
func Rehearse(ctx context.Context, s data.Sink) (err error) {
	t, isTable := s.(*Table)
	if !isTable {
		return nil
	}
	t.rehearsal, err = t.db.Begin(ctx, dialect.Rehearsing)
	if err == nil {
		t.writer.Table, err = t.rehearsal.Rehearse(ctx, t.writer.Table)
	}
	return err
}

// Write implements [data.Sink].
func (t *Table) Write(ctx context.Context, rows []data.Row) error {
	if t.isDryRun && t.rehearsal == nil {
		if err := Rehearse(context.WithoutCancel(ctx), t); err != nil {
			return err
		}
	}
	return write(ctx, t, t.source, rows)
}

func (t *Table) passesOverRepeats(context.Context) (bool, error) { return len(t.written.key) > 0, nil }

// IsNewTable reports whether an open sink is a table that this run has made, or would make.
func IsNewTable(s data.Sink) bool {
	t, isTable := s.(*Table)
	return isTable && (t.wasCreated || !t.exists)
}

// IsKeyedTable reports whether an open sink is a table whose key the source fills.
func IsKeyedTable(s data.Sink) bool {
	t, isTable := s.(*Table)
	return isTable && len(t.written.key) > 0
}

// Close implements [data.Sink].
func (t *Table) Close() error {
	if t.rehearsal != nil {
		t.rehearsal.End()
	}
	return t.db.Close()
}
