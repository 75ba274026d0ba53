package transfer

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/kfka-go/eventlog/migrations"
)

// Mode is how a [TableSink] sends rows.
type Mode string

// The modes.
const (
	Fastest  Mode = ""         // COPY on PostgreSQL, Values on MySQL, Prepared on SQLite
	Prepared Mode = "prepared" // one prepared statement, run for each row
	Values   Mode = "values"   // INSERTs of many rows
)

// TableSink writes to a table on MySQL, PostgreSQL or SQLite, one transaction for
// each batch. Columns are matched by name.
//
// A row whose key is there already is passed over if it is the same. If it differs
// it is an error, unless Upsert is set.
type TableSink struct {
	// DB is a URL, or a SQLite file's path.
	DB    string
	Table string
	// Create makes the table from the source's schema if it is missing.
	Create bool
	Upsert bool
	Mode   Mode

	db      *database
	conn    *sql.Conn
	source  Schema   // without the optional columns that the table lacks
	offered []Column // all of the source's
	columns []Column // the table's, in the source's order
	// careful is set where an upsert could replace a row through another unique index.
	careful bool
	key     []int
	dryRun  bool

	prepared    *sql.Stmt
	preparedFor int // arguments
}

func (t *TableSink) String() string { return "table " + t.Table }

// Open implements [Sink].
func (t *TableSink) Open(ctx context.Context, source Schema, start Start) error {
	if t.Mode != Fastest && t.Mode != Prepared && t.Mode != Values {
		return fmt.Errorf("the mode %q is not prepared or values", t.Mode)
	}
	t.source, t.dryRun, t.columns = source, start.DryRun, nil
	table, err := t.describe(ctx)
	if errors.Is(err, errNoTable) && t.Create {
		table, err = t.create(ctx)
	}
	if err != nil {
		return err
	}
	t.offered = source.Columns
	source.Columns = slices.DeleteFunc(slices.Clone(source.Columns), func(c Column) bool { return c.optional && !table.has(c.Name) })
	t.source = source
	places, err := table.findAll(source.names())
	if err != nil {
		return err
	}
	for _, i := range places {
		t.columns = append(t.columns, table.Columns[i])
	}
	t.careful = t.Upsert && t.db != nil && t.db.dialect == migrations.MySQL && slices.ContainsFunc(table.Indexes, func(ix Index) bool { return ix.Unique })
	// A key that the source does not fill, such as a counter, tells no rows apart.
	if t.key, _ = source.findAll(table.Key); t.Upsert && len(t.key) == 0 {
		return errors.New("an upsert needs a primary key whose columns the source has")
	}
	return nil
}

func (t *TableSink) describe(ctx context.Context) (_ Schema, err error) {
	if t.db, err = openDatabase(t.DB, t.Create && !t.dryRun); err == nil {
		t.conn, err = t.db.session(ctx)
	}
	if err != nil {
		return Schema{}, err
	}
	return t.db.describeTable(ctx, t.conn, t.Table)
}

func (t *TableSink) create(ctx context.Context) (Schema, error) {
	db := cmp.Or(t.db, &database{dialect: migrations.SQLite})
	statements, declared := db.createTable(t.Table, t.source)
	if t.dryRun {
		table := Schema{Key: t.source.Key}
		for i, from := range t.source.Columns {
			c := db.parseType(declared[i])
			c.Name, c.NotNull = from.Name, from.NotNull
			table.Columns = append(table.Columns, c)
		}
		return table, nil
	}
	err := t.transact(ctx, func() error {
		for _, statement := range statements {
			if _, err := t.conn.ExecContext(ctx, statement); err != nil {
				return fmt.Errorf("create it: %w", err)
			}
		}
		return nil
	})
	if err != nil {
		return Schema{}, err
	}
	return t.db.describeTable(ctx, t.conn, t.Table)
}

// transact uses plain statements, because COPY needs the connection itself.
func (t *TableSink) transact(ctx context.Context, work func() error) error {
	begin := "BEGIN"
	if t.db.dialect == migrations.SQLite {
		begin = "BEGIN IMMEDIATE"
	}
	_, err := t.conn.ExecContext(ctx, begin)
	if err != nil {
		return err
	}
	if err = work(); err == nil {
		_, err = t.conn.ExecContext(ctx, "COMMIT")
	}
	if err != nil {
		_, _ = t.conn.ExecContext(ctx, "ROLLBACK") // if that fails, so does all that follows
	}
	return err
}

