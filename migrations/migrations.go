// Package migrations holds the schema of a log, as numbered SQL files for each
// dialect. The stores apply them when they open; each store's Schema function
// prints them.
//
// MySQL commits every DDL statement on its own, and Galera has no named locks, so
// neither a transaction nor a lock can guard a migration everywhere. Instead
// every statement is safe to repeat and to run concurrently: it does nothing, or fails
// because it has been done. The last statement of a file records its version, so the
// printed script is complete too.
package migrations

import (
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"strings"
)

// Latest is the schema version that this code reads and writes.
const Latest = 2

// Errors to test for with [errors.Is].
var (
	// ErrSchemaTooNew means that a later release has migrated the log.
	ErrSchemaTooNew = errors.New("schema is newer than this program")
	// ErrSchemaMissing means that migrations are off, and a table or index is missing.
	ErrSchemaMissing = errors.New("schema is missing or out of date")
)

// Dialect names a folder of SQL files.
type Dialect string

// The dialects.
const (
	MySQL    Dialect = "mysql"
	Postgres Dialect = "postgres"
	SQLite   Dialect = "sqlite"
)

//go:embed */*.sql
var files embed.FS

// Lower case only: whether table names are case-sensitive depends on the server.
var logName = regexp.MustCompile(`^[a-z][a-z0-9_]{0,23}$`)

// TablePrefix returns what the names of a log's tables begin with: "kfka" for
// the default log, whose name is empty, and "kfka_" and the name for another.
func TablePrefix(log string) (string, error) {
	if log == "" {
		return "kfka", nil
	}
	if !logName.MatchString(log) {
		return "", fmt.Errorf("log name %q is not 1 to 24 lower-case letters, digits or underscores, beginning with a letter", log)
	}
	return "kfka_" + log, nil
}

// Statements returns, without semicolons, the statements that bring a log from
// a schema version to [Latest]. A log that does not exist has version 0.
func Statements(dialect Dialect, log string, version int) ([]string, error) {
	prefix, err := TablePrefix(log)
	if err != nil {
		return nil, err
	}
	if version > Latest {
		return nil, fmt.Errorf("%w: %s_head has version %d, and this program knows up to %d; upgrade it",
			ErrSchemaTooNew, prefix, version, Latest)
	}
	entries, err := fs.ReadDir(files, string(dialect))
	if err != nil {
		return nil, fmt.Errorf("no migrations for the dialect %q", dialect)
	}
	var statements []string
	for _, entry := range entries[max(version, 0):] {
		text, err := files.ReadFile(string(dialect) + "/" + entry.Name())
		if err != nil {
			return nil, err
		}
		script := strings.NewReplacer("{prefix}", prefix, "\r", "").Replace(string(text))
		// A statement ends before an empty line, so that a function's body can have semicolons.
		for statement := range strings.SplitSeq(strings.TrimSuffix(script, ";\n"), ";\n\n") {
			statements = append(statements, strings.TrimSpace(statement))
		}
	}
	return statements, nil
}

// Script joins statements for a database's own client.
func Script(statements []string) string {
	if len(statements) == 0 {
		return ""
	}
	return strings.Join(statements, ";\n\n") + ";\n"
}
