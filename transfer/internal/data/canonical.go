package data

import (
	"bytes"
	"encoding/json"
	"regexp"
	"strconv"
)

// Canonical returns one spelling for all the spellings that column c takes for the same value. A value that it cannot hold stays as it is.
func Canonical(v Value, c *Column) Value {
	if v == nil || c.Kind == Text || c.Kind == Bytes {
		return v
	}
	switch c.Kind {
	case JSON:
		return canonicalJSON(v)
	case Float:
		if f, err := strconv.ParseFloat(string(v), 64); err == nil {
			if f == 0 { // with either sign
				return Value("0")
			}
			return strconv.AppendFloat(nil, f, 'g', -1, 64)
		}
	case Decimal:
		return canonicalNumber(v)
	default:
		if fitted, err := Fit(v, c); err == nil {
			return fitted
		}
	}
	return v
}

func canonicalNumber(text []byte) []byte {
	if n, err := parseNumber(string(text)); err == nil {
		return []byte(n.String())
	}
	return text
}

// jsonScalar finds strings too, so that it finds no number inside one.
var jsonScalar = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|-?\d[\d.eE+-]*`)

// canonicalJSON sorts the names, and keeps every digit of a number.
func canonicalJSON(v Value) Value {
	decoder := json.NewDecoder(bytes.NewReader(ReplaceJSONNumbers(v, canonicalNumber)))
	decoder.UseNumber()
	var tree any // JSON of any shape
	if decoder.Decode(&tree) != nil {
		return v
	}
	sorted, _ := json.Marshal(tree) // it has come from JSON
	return sorted
}

// JSONNumbers returns the numbers in a JSON text.
func JSONNumbers(v Value) (numbers []Value) {
	for _, scalar := range jsonScalar.FindAll(v, -1) {
		if scalar[0] != '"' {
			numbers = append(numbers, scalar)
		}
	}
	return numbers
}

// ReplaceJSONNumbers returns a JSON text with other spellings of its numbers.
func ReplaceJSONNumbers(v Value, replace func(number []byte) []byte) Value {
	return jsonScalar.ReplaceAllFunc(v, func(scalar []byte) []byte {
		if scalar[0] == '"' {
			return scalar
		}
		return replace(scalar)
	})
}
