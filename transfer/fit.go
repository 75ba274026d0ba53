package transfer

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/google/uuid"

	"github.com/kfka-go/eventlog/internal/app/wire"
)

const dateTimeLayout = "2006-01-02 15:04:05.999999999"

var (
	numberForm = regexp.MustCompile(`^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,3})?$`)
	clockForm  = regexp.MustCompile(`^(-?\d{1,3}:[0-5]\d)(:[0-5]\d)?(\.\d+)?$`)
	truths     = map[string]string{"1": "1", "t": "1", "true": "1", "yes": "1", "0": "0", "f": "0", "false": "0", "no": "0"}

	errInexact = errors.New("would not be stored exactly")
)

// fit returns v as column c spells it, or why c cannot hold it exactly. Databases
// round or cut such values without a word.
func fit(v Value, c Column) (Value, error) {
	if v == nil && c.NotNull {
		return nil, errors.New("is NULL, which the column does not allow")
	}
	if v == nil {
		return nil, nil
	}
	if c.Kind == Text || c.Kind == Bytes || c.Kind == JSON {
		return v, fitText(v, c)
	}
	s, err := fitScalar(string(bytes.TrimSpace(v)), c)
	if err != nil {
		return nil, fmt.Errorf("%.60q %w", v, err)
	}
	if s == string(v) {
		return v, nil
	}
	return Value(s), nil
}

func fitText(v Value, c Column) error {
	switch {
	case c.Kind != Bytes && !utf8.Valid(v):
		return errors.New("is not valid UTF-8")
	case c.Kind == JSON && !json.Valid(v):
		return fmt.Errorf("%.60q is not JSON", v)
	case c.Size > 0 && len(v) > c.Size && (c.Kind == Bytes || utf8.RuneCount(v) > c.Size):
		return fmt.Errorf("is longer than the column's %d", c.Size)
	}
	return nil
}

func fitScalar(s string, c Column) (string, error) {
	switch c.Kind {
	case Bool:
		if truth, ok := truths[strings.ToLower(s)]; ok {
			return truth, nil
		}
		return "", errors.New("is not true or false")
	case Int, Uint:
		return fitInteger(s, c)
	case Decimal:
		return fitDecimal(s, c)
	case Float:
		return fitFloat(s, c)
	case UUID:
		id, err := uuid.Parse(s)
		if err != nil {
			return "", errors.New("is not a UUID")
		}
		return id.String(), nil
	case TimeOfDay:
		parts := clockForm.FindStringSubmatch(s)
		if parts == nil {
			return "", errors.New("is not a time of the form 15:04:05")
		}
		fraction := strings.TrimRight(parts[3], ".0")
		if len(fraction) > c.Scale+1 {
			return "", errInexact
		}
		return parts[1] + (parts[2] + ":00")[:3] + fraction, nil
	default:
		return fitTime(s, c)
	}
}

// parseTime tries first the form in which databases give times, because that is most.
func parseTime(s string) (time.Time, error) {
	if t, err := time.Parse(dateTimeLayout, s); err == nil {
		return t, nil
	}
	return wire.ParseTime(s)
}

func fitTime(s string, c Column) (string, error) {
	t, err := parseTime(s)
	if err != nil {
		return "", errors.New("is not a date or time of the form 2006-01-02 15:04:05")
	}
	if t = t.UTC(); c.Kind == Date && t.Equal(t.Truncate(24*time.Hour)) {
		return t.Format(time.DateOnly), nil
	}
	if c.Kind == Date || t.Nanosecond()%int(math.Pow10(9-min(c.Scale, 9))) != 0 {
		return "", errInexact
	}
	return t.Format(dateTimeLayout), nil
}

// plainDigits returns a number's digits before and after the point, without needless zeros.
func plainDigits(s string) (sign, whole, fraction string, err error) {
	if strings.Trim(s, "0123456789") != "." || len(s) == 1 { // all but the common form
		if !numberForm.MatchString(s) {
			return "", "", "", errors.New("is not a number of the form -1234.5, with a point and no grouping")
		}
		if strings.ContainsAny(s, "eE") {
			exact, _ := new(big.Rat).SetString(s)
			digits, _ := exact.FloatPrec()
			s = exact.FloatString(digits)
		}
	}
	whole, fraction, _ = strings.Cut(strings.TrimLeft(s, "+-"), ".")
	if whole, fraction = strings.TrimLeft(whole, "0"), strings.TrimRight(fraction, "0"); s[0] == '-' && len(whole)+len(fraction) > 0 {
		sign = "-"
	}
	return sign, whole, fraction, nil
}

func spell(sign, whole, fraction string) string {
	return strings.TrimSuffix(sign+cmp.Or(whole, "0")+"."+fraction, ".")
}

func fitInteger(s string, c Column) (string, error) {
	bits := 8 * cmp.Or(c.Size, 8)
	if _, err := strconv.ParseInt(s, 10, bits); err == nil && s[0] > '0' {
		return s, nil
	}
	sign, whole, fraction, err := plainDigits(s)
	if err != nil || fraction != "" {
		return "", cmp.Or(err, errInexact)
	}
	if s = spell(sign, whole, ""); c.Kind == Uint {
		_, err = strconv.ParseUint(s, 10, bits)
	} else {
		_, err = strconv.ParseInt(s, 10, bits)
	}
	if err != nil {
		return "", errors.New("is outside the column's range")
	}
	return s, nil
}

func fitDecimal(s string, c Column) (string, error) {
	sign, whole, fraction, err := plainDigits(s)
	switch {
	case err != nil:
		return "", err
	case c.Size == 0 && !strings.ContainsAny(s, "eE+"):
		_, given, _ := strings.Cut(s, ".") // where no scale is fixed, 1.50 stays 1.50
		return spell(sign, whole, given), nil
	case c.Size == 0:
		return spell(sign, whole, fraction), nil
	case len(fraction) > c.Scale || len(whole) > c.Size-c.Scale:
		return "", fmt.Errorf("does not fit %d digits, %d of them after the point", c.Size, c.Scale)
	}
	return spell(sign, whole, fraction+strings.Repeat("0", c.Scale-len(fraction))), nil
}

// fitFloat takes a number that comes back the same when the float is printed, at either width.
func fitFloat(s string, c Column) (string, error) {
	f, err := strconv.ParseFloat(s, 8*cmp.Or(c.Size, 8))
	if err != nil {
		return "", errors.New("is not a number of the form -1234.5, or is outside the column's range")
	}
	spelled := strconv.FormatFloat(f, 'g', -1, 64)
	if spelled == s || math.IsNaN(f) || math.IsInf(f, 0) {
		return spelled, nil
	}
	plain := func(s string) string {
		sign, whole, fraction, _ := plainDigits(s)
		return spell(sign, whole, fraction)
	}
	if given := plain(s); given != plain(spelled) && given != plain(strconv.FormatFloat(f, 'g', -1, 8*cmp.Or(c.Size, 8))) {
		return "", errInexact
	}
	return spelled, nil
}
