package transfer

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"reflect"
	"regexp"
	"strconv"
	"strings"

	"github.com/kfka-go/eventlog/migrations"
)

// quirks refuse what a database would change, although the value fits its column's kind.
var quirks = map[migrations.Dialect]func(Value, Column) error{
	migrations.MySQL:    mysqlQuirks,
	migrations.Postgres: postgresQuirks,
	migrations.SQLite:   sqliteQuirks,
}

var fixedPoint = regexp.MustCompile(`\((\d+),(\d+)\)`)

func mysqlQuirks(v Value, c Column) (err error) {
	is := func(name string) bool { return strings.HasPrefix(c.declared, name) }
	switch {
	case is("binary") && len(v) < c.Size, is("char") && bytes.HasSuffix(v, []byte(" ")), is("year") && len(v) != 4 && string(v) != "0":
		err = errInexact
	case is("enum") && !strings.Contains(c.declared, "'"+strings.ReplaceAll(strings.ToLower(string(v)), "'", "''")+"'"):
		err = errors.New("is none of the column's values")
	case c.Kind == Float && (isNaN(v) || strings.HasSuffix(string(v), "Inf")):
		err = errInexact
	case c.Kind == Float && strings.Contains(c.declared, ","):
		digits := fixedPoint.FindStringSubmatch(c.declared)
		size, _ := strconv.Atoi(digits[1])
		scale, _ := strconv.Atoi(digits[2])
		f, _ := strconv.ParseFloat(string(v), 64)
		_, err = fitDecimal(strconv.FormatFloat(f, 'f', -1, 8*c.Size), Column{Size: size, Scale: scale})
	case c.Kind == JSON: // it keeps numbers in 64 bits
		decoder := json.NewDecoder(bytes.NewReader(v))
		decoder.UseNumber()
		for token, end := decoder.Token(); end == nil && err == nil; token, end = decoder.Token() {
			if n, ok := token.(json.Number); ok {
				if _, notWhole := strconv.ParseUint(strings.TrimPrefix(string(n), "-"), 10, 63); notWhole != nil {
					_, err = fitFloat(string(n), Column{})
				}
			}
		}
	}
	if err != nil {
		return fmt.Errorf("%.60q %w", v, err)
	}
	return nil
}

func isNaN(v Value) bool {
	f, _ := strconv.ParseFloat(string(v), 64)
	return math.IsNaN(f)
}

func postgresQuirks(v Value, c Column) error {
	if c.Kind == Text && bytes.IndexByte(v, 0) >= 0 {
		return errors.New("holds a NUL, which PostgreSQL's text cannot")
	}
	return nil
}

// SQLite turns what looks like a number into one, unless the column's type has one of these in its name.
var keepsText = regexp.MustCompile(`^$|char|clob|text|blob`)

func sqliteQuirks(v Value, c Column) (err error) {
	switch {
	case c.Kind == Float && isNaN(v):
		err = errInexact
	case c.Kind != Decimal && c.Kind != Text && c.Kind != JSON, keepsText.MatchString(c.declared), !numberForm.Match(bytes.TrimSpace(v)):
	default:
		stored, notWhole := fit(v, Column{Kind: Int})
		if notWhole != nil {
			stored, err = fit(v, Column{Kind: Float})
		}
		if err != nil || c.Kind == Text && !bytes.Equal(stored, v) {
			err = errInexact
		}
	}
	if err != nil {
		return fmt.Errorf("%.60q %w", v, err)
	}
	return nil
}

// sameValue allows for databases that spell JSON their own way.
func sameValue(a, b Value, c Column) bool {
	if c.Kind == JSON && a != nil && b != nil {
		return reflect.DeepEqual(exactJSON(a), exactJSON(b))
	}
	return (a == nil) == (b == nil) && bytes.Equal(a, b)
}

var jsonToken = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|-?\d[\d.eE+-]*`)

// exactJSON decodes with each number in one spelling, and all its digits.
func exactJSON(v Value) (tree any) {
	decoder := json.NewDecoder(bytes.NewReader(jsonToken.ReplaceAllFunc(v, func(token []byte) []byte {
		if sign, whole, fraction, err := plainDigits(string(token)); err == nil {
			return []byte(spell(sign, whole, fraction))
		}
		return token
	})))
	decoder.UseNumber()
	if decoder.Decode(&tree) != nil {
		return string(v)
	}
	return tree
}
