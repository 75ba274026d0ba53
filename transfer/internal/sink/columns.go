package sink

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/kfka-go/eventlog/transfer/internal/data"
	"github.com/kfka-go/eventlog/transfer/internal/dialect"
)

// columnMap turns a source's rows into those of a table.
type columnMap struct {
	pairs []pair
	// schema has the table's columns in the order of the pairs, and its key and indexes as far as the pairs cover them.
	schema data.Schema
	key    []int // the places of the key's columns
	// lacking are the source's optional columns that the table does not have, by their places.
	lacking map[int]string
}

// pair is a column of the source, and the table's column of that name.
type pair struct {
	place        int // in the source's rows
	source, sink data.Column
	// isAsItIs says that values pass unchecked, between columns of one make of database.
	isAsItIs bool
	check    dialect.Check
}

func newColumnMap(db *dialect.DB, source, table data.Schema) (*columnMap, error) {
	m := &columnMap{schema: table, lacking: map[int]string{}}
	filled := map[string]string{}
	for place, from := range source.Columns {
		if from.Optional && !data.Has(table.Columns, from.Name) {
			m.lacking[place] = from.Name
			continue
		}
		i, err := table.Find(from.Name)
		if err != nil {
			return nil, err
		}
		to := table.Columns[i]
		if other, isTaken := filled[to.Name]; isTaken {
			return nil, fmt.Errorf("both %q and %q would go into the column %q", other, from.Name, to.Name)
		}
		if from.LooksLike != "" && to.Kind == data.Bytes {
			const ambiguous = "column %q may spell bytes in %s, or be text; say which, with --binary %[1]s=%s or --binary %[1]s=text"
			return nil, fmt.Errorf(ambiguous, from.Name, from.LooksLike)
		}
		filled[to.Name] = from.Name
		p := pair{place: place, source: from, sink: to, isAsItIs: from.Family == to.Family && db.TakesAsItIs(&to, &from)}
		p.check = db.CheckOf(&p.sink)
		m.pairs = append(m.pairs, p)
	}
	for _, c := range table.Columns {
		if _, isFilled := filled[c.Name]; !isFilled && c.NotNull && !c.HasDefault && !c.Generated {
			return nil, fmt.Errorf("its column %q needs a value, and the source has no column of that name", c.Name)
		}
	}
	return m.without(func(*data.Column) bool { return false }), nil
}

// without returns a map that leaves some of the table's columns out.
func (m *columnMap) without(isLeftOut func(*data.Column) bool) *columnMap {
	kept := &columnMap{schema: m.schema, lacking: m.lacking}
	kept.schema.Columns = nil
	for _, p := range m.pairs {
		if !isLeftOut(&p.sink) {
			kept.pairs = append(kept.pairs, p)
			kept.schema.Columns = append(kept.schema.Columns, p.sink)
		}
	}
	// A key that the source does not fill, such as a counter, tells no rows apart.
	kept.key, _ = data.FindAll(kept.schema, m.schema.Key)
	if kept.key == nil {
		kept.schema.Key = nil
	}
	kept.schema.Indexes = slices.DeleteFunc(slices.Clone(m.schema.Indexes), func(index data.Index) bool {
		_, err := data.FindAll(kept.schema, index.Columns)
		return err != nil
	})
	return kept
}

// fit returns a row of the table. With an error, it has the source's values where they do not fit.
func (m *columnMap) fit(row data.Row, slab *data.Slab[data.Value]) (fitted data.Row, err error) {
	fitted.Values = slab.Take(len(m.pairs))
	for i := range m.pairs {
		p := &m.pairs[i]
		given := row.Values[p.place]
		v, misfit := p.fit(given)
		if misfit != nil {
			v = given
			err = cmp.Or(err, p.explain(given, misfit))
		}
		fitted.Values[i] = v
		if p.isAsItIs && given != nil && (row.Kinds != nil || p.source.Kind != p.sink.Kind) {
			m.setKind(&fitted, i, row.KindAt(p.place, &p.source))
		}
	}
	for place, name := range m.lacking {
		if row.Values[place] != nil {
			err = cmp.Or(err, fmt.Errorf("it has a %s, and the table has no such column; add one, or name the source's columns", name))
		}
	}
	return fitted, err
}

