package sqlstore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"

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
		statements = append(statements, syntax.CreateIndex(cfg.Tables, cfg.index(property)))
	}
	return strings.Join(statements, ";\n\n") + ";\n", nil
}

// migrate runs no DDL on a log that is up to date, so that needs no privilege for it.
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
	for _, statement := range statements {
		if err := s.ddl(ctx, statement); err != nil {
			return fmt.Errorf("migrate from version %d: %w", version, err)
		}
	}
	return s.addIndexes(ctx)
}

func (s *Store) schemaVersion(ctx context.Context) (version int, err error) {
	err = s.engine.Read(ctx, func(q Querier) error {
		return q.QueryRowContext(ctx, "SELECT schema_version FROM "+s.cfg.Head).Scan(&version)
	})
	if err != nil && (errors.Is(err, sql.ErrNoRows) || s.engine.Classify(err) == NoTable) {
		return 0, nil
	}
	return version, err
}

func (s *Store) addIndexes(ctx context.Context) error {
	existing, err := queryAll(ctx, s, statement{text: s.engine.ListIndexes(s.cfg.Tables)}, scanOne[string])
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
		if err := s.ddl(ctx, s.engine.CreateIndex(s.cfg.Tables, ix)); err != nil {
			return fmt.Errorf("index property %q: %w", property, err)
		}
		s.indexes[ix.Name] = true
	}
	return nil
}

// ddl runs a statement that other processes may be running too.
func (s *Store) ddl(ctx context.Context, text string) error {
	run := func(q Querier) error {
		_, err := q.ExecContext(ctx, text)
		return err
	}
	return repeat(ctx, func() error {
		return s.writing(ctx, func() error {
			if err := s.engine.Write(ctx, run); err != nil && s.engine.Classify(err) != Exists {
				return err
			}
			return nil
		})
	})
}
