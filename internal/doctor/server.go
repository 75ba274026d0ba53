package doctor

import (
	"context"
	"database/sql"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/migrations"
)

// check is a query for a value, and for whether that is sound.
type check struct{ name, query, advice string }

const (
	lostInPowerFailure = ", or a power failure loses acknowledged messages"
	lostInFailover     = ", so a failover can lose acknowledged messages"
	notThePrimary      = "connect to the primary to publish"
	// The variables of a transaction have one name in MariaDB and another in MySQL.
	mysqlIsolation = "/*M! @@tx_isolation */ /*!80000 @@transaction_isolation */"
	mysqlReadOnly  = "/*M! @@tx_read_only */ /*!80000 @@transaction_read_only */"
)

// leastPacket holds the largest default payload with every byte escaped, and the rest of its statement.
const leastPacket = 2*kfka.DefaultMaxPayload + 256<<10

// standbys compares the synchronous standbys that are present with the number needed. For a
// user who may not see their states, it counts them by name.
const standbys = `SELECT format('%s of %s', present, needed), present >= needed
FROM current_setting('synchronous_standby_names') names, LATERAL (SELECT
  CASE WHEN names = '' THEN 0 ELSE COALESCE(substring(names FROM '(?i)^ *(?:first|any)? *([0-9]+) *[(]')::int, 1) END AS needed,
  (SELECT count(*) FROM pg_stat_replication WHERE COALESCE(sync_state IN ('sync', 'quorum'),
    strpos(names, '*') > 0 OR lower(application_name) = ANY (regexp_split_to_array(lower(names), '[ ,()"]+')))) AS present) counts`

var checks = map[migrations.Dialect][]check{
	migrations.MySQL: {
		{"server", "SELECT VERSION(), VERSION() + 0 >= IF(VERSION() LIKE '%MariaDB%', 10.11, 8) " +
			"AND VERSION() NOT RLIKE '^(10[.][0-9]|8[.]0[.](1[0-8]|[0-9]))([^0-9]|$)'",
			"upgrade to MySQL 8.0.19 or MariaDB 10.11"},
		{"innodb_flush_log_at_trx_commit", "SELECT @@innodb_flush_log_at_trx_commit, @@innodb_flush_log_at_trx_commit IN (1, 3)",
			"set it to 1" + lostInPowerFailure},
		{"sync_binlog", "SELECT @@sync_binlog, @@sync_binlog = 1 OR NOT @@log_bin", "set it to 1" + lostInPowerFailure},
		{"binlog_format", "SELECT @@binlog_format, @@binlog_format <> 'STATEMENT' OR NOT @@log_bin OR " +
			mysqlIsolation + " NOT LIKE 'READ-%'",
			"set it to ROW: below REPEATABLE READ, the server refuses PublishTx and consumers' transactions"},
		{"max_allowed_packet", fmt.Sprint("SELECT @@max_allowed_packet, @@max_allowed_packet >= ", leastPacket),
			"raise it to 16M, or the largest messages are refused"},
		{"read_only", "SELECT @@read_only, NOT @@read_only", notThePrimary},
		{"innodb_read_only", "SELECT @@innodb_read_only, NOT @@innodb_read_only", notThePrimary},
		{"transaction_read_only", "SELECT " + mysqlReadOnly + ", NOT " + mysqlReadOnly, "turn it off, or " + notThePrimary},
	},
	migrations.Postgres: {
		{"server", "SELECT current_setting('server_version'), current_setting('server_version_num')::int >= 140000",
			"upgrade to PostgreSQL 14"},
		{"fsync", "SELECT s, s = 'on' FROM current_setting('fsync') s", "turn it on" + lostInPowerFailure},
		{"full_page_writes", "SELECT s, s = 'on' FROM current_setting('full_page_writes') s",
			"turn it on, unless the file system never tears a page"},
		{"read_only", "SELECT s, s = 'off' FROM current_setting('transaction_read_only') s", notThePrimary},
		{"synchronous standbys", standbys, "bring the standby back: until then no publish succeeds"},
		{"synchronous_commit",
			"SELECT s, s <> 'local' OR current_setting('synchronous_standby_names') = '' FROM current_setting('synchronous_commit') s",
			"commits do not wait for the synchronous standby" + lostInFailover},
	},
	migrations.SQLite: {
		{"journal_mode", "SELECT journal_mode, journal_mode = 'wal' FROM pragma_journal_mode",
			"run kfka migrate, or readers and writers wait for each other"},
	},
}

// slowChecks read the whole database.
var slowChecks = map[migrations.Dialect][]check{
	migrations.SQLite: {
		{"integrity", "SELECT quick_check, quick_check = 'ok' FROM pragma_quick_check LIMIT 1", "restore the file from a backup"},
	},
}

func runChecks(ctx context.Context, db *sql.DB, checks []check) (findings []Finding, err error) {
	for _, c := range checks {
		var value string
		var sound bool
		if err := db.QueryRowContext(ctx, c.query).Scan(&value, &sound); err != nil {
			return nil, fmt.Errorf("check %s: %w", c.name, err)
		}
		findings = append(findings, newFinding(c.name, value, sound, c.advice))
	}
	return findings, nil
}

func checkServer(ctx context.Context, db *sql.DB, dialect migrations.Dialect) ([]Finding, error) {
	findings, err := runChecks(ctx, db, checks[dialect])
	if err != nil || dialect != migrations.MySQL {
		return findings, err
	}
	semiSync, err := checkSemiSync(ctx, db)
	return append(findings, semiSync...), err
}

// shortestSemiSyncTimeout is long enough for an operator to act before the server gives its replicas up.
const shortestSemiSyncTimeout = time.Hour

// checkSemiSync finds nothing on a server that does not replicate semi-synchronously.
func checkSemiSync(ctx context.Context, db *sql.DB) ([]Finding, error) {
	values := map[string]string{}
	for _, list := range []string{"VARIABLES", "STATUS"} {
		if err := readSemiSync(ctx, db, list, values); err != nil {
			return nil, fmt.Errorf("check semi-synchronous replication: %w", err)
		}
	}
	if values["enabled"] != "ON" {
		return nil, nil
	}
	millis, err := strconv.ParseUint(values["timeout"], 10, 64)
	if err != nil {
		return nil, fmt.Errorf("check the semi-synchronous timeout: %w", err)
	}
	status, replicas := values["status"], values["clients"]
	return []Finding{
		newFinding("semi-sync", status+", with "+replicas+" replicas", status == "ON" && replicas != "0",
			"no replica confirms commits"+lostInFailover),
		newFinding("semi-sync timeout", values["timeout"]+" ms", millis >= uint64(shortestSemiSyncTimeout.Milliseconds()),
			"raise it to an hour or more: after it the server commits without a replica"+lostInFailover),
	}, nil
}

// readSemiSync adds the source's figures by the ends of their names, which begin differently from release to release.
func readSemiSync(ctx context.Context, db *sql.DB, list string, values map[string]string) error {
	rows, err := db.QueryContext(ctx, "SHOW GLOBAL "+list+" LIKE 'rpl_semi_sync_%'")
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		var name, value string
		if err := rows.Scan(&name, &value); err != nil {
			return err
		}
		for _, prefix := range []string{"rpl_semi_sync_source_", "rpl_semi_sync_master_"} {
			if end, ok := strings.CutPrefix(strings.ToLower(name), prefix); ok {
				values[end] = value
			}
		}
	}
	return rows.Err()
}
