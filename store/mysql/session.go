package mysql

import (
	"context"
	"database/sql"
	"errors"
	"maps"
	"slices"
	"strings"

	driver "github.com/go-sql-driver/mysql"

	"github.com/kfka-go/eventlog/store/internal/sqlstore"
)

// A session takes its variables from the server's at the moment of connecting, so no
// two connections need agree. The store therefore sets all that it depends on: on its
// own connections as they are made, and on a borrowed connection for each use.

// setting is a session variable with its value as SQL. Text names its character
// set, because MySQL cannot read a value in some character sets that a connection may have.
type setting struct{ name, value string }

// basics are what any user of database/sql relies on.
var basics = []setting{
	// Switching autocommit on ends a transaction that has been left open, whose
	// snapshot would be old and whose writes would wait for somebody's COMMIT.
	{"autocommit", "0"},
	{"autocommit", "1"},
	{"completion_type", "_ascii'NO_CHAIN'"},
	{"sql_select_limit", "18446744073709551615"},
}

const waitsAfterWrites = "@@session.group_replication_consistency LIKE _ascii'%AFTER'"

// causal makes a cluster's node catch up before it answers, and does nothing on
// any other server. It keeps what more the operator has asked for.
var causal = []setting{
	{"wsrep_sync_wait", "@@session.wsrep_sync_wait | 1"},
	{"group_replication_consistency", "IF(" + waitsAfterWrites + ", _ascii'BEFORE_AND_AFTER', _ascii'BEFORE')"},
}

// forOwnStatements are not imposed on the transactions that users' handlers get.
var forOwnStatements = []setting{
	// Where the first two differ, the server recodes a prepared statement's arguments, even bytes.
	{"character_set_client", "utf8mb4"},
	{"collation_connection", "utf8mb4_general_ci"},
	{"character_set_results", "utf8mb4"},
	{"transaction_isolation", "_ascii'REPEATABLE-READ'"}, // the weakest that suits every binlog_format
	{"tx_isolation", "_ascii'REPEATABLE-READ'"},
	{"sql_mode", "_ascii'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION,NO_ZERO_DATE,NO_ZERO_IN_DATE,ERROR_FOR_DIVISION_BY_ZERO'"},
	{"sql_safe_updates", "0"},
	{"sql_big_selects", "1"},
	{"unique_checks", "1"},
}

// profiles are what depends on the make of server.
type profiles struct {
	own, lent    []setting // for each use of a connection
	counterWorks string    // the counterConditions, as SQL
}

// inspectProfiles leaves out the variables that this make of server does not have.
func inspectProfiles(ctx context.Context, conn *sql.Conn) (profiles, error) {
	names := slices.Sorted(maps.Keys(counterConditions))
	for _, s := range slices.Concat(causal, forOwnStatements) {
		names = append(names, s.name)
	}
	rows, err := conn.QueryContext(ctx, "SHOW SESSION VARIABLES WHERE Variable_name IN ('"+strings.Join(names, "', '")+"')")
	if err != nil {
		return profiles{}, err
	}
	defer rows.Close()
	exists := map[string]bool{}
	for rows.Next() {
		var name, value string
		if err := rows.Scan(&name, &value); err != nil {
			return profiles{}, err
		}
		exists[name] = true
	}
	existing := func(settings []setting) []setting {
		return slices.DeleteFunc(slices.Clone(settings), func(s setting) bool { return !exists[s.name] })
	}
	var conditions []string
	for _, name := range names {
		if condition, ok := counterConditions[name]; ok && exists[name] {
			conditions = append(conditions, condition)
		}
	}
	lent := slices.Concat(basics, existing(causal))
	own := slices.Concat(lent, existing(forOwnStatements))
	return profiles{lent: lent, own: own, counterWorks: strings.Join(conditions, " AND ")}, rows.Err()
}

// assignments returns the settings as the list of a SET statement.
func assignments(settings []setting) string {
	return joinSettings(settings, func(s setting) string { return "SESSION " + s.name + " = " + s.value })
}

func joinSettings(settings []setting, format func(setting) string) string {
	parts := make([]string, len(settings))
	for i, s := range settings {
		parts[i] = format(s)
	}
	return strings.Join(parts, ", ")
}

// connectionTries lets a session pass over connections that the server is just
// closing, as it does after each of a user's commits under completion_type=RELEASE.
const connectionTries = 3

// session runs fn on a connection with these settings, which goes back to its pool as it came.
func session(ctx context.Context, db *sql.DB, settings []setting, fn func(*sql.Conn) error) (err error) {
	if len(settings) == 0 {
		return sqlstore.OnConnection(ctx, db, fn)
	}
	for range connectionTries {
		closed := false
		err = sqlstore.OnConnection(ctx, db, func(conn *sql.Conn) error {
			if err := impose(ctx, conn, settings); err != nil {
				closed = errors.Is(err, driver.ErrInvalidConn)
				return unreachable{err}
			}
			defer restore(ctx, conn, settings)
			return fn(conn)
		})
		if !closed {
			break
		}
	}
	return err
}

// impose keeps the values that it replaces in variables of the session.
func impose(ctx context.Context, conn *sql.Conn, settings []setting) error {
	save := joinSettings(settings, func(s setting) string { return "@kfka_" + s.name + " = @@session." + s.name })
	statement := "SET " + save + ", " + assignments(settings)
	_, err := conn.ExecContext(ctx, statement)
	if !hasNumber(err, notInTransaction) {
		return err
	}
	if _, err := conn.ExecContext(ctx, "COMMIT AND NO CHAIN NO RELEASE"); err != nil {
		return err
	}
	_, err = conn.ExecContext(ctx, statement)
	return err
}

func restore(ctx context.Context, conn *sql.Conn, settings []setting) {
	saved := joinSettings(settings, func(s setting) string { return "SESSION " + s.name + " = @kfka_" + s.name })
	if _, err := conn.ExecContext(ctx, "SET "+saved); err != nil {
		sqlstore.Discard(conn)
	}
}
