package main

import (
	"errors"
	"fmt"
	"slices"

	"github.com/kfka-go/eventlog/internal/app/dburl"
	"github.com/kfka-go/eventlog/internal/doctor"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/migrations"
)

type doctorCmd struct{}

const migrationWarning = "on a log of an earlier release, that stops the processes of that release (see the guide to upgrading)"

func (doctorCmd) Run(a *app) error {
	dialect, err := dburl.Dialect(a.DB)
	if err != nil {
		return usage{err}
	}
	findings := []doctor.Finding{{Check: "schema version", Value: fmt.Sprint(migrations.Latest), OK: true}}
	err = a.withManager(reading, func(m *kfka.Manager) error {
		ofLog, err := doctor.ExamineLog(a.ctx, m)
		findings = append(findings, ofLog...)
		return err
	})
	switch {
	case errors.Is(err, migrations.ErrSchemaTooNew):
		findings[0] = doctor.Finding{Check: "schema version", Value: "too new", Advice: err.Error()}
	case errors.Is(err, migrations.ErrSchemaMissing) && dialect != migrations.SQLite: // looking further would create the file
		findings[0] = doctor.Finding{Check: "schema version", Value: "none or old", Advice: "run kfka migrate; " + migrationWarning}
	case err != nil:
		return err
	}
	db, _, err := dburl.OpenDB(a.DB)
	if err != nil {
		return err
	}
	defer db.Close()
	database := doctor.Database{DB: db, Dialect: dialect, Log: a.Log}
	ofDatabase, err := database.Examine(a.ctx)
	if err != nil {
		return err
	}
	ofContents, err := database.ExamineSlowly(a.ctx)
	if err != nil {
		return err
	}
	findings = slices.Concat(findings, ofDatabase, ofContents)
	err = table(a, "CHECK\tVALUE\tVERDICT", findings, func(f doctor.Finding) []string {
		if f.OK {
			f.Advice = "ok"
		}
		return []string{f.Check, f.Value, f.Advice}
	})
	for _, f := range findings {
		if !f.OK {
			return errors.Join(err, fmt.Errorf("%s needs attention", f.Check))
		}
	}
	return err
}
