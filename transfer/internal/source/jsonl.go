package source

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"

	"github.com/kfka-go/eventlog/internal/app/wire"
	"github.com/kfka-go/eventlog/transfer/internal/data"
)

// mostFields bounds the columns, so that objects which use their names as data cannot fill the memory.
const mostFields = 10_000

// field is what the first pass has seen of one field of the objects.
type field struct {
	kinds     map[data.Kind]bool
	spellings spellings
}

// column is Mixed if the values are of several kinds.
func (f *field) column(name string) data.Column {
	c := data.Column{Name: name}
	switch kinds := slices.Sorted(maps.Keys(f.kinds)); {
	case len(kinds) == 1:
		c.Kind, c.LooksLike = kinds[0], f.spellings.looksLike()
	case slices.Equal(kinds, []data.Kind{data.Int, data.Decimal}):
		c.Kind = data.Decimal
	case len(kinds) > 1:
		c.Kind, c.Mixed = data.JSON, true
	}
	return c
}

func (f *field) note(value []byte) {
	switch value[0] {
	case 'n':
	case '"':
		f.kinds[data.Text] = true
		f.spellings.note(value[1 : len(value)-1])
	case 't', 'f':
		f.kinds[data.Bool] = true
	case '{', '[':
		f.kinds[data.JSON] = true
	default:
		if _, err := strconv.ParseInt(string(value), 10, 64); err == nil {
			f.kinds[data.Int] = true
		} else {
			f.kinds[data.Decimal] = true
		}
	}
}

func (f *File) openJSON(ctx context.Context) ([]data.Column, error) {
	columns, err := f.findFields(ctx)
	if err != nil {
		return nil, err
	}
	text, err := f.text()
	r := objectReader{objects: wire.NewObjects(text), check: f.checkText, columns: slices.Clone(columns), places: map[string]int{}}
	for i, c := range columns {
		r.places[c.Name] = i
	}
	f.next = r.next
	return columns, err
}

// findFields leaves what it cannot read to the second pass, which reports it after the rows before it.
func (f *File) findFields(ctx context.Context) (columns []data.Column, err error) {
	text, err := f.text()
	if err != nil {
		return nil, err
	}
	fields, objects := map[string]*field{}, wire.NewObjects(text)
	var firstErr error
	for err == nil && len(fields) <= mostFields {
		var object []byte
		object, err = objects.NextObject()
		if err != nil {
			break
		}
		badObject := wire.Members(object, func(name, value []byte) error {
			if fields[string(name)] == nil {
				fields[string(name)] = &field{kinds: map[data.Kind]bool{}}
			}
			fields[string(name)].note(value)
			return nil
		})
		if badObject != nil {
			firstErr = cmp.Or(firstErr, f.checkText(object, objects.Line()), objects.Explain(badObject))
		}
		err = ctx.Err()
	}
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case len(fields) > mostFields:
		return nil, fmt.Errorf("line %d: the objects have over %d different fields", objects.Line(), mostFields)
	case len(fields) == 0 && errors.Is(err, io.EOF):
		return nil, cmp.Or(firstErr, errors.New("the file has no fields"))
	case len(fields) == 0:
		return nil, cmp.Or(firstErr, err)
	}
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		columns = append(columns, fields[name].column(name))
	}
	return columns, nil
}

type objectReader struct {
	objects *wire.Objects
	check   func(text []byte, line int) error
	columns []data.Column
	places  map[string]int
}

func (r objectReader) next() (data.Row, error) {
	object, err := r.objects.NextObject()
	if err != nil {
		return data.Row{}, err
	}
	row := data.Row{Number: int64(r.objects.Line()), Values: make([]data.Value, len(r.columns))}
	row.Kinds = slices.Repeat([]data.Kind{data.Absent}, len(r.columns))
	err = wire.Members(object, func(name, value []byte) error {
		i, isKnown := r.places[string(name)]
		if !isKnown {
			return errors.New("the file has changed while it was read")
		}
		if row.Kinds[i] != data.Absent {
			return fmt.Errorf("the field %q is repeated", name)
		}
		row.Kinds[i], row.Values[i] = r.columns[i].Kind, valueOf(value, r.columns[i].Kind)
		return nil
	})
	row.Err = cmp.Or(r.check(object, r.objects.Line()), r.objects.Explain(err))
	if !slices.Contains(row.Kinds, data.Absent) {
		row.Kinds = nil
	}
	return row, nil
}

func valueOf(value []byte, kind data.Kind) data.Value {
	switch {
	case value[0] == 'n':
		return nil
	case kind == data.JSON:
		return bytes.Clone(value)
	case value[0] == 't':
		return data.Value("1")
	case value[0] == 'f':
		return data.Value("0")
	}
	return wire.Content(value)
}
