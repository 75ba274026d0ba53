package main

import (
	"errors"
	"fmt"

	"github.com/kfka-go/eventlog/internal/dburl"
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

// setting is a query for a value, and for 1 if that is sound.
type setting struct{ name, query, advice string }

const lostInPowerFailure = ", or a power failure loses acknowledged messages"

var settings = map[migrations.Dialect][]setting{
	migrations.MySQL: {
		{"server", "SELECT VERSION(), VERSION() + 0 >= IF(VERSION() LIKE '%MariaDB%', 10.11, 8) AND VERSION() NOT RLIKE '^10[.][0-9][.]'", "upgrade to MySQL 8.0 or MariaDB 10.11"},
		{"innodb_flush_log_at_trx_commit", "SELECT @@innodb_flush_log_at_trx_commit, @@innodb_flush_log_at_trx_commit IN (1, 3)", "set it to 1" + lostInPowerFailure},
		{"sync_binlog", "SELECT @@sync_binlog, @@sync_binlog = 1 OR NOT @@log_bin", "set it to 1" + lostInPowerFailure},
		{"max_allowed_packet", fmt.Sprint("SELECT @@max_allowed_packet, @@max_allowed_packet >= ", 2*kfka.DefaultMaxPayload+256<<10), "raise it to 16M, or the largest messages are refused"},
		{"read_only", "SELECT @@read_only, NOT @@read_only", "connect to the primary to publish"},
	},
	migrations.Postgres: {
		{"server", "SELECT current_setting('server_version'), current_setting('server_version_num')::int >= 140000", "upgrade to PostgreSQL 14"},
		{"fsync", "SELECT current_setting('fsync'), current_setting('fsync') = 'on'", "turn it on" + lostInPowerFailure},
		{"full_page_writes", "SELECT current_setting('full_page_writes'), current_setting('full_page_writes') = 'on'", "turn it on, unless the file system never tears a page"},
		{"read_only", "SELECT current_setting('transaction_read_only'), current_setting('transaction_read_only') = 'off'", "connect to the primary to publish"},
	},
	migrations.SQLite: {
		{"journal_mode", "SELECT journal_mode, journal_mode = 'wal' FROM pragma_journal_mode", "run kfka migrate, or readers and writers wait for each other"},
		{"integrity", "SELECT quick_check, quick_check = 'ok' FROM pragma_quick_check LIMIT 1", "restore the file from a backup"},
	},
}

func (doctorCmd) Run(a *app) error {
	dialect, err := dburl.Dialect(a.DB)
	if err != nil {
		return usage{err}
	}
	findings := []finding{{Check: "schema version", Value: fmt.Sprint(migrations.Latest), OK: true}}
	err = a.withManager(reading, func(m *kfka.Manager) error {
		rejected, err := m.Rejected(a.ctx, 0)
		f := finding{Check: "rejected messages", Value: "none", OK: len(rejected) == 0}
		if !f.OK {
			f.Value, f.Advice = fmt.Sprint(len(rejected), " or more"), "settle them, and delete them from the rejected table; the first: "+rejected[0].Reason
		}
		findings = append(findings, f)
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
	for _, s := range settings[dialect] {
		f := finding{Check: s.name}
		if err := db.QueryRowContext(a.ctx, s.query).Scan(&f.Value, &f.OK); err != nil {
			return fmt.Errorf("check %s: %w", s.name, err)
		}
		if !f.OK {
			f.Advice = s.advice
		}
		findings = append(findings, f)
	}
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
