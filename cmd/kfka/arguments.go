package main

import (
	"fmt"
	"reflect"
	"slices"
	"unicode/utf8"

	"github.com/alecthomas/kong"
)

// exactStrings replaces the parser's own way with strings, which turns each byte that is not UTF-8 into U+FFFD.
var exactStrings = kong.KindMapper(reflect.String, kong.MapperFunc(func(ctx *kong.DecodeContext, target reflect.Value) error {
	token, err := ctx.Scan.PopValue("string")
	if err != nil {
		return err
	}
	target.SetString(fmt.Sprint(token.Value))
	return nil
}))

// requireText refuses an argument that is not UTF-8, unless it is a payload. It goes by the
// arguments as they came, because the parser also replaces bytes in lists and pairs.
func requireText(args, payloads []string) error {
	payloads = slices.Clone(payloads)
	for i, arg := range slices.Backward(args) { // payloads usually come after a flag with the same value
		if utf8.ValidString(arg) {
			continue
		}
		place := slices.Index(payloads, arg)
		if place < 0 {
			return fmt.Errorf("argument %d is not valid UTF-8, which all but a payload must be", i+1)
		}
		payloads = slices.Delete(payloads, place, place+1)
	}
	return nil
}
