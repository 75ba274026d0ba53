package dialect

import (
	"errors"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/kfka-go/eventlog/transfer/internal/data"
)

func (mysql) TakesAsItIs(sink, source *data.Column) bool {
	if sink.Kind == data.JSON { // which can hold decimals that no text gives back
		return false
	}
	isSameName := splitType(sink.BaseType).name == splitType(source.BaseType).name
	// A boolean is a TINYINT, and a date may be zero.
	return sink.Type == source.Type || sink.Kind == data.Bool && source.Kind == data.Int && source.Size == 1 ||
		isSameName && sink.Kind.IsTemporal() && (sink.Scale >= source.Scale || sink.Kind == data.Date)
}

func (mysql) CheckOf(c *data.Column) Check {
	t := splitType(c.BaseType)
	switch {
	case t.name == "binary":
		return inexactIf(func(v data.Value) bool { return len(v) < c.Size })
	case t.name == "char":
		return inexactIf(endsInSpace)
	case t.name == "year":
		return inexactIf(func(v data.Value) bool { return len(v) != 4 && string(v) != "0" })
	case t.name == "enum" || t.name == "set":
		return labelCheck(c.BaseType, t.name == "set")
	case c.Kind == data.Float:
		return mysqlFloatCheck(c, t.arguments)
	case c.Kind == data.JSON:
		return checkMySQLJSON
	}
	return nil
}

var (
	labelForm    = regexp.MustCompile(`'((?:[^']|'')*)'`)
	labelEscapes = strings.NewReplacer(`''`, `'`, `\\`, `\`, `\n`, "\n", `\r`, "\r", `\0`, "\x00")
)

// labelCheck wants labels exactly as they are declared, and the labels of a set in that order.
func labelCheck(declared string, isSet bool) Check {
	var labels []string
	for _, match := range labelForm.FindAllStringSubmatch(declared, -1) {
		labels = append(labels, labelEscapes.Replace(match[1]))
	}
	return func(v data.Value) error {
		given := []string{string(v)}
		if isSet {
			given = strings.Split(string(v), ",")
		}
		if isSet && len(v) == 0 {
			return nil
		}
		left := labels
		for _, label := range given {
			i := slices.Index(left, label)
			if i < 0 {
				return errors.New("is not as the column spells its values: " + declared)
			}
			left = left[i+1:]
		}
		return nil
	}
}

// mysqlFloatCheck takes the digits and the scale of a type such as DOUBLE(6,2), if it has them.
func mysqlFloatCheck(c *data.Column, digitsAndScale []int) Check {
	return func(v data.Value) error {
		f, _ := strconv.ParseFloat(string(v), 64) // it has been fitted
		if math.IsNaN(f) || math.IsInf(f, 0) {
			return data.ErrInexact
		}
		if len(digitsAndScale) < 2 {
			return nil
		}
		asDecimal := data.Column{Kind: data.Decimal, Size: digitsAndScale[0], Scale: digitsAndScale[1]}
		_, err := data.Fit(strconv.AppendFloat(nil, f, 'f', -1, 8*c.Size), &asDecimal)
		return err
	}
}