// Write implements [Sink].
func (t *TableSink) Write(ctx context.Context, rows []Row) error {
	return prepareAndWrite(ctx, t, rows)
}

// appendFitted adds the row's values for the table's columns.
func (t *TableSink) appendFitted(values []Value, row Row) ([]Value, error) {
	next := 0 // among the table's columns
	for i, v := range row.Values {
		name := t.offered[i].Name
		if next == len(t.columns) || name != t.source.Columns[next].Name {
			if v != nil {
				return nil, fmt.Errorf("it has a %s, and the table has no such column; add one, or name the source's columns", name)
			}
			continue
		}
		fitted, err := t.fit(v, next)
		if err != nil {
			return nil, fmt.Errorf("column %q %w", t.columns[next].Name, err)
		}
		values = append(values, fitted)
		next++
	}
	return values, nil
}

func (t *TableSink) prepare(rows []Row) (_ write, err error) {
	values := make([]Value, 0, len(rows)*len(t.columns))
	for _, row := range rows {
		values, err = t.appendFitted(values, row)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", t.source.describe(row), err)
		}
	}
	if t.dryRun {
		return func(context.Context) error { return nil }, nil
	}
	insert := t.insertion(values)
	return func(ctx context.Context) error { return t.store(ctx, rows, values, insert) }, nil
}

func (t *TableSink) store(ctx context.Context, rows []Row, values []Value, insert write) (batchErr error) {
	if !t.careful {
		if batchErr = t.transact(ctx, func() error { return insert(ctx) }); batchErr == nil || ctx.Err() != nil {
			return batchErr
		}
	}
	width := len(t.columns)
	// Row by row, to pass over those that are there already, and to name the one at fault.
	return t.transact(ctx, func() error {
		for n, row := range rows {
			if err := t.insertOne(ctx, values[n*width:(n+1)*width]); err != nil {
				return fmt.Errorf("%s: %w", t.source.describe(row), err)
			}
		}
		if len(t.key) == 0 { // the first try may have been committed
			return batchErr
		}
		return nil
	})
}

func (t *TableSink) fit(v Value, i int) (Value, error) {
	c, dialect := t.columns[i], cmp.Or(t.db, &database{dialect: migrations.SQLite}).dialect
	if c.Kind == Bool && dialect == migrations.MySQL && t.source.Columns[i].Kind != Text {
		c = Column{Kind: Int, Size: 1, NotNull: c.NotNull} // which is all that its BOOLEAN is
	}
	v, err := fit(v, c)
	if err != nil || v == nil {
		return v, err
	}
	return v, quirks[dialect](v, c)
}

func (t *TableSink) insertOne(ctx context.Context, row []Value) error {
	if len(t.key) > 0 && (!t.Upsert || t.careful) {
		var tests []string
		var args []any
		for n, i := range t.key {
			tests, args = append(tests, t.db.quote(t.columns[i].Name)+" = "+t.db.placeholder(n+1)), append(args, t.db.argument(row[i], t.columns[i]))
		}
		found := false
		err := each(ctx, t.conn, t.db.selectList(t.columns)+" FROM "+t.db.quote(t.Table)+" WHERE "+strings.Join(tests, " AND "), args, func(stored []Value) error {
			found = true
			for i, c := range t.columns {
				if v, _ := t.fit(stored[i], i); !t.Upsert && !sameValue(v, row[i], c) {
					return fmt.Errorf("the table has its key, with another %q; an upsert would replace it", c.Name)
				}
			}
			return nil
		})
		if found && err == nil && t.careful {
			names := Schema{Columns: t.columns}.names()
			for i := range names {
				names[i] = t.db.quote(names[i]) + " = ?"
			}
			_, err = t.conn.ExecContext(ctx, "UPDATE "+t.db.quote(t.Table)+" SET "+strings.Join(names, ", ")+" WHERE "+strings.Join(tests, " AND "), append(t.arguments(row), args...)...)
		}
		if found || err != nil {
			return err
		}
	}
	_, err := t.conn.ExecContext(ctx, t.insertText(1), t.arguments(row)...)
	return err
}

// Close implements [Sink].
func (t *TableSink) Close() error {
	t.unprepare()
	if t.conn != nil {
		_ = t.conn.Close() // it may have broken
	}
	return t.db.close()
}
