package doctor

import (
	"context"
	"database/sql"
	"fmt"
	"strings"

	"github.com/kfka-go/eventlog/migrations"
)

// fragileTables has a query that finds, in a list of tables, the tables that a crash or a rollback would damage.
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
func checkTables(ctx context.Context, db *sql.DB, dialect migrations.Dialect, log string) ([]Finding, error) {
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
		return []Finding{{Check: name, Value: "not " + fragile.String, Advice: c.advice}}, nil
	}
	return []Finding{{Check: name, Value: "all", OK: true}}, nil
}
