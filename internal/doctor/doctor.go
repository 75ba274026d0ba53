// Package doctor finds what needs an operator's attention, in a log and in its database.
package doctor

import (
	"cmp"
	"context"
	"database/sql"
	"slices"

	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/migrations"
)

// Finding is the result of one check.
type Finding struct {
	Check    string `json:"check"`
	Value    string `json:"value"`
	OK       bool   `json:"ok"`
	Advice   string `json:"advice,omitempty"`
	Consumer string `json:"consumer,omitempty"` // the consumer that the finding is about, if any
}

func newFinding(check, value string, sound bool, advice string) Finding {
	if sound {
		advice = ""
	}
	return Finding{Check: check, Value: value, OK: sound, Advice: advice}
}

// ExamineLog checks the messages that wait, and the consumers.
func ExamineLog(ctx context.Context, m *kfka.Manager) ([]Finding, error) {
	staged, err := checkStaged(ctx, m)
	if err != nil {
		return nil, err
	}
	rejected, err := checkRejected(ctx, m)
	findings := []Finding{staged, rejected}
	if err != nil || !staged.OK { // counting a consumer's messages is a read, which would fail
		return findings, err
	}
	ofConsumers, err := checkConsumers(ctx, m)
	return append(findings, ofConsumers...), err
}

// Database is where a log lives. Its pool has the server's own settings.
type Database struct {
	*sql.DB
	Dialect migrations.Dialect
	Log     string
}

// Examine checks the tables and the settings.
func (d Database) Examine(ctx context.Context) ([]Finding, error) {
	ofTables, tablesErr := checkTables(ctx, d.DB, d.Dialect, d.Log)
	ofServer, serverErr := checkServer(ctx, d.DB, d.Dialect)
	return slices.Concat(ofTables, ofServer), cmp.Or(tablesErr, serverErr)
}

// ExamineSlowly runs the further checks that read the whole database.
func (d Database) ExamineSlowly(ctx context.Context) ([]Finding, error) {
	return runChecks(ctx, d.DB, slowChecks[d.Dialect])
}
