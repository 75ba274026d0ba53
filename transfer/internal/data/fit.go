package data

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"regexp"
	"strings"
	"time"
	"unicode/utf8"
	"uuid"

	"github.com/kfka-go/eventlog/internal/app/wire"
)

// DateTimeLayout is how a [DateTime] and an [Instant] are spelled.
const DateTimeLayout = "2006-01-02 15:04:05.999999999"

const (
	dateLength     = len(time.DateOnly)
	dateTimeLength = len(time.DateTime) // without a fraction of a second
)

// ErrInexact says that a column would round, cut or change a value.
var ErrInexact = errors.New("would not be stored exactly")

var (
	clockForm = regexp.MustCompile(`^(-?\d{1,3}):([0-5]\d)(:[0-5]\d)?(\.\d+)?$`)
	truths    = map[string]string{"1": "1", "t": "1", "true": "1", "yes": "1", "0": "0", "f": "0", "false": "0", "no": "0"}
)

// Fit returns v, which is not NULL, as column c spells it, or why c cannot hold it exactly.
// Databases round or cut such values without a word.
func Fit(v Value, c *Column) (Value, error) {
	switch {
	case c.Kind == Text || c.Kind == Bytes || c.Kind == JSON:
		return v, fitText(v, c)
	case plainlyFits(v, c):
		return v, nil
	}
	s, err := fitScalar(string(bytes.TrimSpace(v)), c)
	if err != nil || s == string(v) {
		return v, err
	}
	return Value(s), nil
}

func fitText(v Value, c *Column) error {
	switch {
	case c.Kind != Bytes && !utf8.Valid(v):
		return errors.New("is not valid UTF-8")
	case c.Kind == JSON && !json.Valid(v):
		return errors.New("is not JSON")
	case c.Size > 0 && len(v) > c.Size && (c.Kind == Bytes || utf8.RuneCount(v) > c.Size):
		return fmt.Errorf("is longer than the column's %d", c.Size)
	}
	return nil
}

func fitScalar(s string, c *Column) (string, error) {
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
		return fitClock(s, c)
	default:
		return fitTime(s, c)
	}
}

func fitClock(s string, c *Column) (string, error) {
	parts := clockForm.FindStringSubmatch(s)
	if parts == nil {
		return "", errors.New("is not a time of the form 15:04:05")
	}
	hours, minutes := parts[1], parts[2]
	seconds := cmp.Or(parts[3], ":00")
	fraction := strings.TrimRight(parts[4], ".0")
	if len(fraction) > len(".")+c.Scale {
		return "", ErrInexact
	}
	sign := hours[:strings.Count(hours, "-")]
	return fmt.Sprintf("%s%02s:%s%s%s", sign, strings.TrimLeft(hours, "-0"), minutes, seconds, fraction), nil
}

// ParseTime tries first the form in which databases give times, because most times come in that form.
func ParseTime(s string) (time.Time, error) {
	if t, err := time.Parse(DateTimeLayout, s); err == nil {
		return t, nil
	}
	return wire.ParseTime(s)
}

func fitTime(s string, c *Column) (string, error) {
	t, err := ParseTime(s)
	if err != nil {
		return "", errors.New("is not a date or time of the form 2006-01-02 15:04:05")
	}
	t = t.UTC()
	if c.Kind == Date && t.Equal(t.Truncate(24*time.Hour)) {
		return t.Format(time.DateOnly), nil
	}
	if c.Kind == Date || t.Nanosecond()%int(math.Pow10(9-min(c.Scale, 9))) != 0 {
		return "", ErrInexact
	}
	return t.Format(DateTimeLayout), nil
}

// plainlyFits knows, without an allocation, most values that are spelled as they must be already.
func plainlyFits(v Value, c *Column) bool {
	switch c.Kind {
	case Int, Uint:
		return isWholeNumber(v) && len(v) <= surelyFittingDigits[c.Size]
	case Decimal:
		point := len(v) - c.Scale - 1
		isShaped := c.Scale > 0 && point > 0 && point <= c.Size-c.Scale && v[point] == '.'
		return isShaped && isWholeNumber(v[:point]) && isDigits(v[point+1:])
	case Bool:
		return string(v) == "0" || string(v) == "1"
	case Date:
		return isEarlyInMonth(v)
	case DateTime, Instant:
		return len(v) >= dateTimeLength && isEarlyInMonth(v[:dateLength]) && v[dateLength] == ' ' && isClock(v[dateLength+1:], c.Scale)
	default:
		return false
	}
}

// surelyFittingDigits has, for an integer's width in bytes, how many digits always fit.
var surelyFittingDigits = map[int]int{0: 18, 1: 2, 2: 4, 3: 6, 4: 9, 8: 18}

func isDigits(v Value) bool {
	for _, b := range v {
		if b < '0' || b > '9' {
			return false
		}
	}
	return len(v) > 0
}

func isWholeNumber(v Value) bool { return isDigits(v) && (v[0] != '0' || len(v) == 1) }

func isBetween(v Value, low, high string) bool {
	return isDigits(v) && string(v) >= low && string(v) <= high
}

// isEarlyInMonth reports whether v is a date whose day every month has.
func isEarlyInMonth(v Value) bool {
	isShaped := len(v) == dateLength && v[4] == '-' && v[7] == '-'
	return isShaped && isDigits(v[:4]) && isBetween(v[5:7], "01", "12") && isBetween(v[8:], "01", "28")
}

func isClock(v Value, scale int) bool {
	fraction := v[8:]
	if len(fraction) > 0 && (fraction[0] != '.' || !isDigits(fraction[1:]) || len(fraction) > scale+1 || v[len(v)-1] == '0') {
		return false
	}
	isShaped := v[2] == ':' && v[5] == ':'
	return isShaped && isBetween(v[:2], "00", "23") && isBetween(v[3:5], "00", "59") && isBetween(v[6:8], "00", "59")
}
