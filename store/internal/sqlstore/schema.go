package sqlstore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/kfka-go/eventlog/internal/base/retry"
	"github.com/kfka-go/eventlog/migrations"
)

// Schema returns the script that creates a log with its indexes.
func Schema(syntax Syntax, opts []Option) (string, error) {
	cfg, err := newConfig(opts)
	if err != nil {
		return "", err
	}
	statements, err := migrations.Statements(syntax.Dialect(), cfg.log, 0)
	if err != nil {
		return "", err
	}
	for _, property := range cfg.indexed {
		statements = append(statements, syntax.CreateIndex(cfg.Tables, cfg.index(property))...)
	}
	return migrations.Script(statements), nil
}

// migrate runs no DDL on a log that is up to date, so opening such a log needs no privilege for DDL.
func (s *Store) migrate(ctx context.Context) error {
	version, err := s.schemaVersion(ctx)
	if err != nil {
		return fmt.Errorf("read the schema version: %w", err)
	}
	statements, err := migrations.Statements(s.engine.Dialect(), s.cfg.log, version)
	if err != nil {
		return err
	}
	if len(statements) > 0 && s.cfg.NoMigrations {
		return fmt.Errorf("%w: %s has version %d, this program needs %d, and migrations are off",
			migrations.ErrSchemaMissing, s.cfg.Head, version, migrations.Latest)
	}
	if err := s.apply(ctx, statements); err != nil {
		return fmt.Errorf("migrate from version %d: %w", version, err)
	}
	return s.addIndexes(ctx)
}

// apply checks the version afterwards, because an error can pass for "done before" and
// mean something else, as when a view needs the column that is to be dropped.
func (s *Store) apply(ctx context.Context, statements []string) error {
	if len(statements) == 0 {
		return nil
	}
	var lastFailure error
	for _, statement := range statements {
		alter := func() error {
			err := s.engine.Alter(ctx, statement)
			if err != nil {
				lastFailure = err
			}
			return err
		}
		if err := s.ddl(ctx, alter); err != nil {
			return err
		}
	}
	version, err := s.schemaVersion(ctx)
	if err != nil || version >= migrations.Latest {
		return err
	}
	return errors.Join(fmt.Errorf("%s still has version %d", s.cfg.Head, version), lastFailure)
}

func (s *Store) schemaVersion(ctx context.Context) (version int, err error) {
	err = s.queryRow(ctx, s.build("SELECT schema_version FROM ", s.cfg.Head).done(), &version)
	if err != nil && (errors.Is(err, sql.ErrNoRows) || s.engine.Classify(err) == NoTable) {
		return 0, nil
	}
	return version, err
}

func (s *Store) addIndexes(ctx context.Context) error {
	existing, err := queryAll(ctx, s, s.build(s.engine.ListIndexes(s.cfg.Tables)).done(), scanOne[string])
	if err != nil {
		return fmt.Errorf("list the indexes: %w", err)
	}
	s.indexes = map[string]bool{}
	for _, name := range existing {
		s.indexes[name] = true
	}
	for _, property := range s.cfg.indexed {
		ix := s.cfg.index(property)
		if s.indexes[ix.Name] {
			continue
		}
		if s.cfg.NoMigrations {
			return fmt.Errorf("%w: property %q has no index, and migrations are off", migrations.ErrSchemaMissing, property)
		}
		if err := s.ddl(ctx, func() error { return s.engine.AddIndex(ctx, ix) }); err != nil {
			return fmt.Errorf("index property %q: %w", property, err)
		}
		s.indexes[ix.Name] = true
	}
	return nil
}

// lockBackoff leaves a table to its other users between the tries for its lock.
var lockBackoff = retry.Backoff{Min: 500 * time.Millisecond, Max: 10 * time.Second}

// ddl makes a change that other processes may be making too. While a long
// transaction holds the table, it tries again until ctx ends.
func (s *Store) ddl(ctx context.Context, change func() error) (err error) {
	blocked := false
	once := func() error {
		err := change()
		if err == nil {
			blocked = false
			return nil
		}
		fault := s.engine.Classify(err)
		blocked = fault == Blocked || blocked && ctx.Err() != nil
		switch fault {
		case Exists:
			return nil
		case Blocked:
			return notOfDatabase{err}
		default:
			return err
		}
	}
	for range lockBackoff.Tries(ctx) {
		err = repeat(ctx, func() error { return s.writing(ctx, once) })
		if !blocked {
			return err
		}
	}
	return unavailable(fmt.Errorf("a long transaction, such as a dump's, holds the table: %w", ctx.Err()))
}
