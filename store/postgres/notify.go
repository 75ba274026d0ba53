package postgres

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/kfka-go/eventlog/internal/base/retry"
)

// relistenAfter is the pause before a lost connection for notifications is replaced.
const relistenAfter = 2 * time.Second

// Watch implements [contract.Notifier], on a connection of its own.
func (s *Store) Watch(ctx context.Context, hint func()) {
	for !s.listenOnce(ctx, hint) {
		if retry.Sleep(ctx, relistenAfter) != nil {
			return
		}
	}
}

// listenOnce returns when the connection ends, or with true if it is to a pooler.
// Errors are the poller's to report.
func (s *Store) listenOnce(ctx context.Context, hint func()) (pooled bool) {
	config := s.listen.Copy()
	config.OnNotification = func(*pgconn.PgConn, *pgconn.Notification) { hint() }
	conn, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		return false
	}
	defer conn.Close(ctx)
	// Behind a pooler, LISTEN would stay on a server connection that others get next.
	if direct, err := isDirect(ctx, conn); !direct {
		return err == nil
	}
	_, err = conn.Exec(ctx, "LISTEN "+s.channel)
	for err == nil {
		err = conn.PgConn().WaitForNotification(ctx)
	}
	return false
}

// isDirect tells a server from a pooler, which makes up the process ID that it reports.
func isDirect(ctx context.Context, conn *pgx.Conn) (bool, error) {
	var pid uint32
	err := conn.QueryRow(ctx, "SELECT pg_backend_pid()").Scan(&pid)
	return err == nil && pid == conn.PgConn().PID(), err
}
