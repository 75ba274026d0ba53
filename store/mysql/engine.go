package mysql

import (
	"context"
	"database/sql"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/kfka-go/eventlog/store/internal/sqlstore"
)

type engine struct {
	syntax
	*sqlstore.Pools
	tables  sqlstore.Tables
	inserts insertCache
	// patience is how long all the hosts together may take to answer at first.
	patience time.Duration

	maxPacket int
	// explicit is set for sessions in which a lone statement would not commit,
	// or would read what others have not committed.
	explicit bool
	// causal makes a cluster's node catch up before it answers.
	causal []setting
}

// setting is a session variable with its value as SQL.
type setting struct{ name, value string }

func (e *engine) Inspect(ctx context.Context, cfg sqlstore.Config) error {
	e.tables = cfg.Tables
	ctx, cancel := context.WithTimeout(ctx, e.patience)
	defer cancel()
	variables, err := e.variables(ctx)
	if err != nil {
		return sqlstore.ConnectError(e, err)
	}
	e.explicit = variables["autocommit"] != "ON" || strings.Contains(variables["transaction_isolation"]+variables["tx_isolation"], "UNCOMMITTED")
	if variables["wsrep_on"] == "ON" {
		e.causal = []setting{{"wsrep_sync_wait", "1"}}
	} else if variables["group_replication_group_name"] != "" {
		e.causal = []setting{{"group_replication_consistency", "'BEFORE'"}}
	}
	e.maxPacket, err = strconv.Atoi(variables["max_allowed_packet"])
	return err
}

// variables asks by name, because each make of server has only some of them.
func (e *engine) variables(ctx context.Context) (map[string]string, error) {
	rows, err := e.Reader.QueryContext(ctx, "SHOW SESSION VARIABLES WHERE Variable_name IN "+
		"('max_allowed_packet', 'autocommit', 'transaction_isolation', 'tx_isolation', 'wsrep_on', 'group_replication_group_name')")
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	variables := map[string]string{}
	for rows.Next() {
		var name, value string
		if err := rows.Scan(&name, &value); err != nil {
			return nil, err
		}
		variables[name] = value
	}
	return variables, rows.Err()
}

func (e *engine) Prepare(context.Context) error { return nil }

// Reconnect reads a table, which a Galera node that is cut off refuses.
func (e *engine) Reconnect(ctx context.Context) {
	e.Renew(ctx, "SELECT "+e.ReadOnly()+" FROM "+e.tables.Head)
}

// session runs fn on a connection with these settings, which goes back to its pool as it came.
func session(ctx context.Context, db *sql.DB, settings []setting, fn func(*sql.Conn) error) error {
	return sqlstore.OnConnection(ctx, db, func(conn *sql.Conn) error {
		if len(settings) == 0 {
			return fn(conn)
		}
		var set, restore []string
		for _, s := range settings {
			set = append(set, fmt.Sprintf("@kfka_%[1]s = @@session.%[1]s, SESSION %[1]s = %s", s.name, s.value))
			restore = append(restore, fmt.Sprintf("SESSION %[1]s = @kfka_%[1]s", s.name))
		}
		if _, err := conn.ExecContext(ctx, "SET "+strings.Join(set, ", ")); err != nil {
			return err
		}
		defer func() {
			if _, err := conn.ExecContext(ctx, "SET "+strings.Join(restore, ", ")); err != nil {
				sqlstore.Discard(conn)
			}
		}()
		return fn(conn)
	})
}

func (e *engine) Read(ctx context.Context, fn func(sqlstore.Querier) error) error {
	return session(ctx, e.Reader, e.causal, func(conn *sql.Conn) error {
		if !e.explicit {
			return fn(conn)
		}
		return e.inTransaction(ctx, conn, func(tx *sql.Tx) error { return fn(tx) })
	})
}

func (e *engine) Write(ctx context.Context, fn func(sqlstore.Querier) error) error {
	if e.explicit {
		return e.Transact(ctx, fn)
	}
	return session(ctx, e.Writer, e.causal, func(conn *sql.Conn) error { return fn(conn) })
}

func (e *engine) Transact(ctx context.Context, fn func(sqlstore.Querier) error) error {
	return e.transact(ctx, e.Writer, sqlstore.FrozenFor, func(tx *sql.Tx) error { return fn(tx) })
}

func (e *engine) Lend(ctx context.Context, idle time.Duration, fn func(*sql.Tx) error) error {
	return e.transact(ctx, e.Lent, idle, fn)
}

// transact runs fn in a transaction that cannot hold its locks for long if this process freezes.
func (e *engine) transact(ctx context.Context, db *sql.DB, idle time.Duration, fn func(*sql.Tx) error) error {
	seconds := strconv.Itoa(int((idle + time.Second - 1) / time.Second))
	settings := append([]setting{{"wait_timeout", seconds}, {"net_read_timeout", seconds}}, e.causal...)
	return session(ctx, db, settings, func(conn *sql.Conn) error { return e.inTransaction(ctx, conn, fn) })
}

func (e *engine) inTransaction(ctx context.Context, conn *sql.Conn, fn func(*sql.Tx) error) error {
	var opts sql.TxOptions
	if e.explicit {
		opts.Isolation = sql.LevelRepeatableRead
	}
	tx, err := conn.BeginTx(ctx, &opts)
	if err != nil {
		return err
	}
	defer tx.Rollback()
	if err := fn(tx); err != nil {
		return err
	}
	// The driver's own Commit watches no context.
	_, err = tx.ExecContext(ctx, "COMMIT")
	return err
}

func (e *engine) Close() error {
	e.inserts.close()
	return e.Pools.Close()
}
