// Package data is what passes from a source to a sink: schemas, rows and values, with the
// rules for when a value fits a column and when two are the same.
package data

import (
	"fmt"
	"slices"
	"strings"
)

// Kind is what a column holds, and so how its values are spelled.
type Kind uint8

// The kinds. Every value is text in one form, which is exact for all of them.
const (
	Text      Kind = iota // UTF-8
	Bytes                 // as they are
	Bool                  // 1 or 0
	Int                   // -12
	Uint                  // 18446744073709551615
	Decimal               // -12.50
	Float                 // 1.5e-07
	Date                  // 2006-01-02
	TimeOfDay             // 15:04:05.999999
	DateTime              // 2006-01-02 15:04:05.999999, with no zone
	Instant               // the same, in UTC
	JSON
	UUID
	// Absent is the kind of a NULL that stands for a field which a JSON object lacks.
	Absent
)

// IsNumber reports whether values of the kind are numbers.
func (k Kind) IsNumber() bool { return k >= Int && k <= Float }

// IsTemporal reports whether values of the kind are dates or times.
func (k Kind) IsTemporal() bool { return k >= Date && k <= Instant }

// Column describes one value of each row.
type Column struct {
	Name string
	Kind Kind
	// Size is the bytes of a number, the digits of a Decimal, the characters of a
	// Text or the length of Bytes; 0 is the largest.
	Size int
	// Scale is the digits after the point, of a Decimal with a Size or of seconds.
	Scale   int
	NotNull bool
	Comment string
	Traits
}

// Traits are what the built-in sources and sinks know of a column besides. Others leave them zero.
type Traits struct {
	// Optional says that a sink need not have the column, or show it, as long as its values are NULL.
	Optional bool
	// Untyped text, as of a CSV file, may stand for a value of any kind.
	Untyped bool
	// Mixed says that a JSON column holds values of several kinds, so that a string in it is text.
	Mixed bool
	// LooksLike is "hex" or "base64" for a file's text that may stand for bytes.
	LooksLike string

	// Family is the make of the column's database. Type is the column's type there, or empty for a query's.
	// BaseType is the same without a domain, or else what the driver says of a query's column.
	Family, Type, BaseType string
	Collation              string
	// FoldsText says that the collation takes some different texts for the same.
	FoldsText bool
	// The database computes a Generated column, fills a column that HasDefault, and lets no update set a Fixed column.
	Generated, HasDefault, Fixed bool
	// Counter names the sequence that fills the column.
	Counter string
	// KeyPrefix is how many characters of the column the primary key has, or 0 for all.
	KeyPrefix int
}

// Index is a secondary index of a table.
type Index struct {
	Columns []string
	Unique  bool
	// Prefixes, unless nil, has for each column how many of its characters are indexed, or 0 for all.
	Prefixes []int
}

// Schema describes a source's rows.
type Schema struct {
	// Origin names the source, the same in every run, and holds no secret.
	Origin  string
	Columns []Column
	Key     []string
	Indexes []Index
	Comment string
	// Rows is an estimate of the number of rows, or 0.
	Rows int64
}

// Find returns the place of a column. Letter case counts only where it tells two apart.
func (s Schema) Find(name string) (int, error) {
	if i := slices.IndexFunc(s.Columns, func(c Column) bool { return c.Name == name }); i >= 0 {
		return i, nil
	}
	isAlike := func(c Column) bool { return strings.EqualFold(c.Name, name) }
	i := slices.IndexFunc(s.Columns, isAlike)
	switch {
	case i < 0:
		return -1, fmt.Errorf("%s has no column %q, only %q", s.Origin, name, Names(s.Columns))
	case slices.ContainsFunc(s.Columns[i+1:], isAlike):
		return -1, fmt.Errorf("%s has several columns that %q could mean: %q", s.Origin, name, Names(s.Columns))
	}
	return i, nil
}

// Has reports whether a column has the name, in any letter case.
func Has(columns []Column, name string) bool {
	return slices.ContainsFunc(columns, func(c Column) bool { return strings.EqualFold(c.Name, name) })
}

// FindAll returns the places of the columns.
func FindAll(s Schema, names []string) (places []int, err error) {
	for _, name := range names {
		place, err := s.Find(name)
		if err != nil {
			return nil, err
		}
		places = append(places, place)
	}
	return places, nil
}

// Names returns the names of the columns.
func Names(columns []Column) (names []string) {
	for _, c := range columns {
		names = append(names, c.Name)
	}
	return names
}

// Pick returns the items at these places.
func Pick[T Column | Value](items []T, places []int) []T {
	picked := make([]T, len(places))
	for n, i := range places {
		picked[n] = items[i]
	}
	return picked
}

// Describe names a row for people, by its key if it has one.
func Describe(s Schema, row Row) string {
	key, _ := FindAll(s, s.Key)
	if len(key) == 0 || row.Values == nil {
		return fmt.Sprint("row ", row.Number)
	}
	var parts []string
	for _, i := range key {
		parts = append(parts, fmt.Sprintf("%s = %.60q", s.Columns[i].Name, row.Values[i]))
	}
	return "the row with " + strings.Join(parts, ", ")
}
