package transfer

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/kfka-go/eventlog/migrations"
)

// createTable returns the statements that make a table for s, and its columns' types.
func (d *database) createTable(table string, s Schema) (statements, declared []string) {
	name := d.quote(table)
	var parts, after []string
	for _, c := range s.Columns {
		keyed := 0
		for _, ix := range append(slices.Clip(s.Indexes), Index{Columns: s.Key, Unique: true}) {
			if ix.Unique && slices.Contains(ix.Columns, c.Name) && (c.Kind == Text || c.Kind == Bytes) {
				keyed = max(keyed, len(ix.Columns))
			}
		}
		declared = append(declared, d.declare(c, keyed))
		part := d.quote(c.Name) + " " + declared[len(declared)-1]
		if c.NotNull {
			part += " NOT NULL"
		}
		if c.Comment != "" && d.dialect == migrations.MySQL {
			part += " COMMENT " + d.literal(c.Comment)
		} else if c.Comment != "" && d.dialect == migrations.Postgres {
			after = append(after, fmt.Sprintf("COMMENT ON COLUMN %s.%s IS %s", name, d.quote(c.Name), d.literal(c.Comment)))
		}
		parts = append(parts, part)
	}
	if len(s.Key) > 0 {
		parts = append(parts, "PRIMARY KEY ("+d.quoteAll(s.Key)+")")
	}
	for n, ix := range s.Indexes {
		kind := "INDEX"
		if ix.Unique {
			kind = "UNIQUE INDEX"
		}
		if d.dialect == migrations.MySQL {
			parts = append(parts, kind+" ("+d.mysqlIndexColumns(s, declared, ix)+")")
			continue
		}
		sum := sha256.Sum256([]byte(table)) // names are unique over the database, and short
		after = append(after, fmt.Sprintf("CREATE %s ix_%x_%d ON %s (%s)", kind, sum[:6], n+1, name, d.quoteAll(ix.Columns)))
	}
	create := "CREATE TABLE " + name + " (" + strings.Join(parts, ", ") + ")"
	if d.dialect == migrations.MySQL { // the default collation would take keys that differ in case or in trailing spaces for the same
		create += " CHARACTER SET utf8mb4 COLLATE /*!80017 utf8mb4_0900_bin */ /*M! utf8mb4_nopad_bin */ COMMENT " + d.literal(s.Comment)
	} else if d.dialect == migrations.Postgres && s.Comment != "" {
		after = append(after, "COMMENT ON TABLE "+name+" IS "+d.literal(s.Comment))
	}
	return append([]string{create}, after...), declared
}

// mysqlIndexColumns indexes the beginning of a long column, which is all that MySQL can.
func (d *database) mysqlIndexColumns(s Schema, declared []string, ix Index) string {
	var columns []string
	for _, name := range ix.Columns {
		i, _ := s.Find(name)
		c, prefix := s.Columns[i], 700/len(ix.Columns)
		if name = d.quote(name); !ix.Unique && (c.Kind == Text || c.Kind == Bytes) && (strings.HasPrefix(declared[i], "LONG") || c.Size > prefix) {
			name += fmt.Sprintf("(%d)", prefix)
		}
		columns = append(columns, name)
	}
	return strings.Join(columns, ", ")
}
