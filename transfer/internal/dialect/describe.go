package dialect

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/kfka-go/eventlog/transfer/internal/data"
)

// qualifiedName has each part in double quotes, or without a dot.
var qualifiedName = regexp.MustCompile(`(?s)^(?:("(?:[^"]|"")+"|[^.]+)\.)?("(?:[^"]|"")+"|.+)$`)

func (db *DB) parseName(text string) Name {
	unquote := func(part string) string {
		if len(part) > 2 && part[0] == '"' && part[len(part)-1] == '"' {
			return strings.ReplaceAll(part[1:len(part)-1], `""`, `"`)
		}
		return part
	}
	parts := qualifiedName.FindStringSubmatch(text)
	if parts == nil || parts[1] != "" && !db.hasSchema(unquote(parts[1])) {
		return Name{Table: text}
	}
	return Name{Schema: unquote(parts[1]), Table: unquote(parts[2])}
}

// Describe returns the table of that name, which may begin with a schema's and a dot.
// With [ErrNoTable] it still returns the name under which to create one.
func (s *Session) Describe(ctx context.Context, name string) (Table, error) {
	parsed := s.parseName(name)
	for _, candidate := range slices.Compact([]Name{parsed, {Table: name}}) {
		table, err := s.describe(ctx, candidate)
		if err != nil || len(table.Columns) > 0 {
			table.Origin = "table " + name
			return table, err
		}
	}
	return Table{Name: parsed}, fmt.Errorf("%w: %q", ErrNoTable, name)
}

func (s *Session) describe(ctx context.Context, name Name) (table Table, err error) {
	ofColumns, ofIndexes, ofTable := s.catalogueQueries()
	columns, err := s.texts(ctx, ofColumns, name.Schema, name.Table)
	if err != nil || len(columns) == 0 {
		return table, err
	}
	family, familyErr := s.family(ctx, s)
	indexes, indexesErr := s.texts(ctx, ofIndexes, name.Schema, name.Table)
	figures, figuresErr := s.texts(ctx, ofTable, name.Schema, name.Table)
	if err := cmp.Or(familyErr, indexesErr, figuresErr); err != nil || len(figures) == 0 {
		return table, err
	}
	table.Name, table.Comment = name, figures[0][0]
	table.CanUndo = figures[0][2] == "1"
	table.HasTriggers = figures[0][3] == "1"
	table.DropsOnConflict = figures[0][4] == "1"
	table.Rows, _ = strconv.ParseInt(figures[0][1], 10, 64) // a view has none
	for _, v := range columns {
		c := s.parseType(v[2])
		c.Name, c.NotNull, c.Comment = v[0], v[3] == "1", v[4]
		c.Traits = data.Traits{
			Family: family, Type: v[1], BaseType: v[2], Collation: v[5], FoldsText: v[6] == "1",
			Generated: v[7] == "1", HasDefault: v[8] == "1", Fixed: v[9] == "1", Counter: v[10],
		}
		table.Columns = append(table.Columns, c)
	}
	table.addIndexes(indexes)
	return table, nil
}

// addIndexes takes one row for each column of each index. It leaves out those on expressions.
func (t *Table) addIndexes(rows [][]string) {
	for len(rows) > 0 {
		name, isPrimary := rows[0][0], rows[0][3] == "1"
		index := data.Index{Unique: rows[0][2] == "1"}
		for ; len(rows) > 0 && rows[0][0] == name; rows = rows[1:] {
			prefix, _ := strconv.Atoi(rows[0][4]) // none is 0
			index.Columns = append(index.Columns, rows[0][1])
			index.Prefixes = append(index.Prefixes, prefix)
		}
		places, err := data.FindAll(t.Schema, index.Columns)
		switch {
		case err != nil:
		case isPrimary:
			t.Key = index.Columns
			for n, i := range places {
				t.Columns[i].KeyPrefix = index.Prefixes[n]
			}
		default:
			t.Indexes = append(t.Indexes, index)
		}
	}
}

// DescribeQuery returns the columns of a query in brackets.
func (s *Session) DescribeQuery(ctx context.Context, relation string) (columns []data.Column, err error) {
	family, err := s.family(ctx, s)
	if err != nil {
		return nil, err
	}
	rows, err := s.QueryContext(ctx, "SELECT * FROM "+relation+" WHERE 1 = 0")
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	types, err := rows.ColumnTypes()
	for _, t := range types {
		c := s.parseType(t.DatabaseTypeName())
		c.Name, c.Family, c.BaseType = t.Name(), family, strings.ToLower(t.DatabaseTypeName())
		if c.Kind.IsTemporal() {
			c.Scale = 6
		}
		if size, scale, ok := t.DecimalSize(); ok && c.Kind == data.Decimal && size <= 1000 && scale <= size {
			c.Size, c.Scale = int(size), int(scale)
		}
		columns = append(columns, c)
	}
	return columns, cmp.Or(err, rows.Err())
}
