package transfer

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/kfka-go/eventlog/internal/app/selection"
	"github.com/kfka-go/eventlog/internal/app/wire"
	"github.com/kfka-go/eventlog/predicate"
)

const maxSpecBytes = 64 << 10

// ReadSpec reads up to 64 KiB of JSON or YAML. A text is taken as it is typed, so that 010 and no
// are names. An unknown key is an error.
func ReadSpec(r io.Reader) (s Spec, err error) {
	root, err := readDocument(r)
	if err == nil {
		err = decode(root, reflect.ValueOf(&s).Elem(), "the task")
	}
	if err != nil {
		return Spec{}, fmt.Errorf("transfer: %w", err)
	}
	return s, nil
}

func readDocument(r io.Reader) (*yaml.Node, error) {
	text, err := io.ReadAll(io.LimitReader(wire.Text(r), maxSpecBytes+1))
	if err != nil {
		return nil, err
	}
	if len(text) > maxSpecBytes {
		return nil, fmt.Errorf("the task is over the limit of %d bytes", maxSpecBytes)
	}
	var root *yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF) && root == nil:
			return nil, errors.New("the task is empty")
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, err
		case isNull(document.Content[0]):
		case root != nil:
			return nil, problemAt(document.Content[0], "a second document begins; a file has one task")
		default:
			root = document.Content[0]
		}
	}
}

func isNull(n *yaml.Node) bool { return n.ShortTag() == "!!null" }

func problemAt(n *yaml.Node, format string, args ...any) error {
	return fmt.Errorf("line %d: %w", n.Line, fmt.Errorf(format, args...))
}

func keyOf(field reflect.StructField) string {
	key, _, _ := strings.Cut(field.Tag.Get("json"), ",")
	return key
}

func keysOf(t reflect.Type) (keys []string) {
	for _, field := range reflect.VisibleFields(t) {
		if key := keyOf(field); key != "" {
			keys = append(keys, key)
		}
	}
	return keys
}

// decode lets the field's type say what a node means, and not the node's looks. key names the node in errors.
func decode(n *yaml.Node, into reflect.Value, key string) error {
	if n.Kind == yaml.AliasNode {
		n = n.Alias
	}
	switch kind := into.Kind(); {
	case kind == reflect.Pointer:
		return decodeFilter(n, into)
	case isNull(n):
		return nil
	case kind == reflect.Struct, kind == reflect.Map:
		return decodeKeys(n, into, key)
	case kind == reflect.Slice && n.Kind == yaml.SequenceNode:
		into.Set(reflect.MakeSlice(into.Type(), len(n.Content), len(n.Content)))
		for i, element := range n.Content {
			if err := decode(element, into.Index(i), "each of "+key); err != nil {
				return err
			}
		}
		return nil
	case kind == reflect.Slice:
		return problemAt(n, "%s must be a list, as in [a, b]", key)
	case n.Kind != yaml.ScalarNode:
		return problemAt(n, "%s must be one value", key)
	}
	return decodeScalar(n, into, key)
}

func decodeScalar(n *yaml.Node, into reflect.Value, key string) error {
	switch into.Kind() {
	case reflect.String:
		into.SetString(n.Value)
	case reflect.Bool:
		if n.Decode(into.Addr().Interface()) != nil {
			return problemAt(n, "%s must be true or false", key)
		}
	case reflect.Int:
		number, err := strconv.ParseInt(n.Value, 10, 32)
		if err != nil {
			return problemAt(n, "%s must be a whole number", key)
		}
		into.SetInt(number)
	default:
		if n.Decode(into.Addr().Interface()) != nil {
			return problemAt(n, "%s must be a number", key)
		}
	}
	return nil
}

func decodeKeys(n *yaml.Node, into reflect.Value, name string) error {
	if n.Kind != yaml.MappingNode {
		return problemAt(n, "%s must be keys with values, as in {a: b}", name)
	}
	var members map[string]yaml.Node
	if err := n.Decode(&members); err != nil { // which takes in what << refers to, and finds keys that are repeated
		return err
	}
	if into.Kind() == reflect.Map {
		into.Set(reflect.MakeMap(into.Type()))
	}
	seen := map[string]bool{}
	for _, key := range slices.Sorted(maps.Keys(members)) {
		member := members[key]
		if seen[strings.ToLower(key)] {
			return problemAt(&member, "%q is a duplicate of a key in another letter case", key)
		}
		seen[strings.ToLower(key)] = true
		if err := decodeMember(&member, into, key); err != nil {
			return err
		}
	}
	return nil
}

func decodeMember(n *yaml.Node, into reflect.Value, key string) error {
	if into.Kind() == reflect.Map {
		value := reflect.New(into.Type().Elem()).Elem()
		err := decode(n, value, key)
		into.SetMapIndex(reflect.ValueOf(key), value)
		return err
	}
	for _, field := range reflect.VisibleFields(into.Type()) {
		if key != "" && strings.EqualFold(keyOf(field), key) {
			return decode(n, into.FieldByIndex(field.Index), key)
		}
	}
	return problemAt(n, "unknown field %q; the keys here are %s", key, strings.Join(keysOf(into.Type()), ", "))
}

func decodeFilter(n *yaml.Node, into reflect.Value) error {
	if isNull(n) {
		return problemAt(n, "%w: the filter is null; leave it out to take every message", predicate.ErrInvalid)
	}
	var filter predicate.Predicate
	text, err := appendAsJSON(nil, n, 0)
	if err == nil {
		err = json.Unmarshal(text, &filter)
	}
	if err == nil {
		err = selection.RefuseEmptyPrefix(filter)
	}
	if err != nil {
		return problemAt(n, "%w", err)
	}
	into.Set(reflect.ValueOf(&filter))
	return nil
}

// appendAsJSON makes every value but null a string.
func appendAsJSON(b []byte, n *yaml.Node, depth int) (_ []byte, err error) {
	const deepest = 100
	switch {
	case depth > deepest || len(b) > 4*maxSpecBytes:
		return nil, errors.New("the filter is too large, or refers to itself")
	case n.Kind == yaml.AliasNode:
		return appendAsJSON(b, n.Alias, depth+1)
	case isNull(n):
		return append(b, "null"...), nil
	case n.Kind == yaml.ScalarNode:
		return wire.AppendString(b, n.Value), nil
	}
	brackets, separators := "[]", ",,"
	if n.Kind == yaml.MappingNode {
		brackets, separators = "{}", ",:"
	}
	b = append(b, brackets[0])
	for i := 0; i < len(n.Content) && err == nil; i++ {
		if i > 0 {
			b = append(b, separators[i%2])
		}
		b, err = appendAsJSON(b, n.Content[i], depth+1)
	}
	return append(b, brackets[1]), err
}
