package dialect

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/kfka-go/eventlog/transfer/internal/data"
)

func (postgres) TakesAsItIs(sink, source *data.Column) bool {
	// These may be infinite, before Christ or not a number.
	holdsAll := sink.Kind.IsTemporal() && sink.Scale >= source.Scale || sink.Kind == data.Decimal && sink.Size == 0
	return source.Type != "" && sink.BaseType == source.BaseType || sink.Kind == source.Kind && holdsAll
}

func (postgres) CheckOf(c *data.Column) Check {
	switch name := splitType(c.BaseType).name; {
	case name == "jsonb":
		return checkJSONB
	case c.Kind == data.TimeOfDay:
		return inexactIf(func(v data.Value) bool { return v[2] != ':' || string(v) > "24:00:00" })
	case c.Kind != data.Text:
		return nil
	case name == "money":
		return inexactIf(func(v data.Value) bool { return !moneyForm.Match(v) })
	case lossyFormOf(c) != nil:
		form := lossyFormOf(c)
		return inexactIf(func(v data.Value) bool { return form.Match(v) })
	case name == "character" || name == "bpchar":
		return func(v data.Value) error { return errors.Join(checkNoNUL(v), inexactIf(endsInSpace)(v)) }
	}
	return checkNoNUL
}

// The server passes over commas anywhere in an amount, so it would read 12,50 as 1250.
var moneyForm = regexp.MustCompile(`^\s*[-$]*(\d{1,3}(,\d{3})+|\d*)(\.\d*)?\s*$`)

const (
	belowMicroseconds = `\.\d{6}\d*[1-9]`
	zoneAfterTime     = `:\d\d(\.\d+)?\s*([-+]\d|Z|[A-Z]{3})`
)

// lossyForms has what the server drops without a word from a text, for the types that match each pattern.
var lossyForms = []struct{ types, form *regexp.Regexp }{
	{regexp.MustCompile(`^date(\[|(multi)?range)`), regexp.MustCompile(`:`)},
	{regexp.MustCompile(`without time zone\[|^ts(multi)?range`), regexp.MustCompile(zoneAfterTime + "|" + belowMicroseconds)},
	{regexp.MustCompile(`^interval|with time zone|^tstz(multi)?range`), regexp.MustCompile(belowMicroseconds)},
	{regexp.MustCompile(`^oid`), regexp.MustCompile(`-`)},
}

func lossyFormOf(c *data.Column) *regexp.Regexp {
	for _, lossy := range lossyForms {
		if lossy.types.MatchString(c.BaseType) {
			return lossy.form
		}
	}
	return nil
}

var escapedNUL = regexp.MustCompile(`[^\\](\\\\)*\\u0000`)

func checkJSONB(v data.Value) error {
	if bytes.Contains(v, []byte(`\u0000`)) && escapedNUL.Match(v) {
		return errors.New("holds a NUL, which jsonb cannot")
	}
	return checkUniqueNames(v)
}

func checkNoNUL(v data.Value) error {
	if bytes.IndexByte(v, 0) >= 0 {
		return errors.New("holds a NUL, which PostgreSQL's text cannot")
	}
	return nil
}

// widerTypes hold what the types of their keys would cut or round, and can be cast from those types.
var widerTypes = map[string]string{"name": "text", `"char"`: "text", "money": "numeric"}

// unsizedTypes turns the types of text and of bits into types that hold any length.
var unsizedTypes = strings.NewReplacer("character varying", "text", "character", "text", "bit varying", "varbit", "bit", "varbit")

// respells is true for the types that travel as text, but are no text types.
func (postgres) respells(c *data.Column) bool {
	return c.Kind == data.Text && !slices.Contains([]string{"text", "character", "character varying"}, splitType(c.BaseType).name)
}

// respell compares what the column would hold with what a wider type does, such as numeric[] beside numeric(5,2)[].
func (postgres) respell(ctx context.Context, s *Session, c *data.Column, values []data.Value) ([]data.Value, error) {
	name := splitType(c.BaseType).name
	given, wider := "v", bracketed.ReplaceAllString(c.BaseType, "")
	isSame := "true"
	switch {
	case name == "money":
		given = "translate(v, '$,', '')"
		fallthrough
	case widerTypes[name] != "":
		isSame = fmt.Sprintf("v::%s::%s = %s::%[2]s", c.BaseType, widerTypes[name], given)
	case c.BaseType == "real[]" || c.BaseType == "double precision[]":
		isSame = fmt.Sprintf("v::%s::text::numeric[] = v::numeric[]", c.BaseType)
	case strings.HasPrefix(name, "interval"):
		isSame = fmt.Sprintf("v::interval::%s = v::interval", c.BaseType)
	case wider != c.BaseType:
		wider = unsizedTypes.Replace(wider)
		isSame = fmt.Sprintf("v::%s::%s = v::%[2]s", c.BaseType, wider)
	}
	texts := make([]*string, len(values))
	for i, v := range values {
		if v != nil {
			texts[i] = new(string(v))
		}
	}
	const respelling = "SELECT v::%s::text, COALESCE(%s, true)::int FROM unnest($1::text[]) WITH ORDINALITY u (v, n) ORDER BY n"
	query := fmt.Sprintf(respelling, c.BaseType, isSame)
	respelled := make([]data.Value, 0, len(values))
	err := s.scan(ctx, query, []any{texts}, nil, func(row data.Row) error {
		if string(row.Values[1]) != "1" {
			return fmt.Errorf("%w: column %q would hold %.60q", ErrChanged, c.Name, row.Values[0])
		}
		respelled = append(respelled, row.Values[0])
		return nil
	})
	return respelled, err
}
