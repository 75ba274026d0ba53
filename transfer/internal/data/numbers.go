package data

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/big"
	"regexp"
	"strconv"
	"strings"
)

var numberForm = regexp.MustCompile(`^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,3})?$`)

// LooksLikeNumber reports whether a database could take the text for a number.
func LooksLikeNumber(v Value) bool { return numberForm.MatchString(strings.TrimSpace(string(v))) }

// number has its digits before and after the point, without needless zeros.
type number struct{ sign, whole, fraction string }

func parseNumber(s string) (n number, err error) {
	if !numberForm.MatchString(s) {
		return n, errors.New("is not a number of the form -1234.5, with a point and no grouping")
	}
	if strings.ContainsAny(s, "eE") {
		exact, _ := new(big.Rat).SetString(s)
		digits, _ := exact.FloatPrec()
		s = exact.FloatString(digits)
	}
	whole, fraction, _ := strings.Cut(strings.TrimLeft(s, "+-"), ".")
	n.whole, n.fraction = strings.TrimLeft(whole, "0"), strings.TrimRight(fraction, "0")
	if s[0] == '-' && n.whole+n.fraction != "" {
		n.sign = "-"
	}
	return n, nil
}

func (n number) String() string {
	return strings.TrimSuffix(n.sign+cmp.Or(n.whole, "0")+"."+n.fraction, ".")
}

func fitInteger(s string, c *Column) (string, error) {
	bits := 8 * cmp.Or(c.Size, 8)
	if n, err := strconv.ParseInt(s, 10, bits); err == nil && (n >= 0 || c.Kind == Int) {
		return strconv.FormatInt(n, 10), nil
	}
	n, err := parseNumber(s)
	if err != nil || n.fraction != "" {
		return "", cmp.Or(err, ErrInexact)
	}
	if c.Kind == Uint {
		_, err = strconv.ParseUint(n.String(), 10, bits)
	} else {
		_, err = strconv.ParseInt(n.String(), 10, bits)
	}
	if err != nil {
		return "", errors.New("is outside the column's range")
	}
	return n.String(), nil
}

// fitDecimal allows for a scale below 0 or above the size, as PostgreSQL does.
func fitDecimal(s string, c *Column) (string, error) {
	n, err := parseNumber(s)
	if err != nil {
		return "", err
	}
	if c.Size == 0 {
		if !strings.ContainsAny(s, "eE") {
			_, n.fraction, _ = strings.Cut(s, ".") // where no scale is fixed, 1.50 stays 1.50
		}
		return n.String(), nil
	}
	// The digits that are not zero lie between these powers of ten.
	lowest, highest := -len(n.fraction), len(n.whole)
	if n.fraction == "" {
		lowest = len(n.whole) - len(strings.TrimRight(n.whole, "0"))
	}
	if n.whole == "" {
		highest = len(strings.TrimLeft(n.fraction, "0")) - len(n.fraction)
	}
	if n != (number{}) && (lowest < -c.Scale || highest > c.Size-c.Scale) {
		return "", fmt.Errorf("does not fit %d digits, %d of them after the point", c.Size, c.Scale)
	}
	n.fraction += strings.Repeat("0", max(c.Scale-len(n.fraction), 0))
	return n.String(), nil
}

// fitFloat takes a number that comes back the same when the float is printed, at either width.
func fitFloat(s string, c *Column) (string, error) {
	bits := 8 * cmp.Or(c.Size, 8)
	f, err := strconv.ParseFloat(s, bits)
	if err != nil {
		return "", errors.New("is not a number of the form -1234.5, or is outside the column's range")
	}
	spelled := strconv.FormatFloat(f, 'g', -1, 64)
	if spelled == s || math.IsNaN(f) || math.IsInf(f, 0) {
		return spelled, nil
	}
	given, err := parseNumber(s)
	wide, _ := parseNumber(spelled)
	narrow, _ := parseNumber(strconv.FormatFloat(f, 'g', -1, bits))
	if err != nil || given != wide && given != narrow {
		return "", cmp.Or(err, ErrInexact)
	}
	return spelled, nil
}
