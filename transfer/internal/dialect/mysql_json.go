package dialect

import (
	"bytes"
	"math"
	"strconv"
	"strings"

	"github.com/kfka-go/eventlog/transfer/internal/data"
)

// MySQL's parser of JSON rounds twice, and so reads about one float in seven as its neighbour: also floats
// that it has printed itself. So each float is sent in a spelling that this parser and an exact parser both get right.

// checkMySQLJSON knows that numbers are kept in 64 bits.
func checkMySQLJSON(v data.Value) error {
	for _, number := range data.JSONNumbers(v) {
		if isInteger(number) {
			continue
		}
		_, err := data.Fit(number, &data.Column{Kind: data.Float})
		if _, isSpelled := spellForMySQL(number); err != nil || !isSpelled {
			return data.ErrInexact
		}
	}
	return checkUniqueNames(v)
}

func isInteger(number []byte) bool {
	_, notSigned := strconv.ParseInt(string(number), 10, 64)
	_, notUnsigned := strconv.ParseUint(string(number), 10, 64)
	return notSigned == nil || notUnsigned == nil
}

// withExactFloats takes JSON that has passed [checkMySQLJSON].
func withExactFloats(v data.Value) data.Value {
	return data.ReplaceJSONNumbers(v, func(number []byte) []byte {
		if isInteger(number) {
			return number
		}
		spelling, _ := spellForMySQL(number)
		return spelling
	})
}

// spellForMySQL tries ever more digits of a float, without a point, and with ever more zeros after them.
func spellForMySQL(number []byte) (spelling []byte, ok bool) {
	const shortest, mostZeros = -1, 280
	f, err := strconv.ParseFloat(string(number), 64)
	if err != nil {
		return number, false
	}
	sign := number[:len(number)-len(bytes.TrimPrefix(number, []byte("-")))]
	f = math.Abs(f)
	for zeros := range mostZeros {
		for _, precision := range []int{shortest, 16, 17, 18, 19, 20} {
			mantissa, power, _ := strings.Cut(strconv.FormatFloat(f, 'e', precision, 64), "e")
			digits := strings.Replace(mantissa, ".", "", 1) + strings.Repeat("0", zeros)
			exponent, _ := strconv.Atoi(power)
			exponent -= len(digits) - 1
			if readAsMySQL(digits, exponent, len(sign) > 0) == f {
				return []byte(string(sign) + digits + "e" + strconv.Itoa(exponent)), true
			}
		}
	}
	return number, false
}

// readAsMySQL gathers digits in an integer while they fit, then in a float, and scales that by a power of ten.
func readAsMySQL(digits string, exponent int, isNegative bool) float64 {
	const leastExponent, uint64Digits = -308, 20
	whole := min(len(digits), uint64Digits)
	integer, err := strconv.ParseUint(digits[:whole], 10, 64)
	for err != nil || isNegative && integer > 1<<63 {
		whole--
		integer, err = strconv.ParseUint(digits[:whole], 10, 64)
	}
	f := float64(integer)
	for _, digit := range digits[whole:] {
		f = float64(f*10) + float64(digit-'0') // the conversion keeps the two steps from being fused
	}
	if exponent < leastExponent {
		f /= powerOfTen(-leastExponent)
		exponent -= leastExponent
	}
	if exponent < 0 {
		return f / powerOfTen(-exponent)
	}
	return f * powerOfTen(exponent)
}

// powerOfTen is the nearest float, which math.Pow10 is not always.
func powerOfTen(n int) float64 {
	power, _ := strconv.ParseFloat("1e"+strconv.Itoa(n), 64)
	return power
}
