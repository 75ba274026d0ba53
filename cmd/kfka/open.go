package main

import (
	"errors"
	"fmt"
	"log/slog"

	"github.com/kfka-go/eventlog/internal/app/dburl"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/migrations"
)

// access is how much a command may change.
type access struct {
	store   []dburl.Option
	manager []kfka.Option
}

var (
	reading  = access{store: []dburl.Option{dburl.WithoutMigrations()}, manager: []kfka.Option{kfka.WithoutSequencing()}}
	changing = access{store: []dburl.Option{dburl.WithoutMigrations()}}
	creating = access{}
)

func (a *app) withManager(how access, use func(*kfka.Manager) error, opts ...kfka.Option) error {
	if a.DB == "" {
		return usage{errors.New("say where the log is stored: set KFKA_DB or --db to a database's URL, or to a file on a disk that lasts")}
	}
	if _, err := dburl.Dialect(a.DB); err != nil {
		return usage{err}
	}
	if _, err := migrations.TablePrefix(a.Log); err != nil {
		return usage{err}
	}
	opts = append(append(opts, kfka.WithLogger(slog.New(slog.NewTextHandler(a.info, nil)))), how.manager...)
	err := dburl.WithManager(a.ctx, a.DB, append([]dburl.Option{dburl.WithLog(a.Log)}, how.store...), use, opts...)
	if errors.Is(err, migrations.ErrSchemaMissing) {
		return fmt.Errorf("there is no such log, or it has an older format; check --db and --log, or run kfka migrate (%w)", err)
	}
	return err
}