func (m *columnMap) setKind(row *data.Row, i int, kind data.Kind) {
	for n := len(row.Kinds); n < len(m.pairs); n++ {
		row.Kinds = append(row.Kinds, m.pairs[n].sink.Kind)
	}
	row.Kinds[i] = kind
}

func (p *pair) explain(given data.Value, misfit error) error {
	if given == nil {
		return fmt.Errorf("column %q %w", p.sink.Name, misfit)
	}
	return fmt.Errorf("column %q: %.60q %w", p.sink.Name, given, misfit)
}

var leadingZeros = regexp.MustCompile(`^\s*[-+]?0\d`)

func (p *pair) fit(v data.Value) (fitted data.Value, err error) {
	switch {
	case v == nil && p.sink.NotNull:
		return nil, errors.New("is NULL, which the column does not allow")
	case v == nil || p.isAsItIs:
		return v, nil
	case p.sink.Kind != data.JSON:
		v = data.Plain(v, &p.source)
	case p.source.Kind == data.Bool:
		v = data.AppendJSONValue(nil, v, data.Bool)
	}
	isText := p.source.Kind == data.Text && !p.source.Untyped || p.source.Mixed
	if isText && p.sink.Kind.IsNumber() && leadingZeros.Match(v) {
		return nil, errors.New("is a text whose leading zeros a number would lose")
	}
	fitted, err = data.Fit(v, &p.sink)
	if err != nil && p.sink.Kind == data.Bool && strings.EqualFold(p.sink.BaseType, "tinyint(1)") {
		fitted, err = data.Fit(v, &data.Column{Kind: data.Int, Size: 1}) // which is all that such a boolean is
	}
	if err == nil && p.check != nil {
		err = p.check(fitted)
	}
	return fitted, err
}

// canonical returns a row of the table in the one spelling that the same values have, whether read or fitted.
func (m *columnMap) canonical(row data.Row) []data.Value {
	values := make([]data.Value, len(m.pairs))
	for i := range values {
		values[i] = m.canonicalAt(row, i)
	}
	return values
}

func (m *columnMap) canonicalAt(row data.Row, i int) data.Value {
	p, v := &m.pairs[i], row.Values[i]
	if v != nil && p.isAsItIs && p.source.Type == p.sink.Type && p.source.Kind == p.sink.Kind {
		return append(data.Value{byte(row.KindAt(i, &p.sink))}, v...)
	}
	return data.Canonical(v, &p.sink)
}

// keyOf returns a text that is the same for the same key, and empty if the table has none.
func (m *columnMap) keyOf(row data.Row) string {
	var key []byte
	for _, i := range m.key {
		v := m.canonicalAt(row, i)
		key = append(binary.AppendUvarint(key, uint64(len(v))), v...)
	}
	return string(key)
}

// respell returns rows as the table would give them back, where its server spells values its own way.
func (m *columnMap) respell(ctx context.Context, s *dialect.Session, rows []data.Row) ([]data.Row, error) {
	respelled, isCopy := rows, false
	for i := range m.pairs {
		p := &m.pairs[i]
		if p.isAsItIs || !s.Respells(&p.sink) {
			continue
		}
		values := make([]data.Value, len(rows))
		for n := range rows {
			values[n] = rows[n].Values[i]
		}
		values, err := s.Respell(ctx, &p.sink, values)
		if err != nil {
			return nil, err
		}
		if !isCopy {
			respelled, isCopy = slices.Clone(rows), true
			for n := range respelled {
				respelled[n].Values = slices.Clone(rows[n].Values)
			}
		}
		for n, v := range values {
			respelled[n].Values[i] = v
		}
	}
	return respelled, nil
}
