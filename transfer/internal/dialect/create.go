package dialect

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/kfka-go/eventlog/transfer/internal/data"
)

// Plan returns a table that holds the rows of a source. Columns of the same family keep their types.
func (s *Session) Plan(ctx context.Context, name Name, source data.Schema) (Table, error) {
	family, err := s.family(ctx, s)
	if err != nil {
		return Table{}, err
	}
	table := Table{Schema: source, Name: name, CanUndo: true}
	table.Columns, table.Indexes = slices.Clone(source.Columns), slices.Clone(source.Indexes)
	table.Origin = "table " + name.Table
	if err := s.plan(ctx, s, &table, func(c *data.Column) bool { return c.Family == family }); err != nil {
		return Table{}, err
	}
	for i, planned := range table.Columns {
		c := s.parseType(planned.BaseType)
		c.Name, c.Comment = planned.Name, planned.Comment
		c.NotNull = planned.NotNull
		c.Traits = data.Traits{
			Family: family, Type: planned.Type, BaseType: planned.BaseType,
			Collation: planned.Collation, FoldsText: planned.FoldsText, KeyPrefix: planned.KeyPrefix,
		}
		table.Columns[i] = c
	}
	return table, nil
}

// retype gives a column a type that is not its own.
func retype(c *data.Column, declared string) {
	c.Traits = data.Traits{Type: declared, BaseType: declared}
}

// Create makes a table, or nothing.
func (s *Session) Create(ctx context.Context, table *Table) error {
	if err := s.Run(ctx, s.creating(table)...); err != nil {
		return fmt.Errorf("the database refuses a table for these rows, so make one that suits it: %w", err)
	}
	return nil
}

// Rehearse makes and returns a temporary table with the definition of like.
func (s *Session) Rehearse(ctx context.Context, like Table) (Table, error) {
	like.Name = s.temporary(like.Name)
	like.Columns = slices.Clone(like.Columns)
	for i := range like.Columns {
		like.Columns[i].Counter, like.Columns[i].Fixed = "", false
	}
	return like, s.Create(ctx, &like)
}

// definitions returns the parts of a CREATE TABLE for its columns.
func definitions(d syntax, table *Table, declared func(*data.Column) string) (parts []string) {
	for i := range table.Columns {
		c := &table.Columns[i]
		part := d.Quote(c.Name) + " " + declared(c)
		if c.NotNull {
			part += " NOT NULL"
		}
		parts = append(parts, part)
	}
	return parts
}

func withKey(d syntax, parts, key []string) []string {
	if len(key) == 0 {
		return parts
	}
	return append(parts, "PRIMARY KEY ("+quoteAll(d, key)+")")
}

func indexKind(index data.Index) string {
	if index.Unique {
		return "UNIQUE INDEX"
	}
	return "INDEX"
}

// creatingIndex takes the names of the index and of its table as a statement has them.
func creatingIndex(d syntax, index data.Index, name, table string) string {
	return fmt.Sprintf("CREATE %s %s ON %s (%s)", indexKind(index), name, table, quoteAll(d, index.Columns))
}

// indexName is short, and unique over a schema.
func indexName(table Name, n int) string {
	sum := sha256.Sum256([]byte(table.Table))
	return fmt.Sprintf("ix_%x_%d", sum[:6], n+1)
}
