package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/kfka-go/eventlog/consumer"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/migrations"
)

// checkStaged waits as a read does, so it objects exactly when reads fail.
func checkStaged(ctx context.Context, m *kfka.Manager) (finding, error) {
	const name = "staged messages"
	st, err := m.Store().State(ctx)
	if err != nil || !st.Staged() {
		return finding{Check: name, Value: "none", OK: true}, err
	}
	if _, err := m.Stats(ctx); !errors.Is(err, kfka.ErrUnavailable) {
		return finding{Check: name, Value: "moving", OK: true}, err
	}
	_, err = m.Store().State(ctx) // this fails too if the cause was an outage
	return finding{Check: name, Value: "stranded",
		Advice: "committed messages have yet to enter the log, and reads fail: start a process that may write, such as kfka serve"}, err
}

// stuckAfter is how long a message may wait for a consumer before that needs attention.
const stuckAfter = 5 * time.Minute

// checkConsumers has a finding for each consumer that is stuck, or one that none is.
func checkConsumers(ctx context.Context, m *kfka.Manager) (findings []finding, err error) {
	infos, err := consumer.List(ctx, m)
	for _, c := range infos {
		if advice := adviceFor(c); advice != "" {
			findings = append(findings, finding{Check: "consumer " + c.Name, Value: fmt.Sprintf("%d wait, the oldest for %v", c.Lag, ageOfOldest(c)), Advice: advice})
		}
	}
	if findings == nil {
		findings = []finding{{Check: "stuck consumers", Value: "none", OK: true}}
	}
	return findings, err
}

func adviceFor(c consumer.Info) string {
	switch {
	case c.Lost:
		return "eviction has overtaken it: move it with kfka consumers seek"
	case ageOfOldest(c) < stuckAfter:
		return ""
	case c.Paused:
		return "it is paused: run kfka consumers resume"
	case c.Members == 0:
		return "no process runs it: start one, or run kfka consumers delete"
	case c.Failing > 0:
		return "messages keep failing: see kfka consumers describe"
	}
	return "it is slow or hangs: see kfka consumers describe"
}

// fragileTables has a query for those of a list of tables that a crash or a rollback would damage.
var fragileTables = map[migrations.Dialect]check{
	migrations.MySQL: {
		query: "SELECT GROUP_CONCAT(table_name) FROM information_schema.tables " +
			"WHERE table_schema = DATABASE() AND engine <> 'InnoDB' AND table_name IN (%s)",
		advice: "run ALTER TABLE … ENGINE = InnoDB: the log depends on its transactions and locks",
	},
	migrations.Postgres: {
		query: "SELECT string_agg(relname, ',') FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace " +
			"WHERE nspname = current_schema() AND relpersistence <> 'p' AND relname IN (%s)",
		advice: "run ALTER TABLE … SET LOGGED: a crash empties an unlogged table, and no standby has its rows",
	},
}

var tableSuffixes = []string{
	"messages", "head", "versions", "staged", "scheduled", "rejected", "consumers", "positions",
	"members", "acks", "deliveries", "lock",
}

// checkTables finds nothing on SQLite, which has one kind of table.
func checkTables(ctx context.Context, db *sql.DB, dialect migrations.Dialect, log string) ([]finding, error) {
	const name = "durable tables"
	c, applies := fragileTables[dialect]
	if !applies {
		return nil, nil
	}
	prefix, err := migrations.TablePrefix(log)
	if err != nil {
		return nil, err
	}
	var tables []string
	for _, suffix := range tableSuffixes {
		tables = append(tables, "'"+prefix+"_"+suffix+"'")
	}
	var fragile sql.NullString
	if err := db.QueryRowContext(ctx, fmt.Sprintf(c.query, strings.Join(tables, ", "))).Scan(&fragile); err != nil {
		return nil, fmt.Errorf("check %s: %w", name, err)
	}
	if fragile.Valid {
		return []finding{{Check: name, Value: "not " + fragile.String, Advice: c.advice}}, nil
	}
	return []finding{{Check: name, Value: "all", OK: true}}, nil
}
