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

// The places in a row of the catalogue's query for columns.
const (
	columnName = iota
	columnType
	columnBaseType
	columnNotNull
	columnComment
	columnCollation
	columnFoldsText
	columnGenerated
	columnHasDefault
	columnFixed
	columnCounter
)

// The places in a row of the catalogue's query for indexes.
const (
	indexID = iota
	indexColumn
	indexIsUnique
	indexIsPrimary
	indexPrefix
)

// The places in the row of the catalogue's query for the table itself.
const (
	tableComment = iota
	tableRows
	tableCanUndo
	tableHasTriggers
	tableDropsOnConflict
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

// Describe returns the table of that name, which may begin with a schema's name and a dot.
// With [ErrNoTable] it still returns the name under which to create the table.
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
	summary := figures[0]
	table.Name, table.Comment = name, summary[tableComment]
	table.CanUndo = summary[tableCanUndo] == "1"
	table.HasTriggers = summary[tableHasTriggers] == "1"
	table.DropsOnConflict = summary[tableDropsOnConflict] == "1"
	table.Rows, _ = strconv.ParseInt(summary[tableRows], 10, 64) // a view has none
	for _, v := range columns {
		c := s.parseType(v[columnBaseType])
		c.Name, c.Comment = v[columnName], v[columnComment]
		c.NotNull = v[columnNotNull] == "1"
		c.Traits = data.Traits{
			Family:     family,
			Type:       v[columnType],
			BaseType:   v[columnBaseType],
			Collation:  v[columnCollation],
			FoldsText:  v[columnFoldsText] == "1",
			Generated:  v[columnGenerated] == "1",
			HasDefault: v[columnHasDefault] == "1",
			Fixed:      v[columnFixed] == "1",
			Counter:    v[columnCounter],
		}
		table.Columns = append(table.Columns, c)
	}
	table.addIndexes(indexes)
	return table, nil
}

// addIndexes takes one row for each column of each index. It leaves out the indexes on expressions.
func (t *Table) addIndexes(rows [][]string) {
	for len(rows) > 0 {
		name, isPrimary := rows[0][indexID], rows[0][indexIsPrimary] == "1"
		index := data.Index{Unique: rows[0][indexIsUnique] == "1"}
		for ; len(rows) > 0 && rows[0][indexID] == name; rows = rows[1:] {
			prefix, _ := strconv.Atoi(rows[0][indexPrefix]) // none is 0
			index.Columns = append(index.Columns, rows[0][indexColumn])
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
		c.Name = t.Name()
		c.Family, c.BaseType = family, strings.ToLower(t.DatabaseTypeName())
		if c.Kind.IsTemporal() {
			c.Scale = microsecondScale
		}
		if size, scale, ok := t.DecimalSize(); ok && c.Kind == data.Decimal && size <= mostDecimalDigits && scale <= size {
			c.Size, c.Scale = int(size), int(scale)
		}
		columns = append(columns, c)
	}
	return columns, cmp.Or(err, rows.Err())
}
