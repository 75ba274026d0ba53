package transfer

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"strconv"
	"strings"
)

// each calls use with every row of a query. The values share one new allocation.
func each(ctx context.Context, conn *sql.Conn, query string, args []any, use func([]Value) error) error {
	rows, err := conn.QueryContext(ctx, query, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	names, err := rows.Columns()
	cells, dest := make([]cell, len(names)), make([]any, len(names))
	var buffer []byte
	for i := range dest {
		cells[i].buffer, dest[i] = &buffer, &cells[i]
	}
	for err == nil && rows.Next() {
		buffer = buffer[:0]
		if err := rows.Scan(dest...); err != nil {
			return err
		}
		own, values, start := append([]byte{}, buffer...), make([]Value, len(cells)), 0
		for i, c := range cells {
			if !c.null {
				values[i], start = own[start:c.end:c.end], c.end
			}
		}
		err = use(values)
	}
	return cmp.Or(err, rows.Err())
}

// cell adds one column of a row to a buffer.
type cell struct {
	buffer *[]byte
	end    int
	null   bool
}

func (c *cell) Scan(src any) error {
	b := *c.buffer
	switch v := src.(type) {
	case nil:
	case []byte:
		b = append(b, v...)
	case string:
		b = append(b, v...)
	case int64:
		b = strconv.AppendInt(b, v, 10)
	case float64:
		b = strconv.AppendFloat(b, v, 'g', -1, 64)
	default:
		b = fmt.Append(b, v)
	}
	*c.buffer, c.end, c.null = b, len(b), src == nil
	return nil
}

func (d *database) selectList(columns []Column) string {
	list := make([]string, len(columns))
	for i, c := range columns {
		list[i] = fmt.Sprintf("%s AS kfka_%d", d.selecting(c), i) // so that ORDER BY still means the column
	}
	return "SELECT " + strings.Join(list, ", ")
}
