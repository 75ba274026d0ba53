package dialect

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/kfka-go/eventlog/transfer/internal/data"
)

const (
	// microsecondScale is the most digits after the point that the databases keep of a second.
	microsecondScale = 6
	// mostDecimalDigits is PostgreSQL's limit for a numeric with a declared size.
	mostDecimalDigits = 1000
	// longestSizedText is the most characters for which PostgreSQL and SQLite get a type with a size.
	longestSizedText = 1 << 20
)

// namedTypes have the same meaning wherever they exist.
var namedTypes = func() map[string]data.Column {
	byName := map[string]data.Column{}
	for _, t := range []struct {
		kind  data.Kind
		size  int
		names string
	}{
		{data.Bool, 0, "bool,boolean"},
		{data.Int, 1, "tinyint"},
		{data.Int, 2, "smallint,int2,year"},
		{data.Int, 3, "mediumint"},
		{data.Int, 4, "int,integer,int4"},
		{data.Int, 8, "bigint,int8"},
		{data.Uint, 8, "u64_text"},
		{data.Decimal, 0, "decimal,numeric,decimal_text"},
		{data.Float, 4, "float,real,float4"},
		{data.Float, 8, "double,double precision,float8"},
		{data.Date, 0, "date"},
		{data.TimeOfDay, 0, "time,time without time zone"},
		{data.DateTime, 0, "datetime,timestamp,timestamp without time zone"},
		{data.Instant, 0, "timestamptz,timestamp with time zone"},
		{data.JSON, 0, "json,jsonb,json_text"},
		{data.UUID, 0, "uuid,uuid_text"},
		{data.Bytes, 0, "binary,varbinary,bytea,blob,tinyblob,mediumblob,longblob"},
	} {
		for name := range strings.SplitSeq(t.names, ",") {
			byName[name] = data.Column{Kind: t.kind, Size: t.size}
		}
	}
	return byName
}()

// typeName is a declared type, taken apart and in lower case.
type typeName struct {
	name      string
	arguments []int
}

var (
	bracketed     = regexp.MustCompile(`(?s)\(.*\)`)
	typeArguments = regexp.MustCompile(`^\(\s*(\d+)\s*(?:,\s*(-?\d+)\s*)?\)$`)
	signedness    = strings.NewReplacer("unsigned", "", "zerofill", "")
)

func splitType(declared string) (t typeName) {
	bare := strings.ToLower(bracketed.ReplaceAllString(declared, " "))
	t.name = strings.Join(strings.Fields(signedness.Replace(bare)), " ")
	for _, text := range typeArguments.FindStringSubmatch(bracketed.FindString(declared)) {
		if n, err := strconv.Atoi(text); err == nil {
			t.arguments = append(t.arguments, n)
		}
	}
	return t
}

// column returns what the type means in any database. Seconds have usualScale unless the type says.
func (t typeName) column(usualScale int) data.Column {
	c := namedTypes[t.name]
	arguments := slices.Concat(t.arguments, []int{0, 0})
	switch {
	case c.Kind == data.Decimal:
		c.Size, c.Scale = arguments[0], arguments[1]
	case c.Kind.IsTemporal() && len(t.arguments) == 0:
		c.Scale = usualScale
	case c.Kind.IsTemporal():
		c.Scale = arguments[0]
	case strings.Contains(t.name, "char") && !strings.Contains(t.name, "["), strings.Contains(t.name, "binary"):
		c.Size = arguments[0]
	}
	return c
}

// sizedType returns name with the column's size, if the size is not above most, and otherwise unsized.
func sizedType(c *data.Column, name, unsized string, most int) string {
	if c.Size > 0 && c.Size <= most {
		return fmt.Sprintf("%s(%d)", name, c.Size)
	}
	return unsized
}

// decimalType is [sizedType] for a Decimal. Its scale is from 0 to its digits, as every database allows.
func decimalType(c *data.Column, name, unsized string, mostDigits, largestScale int) string {
	scale := max(c.Scale, 0)
	digits := max(c.Size-c.Scale, 0) + scale
	if c.Size > 0 && digits <= mostDigits && scale <= largestScale {
		return fmt.Sprintf("%s(%d,%d)", name, digits, scale)
	}
	return unsized
}

func withSeconds(c *data.Column, name string) string {
	return fmt.Sprintf("%s(%d)", name, min(c.Scale, microsecondScale))
}

// bytesOf returns the width of a number.
func bytesOf(c *data.Column) int { return min(cmp.Or(c.Size, 8), 8) }
