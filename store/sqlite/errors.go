package sqlite

import (
	"context"
	"errors"
	"strings"

	"github.com/kfka-go/eventlog/store/internal/sqlstore"
)

// Errors are told apart by SQLite's own texts, which every driver passes on.
func says(err error, texts ...string) bool {
	for _, text := range texts {
		if strings.Contains(err.Error(), text) {
			return true
		}
	}
	return false
}

func isBusy(err error) bool {
	return says(err, "database is locked", "table is locked", "schema is locked", "locking protocol")
}

func (e *engine) Classify(err error) sqlstore.Fault {
	switch {
	case says(err, "UNIQUE constraint failed"):
		return sqlstore.Duplicate
	case says(err, "constraint failed", "too big"):
		return sqlstore.BadRow
	case says(err, "after drop column"): // a view or a trigger needs the column
		return sqlstore.Refused
	case says(err, "duplicate column name", "no such column"):
		return sqlstore.Exists
	case says(err, "no such table"):
		return sqlstore.NoTable
	case isBusy(err), says(err, "disk is full"):
		return sqlstore.Passing
	case says(err, "disk I/O error", "interrupted"), errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded):
		return sqlstore.Interrupted
	}
	return sqlstore.Refused
}
