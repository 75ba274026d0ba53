package main

import (
	"errors"
	"fmt"
	"slices"

	"github.com/kfka-go/eventlog/internal/app/dburl"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/migrations"
)

type doctorCmd struct{}

type finding struct {
	Check  string `json:"check"`
	Value  string `json:"value"`
	OK     bool   `json:"ok"`
	Advice string `json:"advice,omitempty"`
}

func newFinding(check, value string, sound bool, advice string) finding {
	if sound {
		advice = ""
	}
	return finding{Check: check, Value: value, OK: sound, Advice: advice}
}

func (doctorCmd) Run(a *app) error {
	dialect, err := dburl.Dialect(a.DB)
	if err != nil {
		return usage{err}
	}
	findings := []finding{{Check: "schema version", Value: fmt.Sprint(migrations.Latest), OK: true}}
	err = a.withManager(reading, func(m *kfka.Manager) error {
		staged, err := checkStaged(a.ctx, m)
		if err != nil {
			return err
		}
		ofConsumers, err := checkConsumers(a.ctx, m)
		if err != nil {
			return err
		}
		rejected, err := m.Rejected(a.ctx, 0)
		f := finding{Check: "rejected messages", Value: "none", OK: len(rejected) == 0}
		if !f.OK {
			f.Value, f.Advice = fmt.Sprint(len(rejected), " or more"), "settle them, and delete them from the rejected table; the first: "+rejected[0].Reason
		}
		findings = slices.Concat(findings, []finding{staged, f}, ofConsumers)
		return err
	})
	switch {
	case errors.Is(err, migrations.ErrSchemaTooNew):
		findings[0] = finding{Check: "schema version", Value: "too new", Advice: err.Error()}
	case errors.Is(err, migrations.ErrSchemaMissing) && dialect != migrations.SQLite: // looking further would create the file
		findings[0] = finding{Check: "schema version", Value: "none", Advice: "run kfka migrate"}
	case err != nil:
		return err
	}
	db, _, err := dburl.OpenDB(a.DB)
	if err != nil {
		return err
	}
	defer db.Close()
	ofServer, err := checkServer(a.ctx, db, dialect)
	if err != nil {
		return err
	}
	ofTables, err := checkTables(a.ctx, db, dialect, a.Log)
	if err != nil {
		return err
	}
	findings = slices.Concat(findings, ofTables, ofServer)
	err = table(a, "CHECK\tVALUE\tVERDICT", findings, func(f finding) []string {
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
