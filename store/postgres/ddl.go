package postgres

import (
	"context"
	"errors"
	"regexp"

	"github.com/kfka-go/eventlog/store/internal/sqlstore"
)

// indexOnMessages finds the name of the index, and its definition, in a migration's statement.
var indexOnMessages = regexp.MustCompile(`(?m)^CREATE INDEX IF NOT EXISTS (\w+) ON \w+_messages (\(msg_key.*|\(topic, msg_key.*)`)

// Alter builds the indexes on keys as AddIndex builds the indexes on properties.
func (e *engine) Alter(ctx context.Context, statement string) error {
	if parts := indexOnMessages.FindStringSubmatch(statement); parts != nil {
		return e.buildIndex(ctx, parts[1], parts[2])
	}
	return e.alter(ctx, statement)
}

// alter sets the search path, because the migrations name no schema.
func (e *engine) alter(ctx context.Context, statement string) error {
	return e.Transact(ctx, func(tx sqlstore.Querier) error {
		const settings = "SELECT set_config('lock_timeout', '250ms', true), set_config('search_path', $1, true)"
		if _, err := tx.ExecContext(ctx, settings, e.schema); err != nil {
			return err
		}
		_, err := tx.ExecContext(ctx, statement)
		return err
	})
}

var errBuilding = errors.New("an index on the table is being built")

func (e *engine) AddIndex(ctx context.Context, ix sqlstore.Index) error {
	return e.buildIndex(ctx, ix.Name, e.definition(ix))
}

// buildIndex builds an index beside the writers. That waits for every older snapshot
// in the database, so a table that takes only a moment is locked instead.
//
// Two such builds on one table would deadlock, and a build that is interrupted leaves
// an index that no query can use.
func (e *engine) buildIndex(ctx context.Context, index, definition string) error {
	const inspect = `SELECT pg_relation_size(t) < 1024 * 1024,
  EXISTS (SELECT FROM pg_index WHERE indrelid = t AND indexrelid = to_regclass($2) AND NOT indisvalid),
  EXISTS (SELECT FROM pg_index WHERE indrelid = t AND NOT indisvalid) AND EXISTS (SELECT FROM pg_locks
    WHERE relation = t AND mode = 'ShareUpdateExclusiveLock'
    AND database = (SELECT oid FROM pg_database WHERE datname = current_database()))
FROM to_regclass($1) t`
	name := e.schema + "." + index
	var small, abandoned, building bool
	if err := e.Own.QueryRowContext(ctx, inspect, e.tables.Messages, name).Scan(&small, &abandoned, &building); err != nil {
		return err
	}
	if building {
		return errBuilding
	}
	if abandoned {
		if _, err := e.Own.ExecContext(ctx, "DROP INDEX CONCURRENTLY IF EXISTS "+name); err != nil {
			return err
		}
	}
	var err error
	if small {
		err = e.alter(ctx, createIndex("", index, e.tables, definition))
	} else {
		_, err = e.Own.ExecContext(ctx, createIndex("CONCURRENTLY ", index, e.tables, definition))
	}
	if err != nil && e.Classify(err) != sqlstore.Exists {
		return err
	}
	// The name may have been taken by a build of another process, which has yet to end.
	var finished bool
	const isValid = "SELECT EXISTS (SELECT FROM pg_index WHERE indexrelid = to_regclass($1) AND indisvalid)"
	err = e.Own.QueryRowContext(ctx, isValid, name).Scan(&finished)
	if err == nil && !finished {
		return errBuilding
	}
	return err
}
