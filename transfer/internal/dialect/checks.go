package dialect

import (
	"bytes"
	"encoding/json/jsontext"
	"errors"

	"github.com/kfka-go/eventlog/transfer/internal/data"
)

func inexactIf(test func(data.Value) bool) Check {
	return func(v data.Value) error {
		if test(v) {
			return data.ErrInexact
		}
		return nil
	}
}

// endsInSpace finds what a column of fixed width takes for its padding.
func endsInSpace(v data.Value) bool { return bytes.HasSuffix(v, []byte(" ")) }

// checkUniqueNames is for a column that keeps only the last member of each name.
func checkUniqueNames(v data.Value) error {
	if !jsontext.Value(v).IsValid() {
		return errors.New("repeats a name in an object, or has half of a surrogate pair")
	}
	return nil
}
