package source

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/kfka-go/eventlog/transfer/internal/data"
)

const (
	sampledRecords = 200
	// mostTitles is how many lines above the header are looked past.
	mostTitles = 20
	// shownColumns is how many columns of each layout an error shows.
	shownColumns = 6
	// sureSigns is how many of the four signs of titles above a header are taken as proof.
	sureSigns = 3
)

// layout is one way to read a CSV file.
type layout struct {
	separator byte
	header    record
	rows      []record // the first few
	// isSure is false where only a guess could tell the header from a row.
	isSure bool
}

// layouter finds the ways to read the start of a file.
type layouter struct {
	separators []byte
	headerLine int // 0 if it is not given
	// sample returns the first records that are not blank.
	sample func(separator byte) []record
}

// choose returns the one layout that fits, or an error that shows the several that fit.
func (l layouter) choose() (layout, error) {
	var all []layout
	for _, separator := range l.separators {
		all = append(all, l.layoutsWith(separator)...)
	}
	all = preferred(preferred(all, layout.splitsRows), func(l layout) bool { return l.isSure })
	switch {
	case len(all) == 0:
		return l.fallback()
	case len(all) == 1 && all[0].isSure:
		return all[0], nil
	}
	message := "the file can be read in more than one way; say which:"
	for _, l := range all {
		message += fmt.Sprintf("\n  with %s, its columns are %.40q", l.flags(), l.header.cells[:min(l.header.width(), shownColumns)])
	}
	return layout{}, errors.New(message)
}

// preferred returns the layouts that pass the test, or all if none does.
func preferred(all []layout, test func(layout) bool) []layout {
	if !slices.ContainsFunc(all, test) {
		return all
	}
	return slices.DeleteFunc(all, func(l layout) bool { return !test(l) })
}

func (l layout) flags() string {
	separator := strings.ReplaceAll("'"+string(l.separator)+"'", "'\t'", "tab")
	if l.header.width() == 1 {
		return fmt.Sprint("--header-line ", l.header.line)
	}
	return fmt.Sprint("--separator ", separator, " --header-line ", l.header.line)
}

func (l layout) countRows(test func(record) bool) (n int) {
	for _, row := range l.rows {
		if test(row) {
			n++
		}
	}
	return n
}

func (l layout) splitsRows() bool {
	return l.countRows(func(r record) bool { return len(r.cells) > 1 }) > 0
}

// fits reports whether the header has several columns, and most rows no more. A few wider rows are bad rows.
func (l layout) fits() bool {
	width := l.header.width()
	return l.header.err == nil && width > 1 && 2*l.countRows(func(r record) bool { return r.width() > width }) <= len(l.rows)
}

// layoutsWith returns none if the separator makes no table of the file.
func (l layouter) layoutsWith(separator byte) []layout {
	records := l.sample(separator)
	at := func(i int) layout { return layout{separator: separator, header: records[i], rows: records[i+1:]} }
	for i := range min(len(records), mostTitles) {
		found := at(i)
		isTable := 2*found.countRows(func(r record) bool { return len(r.cells) > 1 }) >= len(found.rows)
		switch {
		case l.headerLine > 0 && i > 0:
			return nil
		case !found.fits() || i > 0 && !isTable:
			continue
		case l.headerLine > 0:
		case i > 0 && !found.isBelowTitles(records[:i]):
			return []layout{at(0), found}
		case len(found.rows) > 0 && at(i+1).rivals(found):
			return []layout{found, at(i + 1)}
		}
		found.isSure = true
		return []layout{found}
	}
	return nil
}

func hasDigit(cell data.Value) bool { return bytes.ContainsAny(cell, "0123456789") }

// headsNumbers reports whether some column has a word in the header, and a digit in every row.
func (l layout) headsNumbers() bool {
	for i, name := range l.header.cells {
		withDigits := l.countRows(func(r record) bool { return i < len(r.cells) && hasDigit(r.cells[i]) })
		withText := l.countRows(func(r record) bool { return i < len(r.cells) && r.cells[i] != nil })
		if name != nil && !hasDigit(name) && withDigits > 0 && withDigits == withText {
			return true
		}
	}
	return false
}

// isBelowTitles reports whether the records above the header are plainly no part of the table.
func (l layout) isBelowTitles(above []record) bool {
	hasWord := slices.ContainsFunc(l.header.cells, func(cell data.Value) bool { return cell != nil && !hasDigit(cell) })
	last := above[len(above)-1]
	areSingle := !slices.ContainsFunc(above, func(r record) bool { return r.width() > 1 })
	isPadded := areSingle && len(last.cells) >= l.header.width()
	isSetApart := l.header.line > last.lastLine+1
	signs := 0
	for _, holds := range []bool{areSingle, isSetApart, l.headsNumbers(), !isSpaced(l.header)} { // prose has spaces after its commas
		if holds {
			signs++
		}
	}
	return hasWord && (isPadded || signs >= sureSigns)
}

// rivals reports whether the first row of another layout looks as much like a header as the line above it.
func (l layout) rivals(above layout) bool {
	names := l.header.cells[:l.header.width()]
	isAllWords := !slices.ContainsFunc(names, func(cell data.Value) bool { return cell == nil || hasDigit(cell) })
	isSpacedApart := isSpaced(above.header) && !isSpaced(l.header) || l.header.line > above.header.lastLine+1
	return isAllWords && l.fits() && len(l.rows) > 0 && (l.headsNumbers() || isSpacedApart)
}

// isSpaced reports whether a space follows the separator, as in "id, name".
func isSpaced(r record) bool { return len(r.cells) > 1 && bytes.HasPrefix(r.cells[1], []byte(" ")) }

// fallback takes the first line for the header: of one column, or of too few for the rows, which then say so.
func (l layouter) fallback() (layout, error) {
	for _, separator := range append(slices.Clip(l.separators), noSeparator) {
		records := l.sample(separator)
		if len(records) == 0 {
			continue
		}
		if header := records[0]; separator == noSeparator || len(header.cells) > 1 && header.err == nil {
			return layout{separator: separator, header: header, rows: records[1:]}, header.err
		}
	}
	return layout{}, errors.New("the file has no header")
}
