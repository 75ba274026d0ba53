package main

import (
	"context"
	"database/sql"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/stdlib"
	"github.com/jmoiron/sqlx"

	"github.com/kfka-go/eventlog/kfka"
)

// plainLog does what Java kfka does: one table with a primary key only, one
// INSERT for each call, and every listener tested against every message.
type plainLog struct {
	pool           *sql.DB
	address, table string
	inserts        statements
	listeners      []func(kfka.Message)
}

func openPlain(ctx context.Context, p place) (*plainLog, error) {
	pool, err := p.DB.pool(p.Name)
	if err != nil {
		return nil, err
	}
	l := &plainLog{pool: pool, address: p.DB.address(p.Name), table: "plain_" + p.Name}
	l.inserts = statements{pool: pool, head: "INSERT INTO " + l.table, row: "(?,?,?,?,?,?)"}
	columns := "message_id VARBINARY(36) PRIMARY KEY, timestamp BIGINT, " +
		"topic VARCHAR(255), type VARCHAR(255), user_id VARCHAR(255), payload LONGBLOB"
	if p.DB.Kind == "sqlite" {
		columns = strings.Replace(columns, "VARBINARY(36)", "TEXT", 1)
	}
	if p.DB.Kind == "postgres" {
		columns = strings.NewReplacer("VARBINARY(36)", `TEXT COLLATE "C"`, "LONGBLOB", "BYTEA").Replace(columns)
	}
	_, err = pool.ExecContext(ctx, "CREATE TABLE IF NOT EXISTS "+l.table+" ("+columns+")")
	return l, err
}

func (l *plainLog) publish(ctx context.Context, msgs []kfka.Message) error {
	now := time.Now().UnixMilli()
	args := make([]any, 0, 6*len(msgs))
	for _, msg := range msgs {
		args = append(args, newID(), now, msg.Topic, msg.Type, msg.Properties["userId"], msg.Payload)
	}
	if err := l.inserts.exec(ctx, len(msgs), args); err != nil {
		return err
	}
	for _, msg := range msgs {
		for _, listener := range l.listeners {
			listener(msg)
		}
	}
	return nil
}

func (l *plainLog) count(ctx context.Context) (int64, error) {
	return number(ctx, l.pool, "SELECT COUNT(*) FROM "+l.table)
}

func (l *plainLog) replay(ctx context.Context, _ int64, each func(string, []byte)) error {
	return l.read(ctx, "1 = 1", nil, each)
}

func (l *plainLog) read(ctx context.Context, where string, args []any, each func(string, []byte)) error {
	var msg kfka.Message
	var millis int64
	var userID string
	dest := []any{&msg.ID, &millis, &msg.Topic, &msg.Type, &userID, &msg.Payload}
	query := "SELECT * FROM " + l.table + " WHERE " + where + " ORDER BY message_id"
	return scanRows(ctx, l.pool, query, args, dest, func() { each(userID, msg.Payload) })
}

// rewind reads every matching ID, newest first, to find where the last n begin.
func (l *plainLog) rewind(ctx context.Context, where string, n int) (got int64, err error) {
	var id, from string
	err = scanRows(ctx, l.pool, "SELECT message_id FROM "+l.table+" WHERE "+where+" ORDER BY message_id DESC", nil, []any{&id}, func() {
		n--
		if n >= 0 {
			from = id
		}
	})
	if err != nil {
		return 0, err
	}
	err = l.read(ctx, where+" AND message_id >= ?", []any{from}, func(string, []byte) { got++ })
	return got, err
}

func (l *plainLog) close() error { return l.pool.Close() }

// statements prepares an INSERT once for each number of rows.
type statements struct {
	pool      *sql.DB
	head, row string
	prepared  sync.Map
}

func (s *statements) exec(ctx context.Context, rows int, args []any) error {
	stmt, ok := s.prepared.Load(rows)
	if !ok {
		prepared, err := s.pool.PrepareContext(ctx, bind(s.pool, s.head+" VALUES "+strings.Repeat(","+s.row, rows)[1:]))
		if err != nil {
			return err
		}
		stmt, _ = s.prepared.LoadOrStore(rows, prepared) // closed with the pool
	}
	_, err := stmt.(*sql.Stmt).ExecContext(ctx, args...)
	return err
}

func scanRows(ctx context.Context, pool *sql.DB, query string, args, dest []any, each func()) error {
	rows, err := pool.QueryContext(ctx, bind(pool, query), args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := rows.Scan(dest...); err != nil {
			return err
		}
		each()
	}
	return rows.Err()
}

func bind(pool *sql.DB, query string) string {
	if _, numbered := pool.Driver().(*stdlib.Driver); numbered {
		return sqlx.Rebind(sqlx.DOLLAR, query)
	}
	return query
}
