package sqlite

import (
	"context"
	"database/sql"
	"slices"

	"github.com/kfka-go/eventlog/store/internal/sqlstore"
)

// pragma is a setting of one connection that the store depends on.
type pragma struct {
	name   string
	unsafe []string // the values that will not do
	safe   string
}

var (
	forReading = []pragma{{"read_uncommitted", []string{"1"}, "0"}}
	forWriting = []pragma{
		// With a rollback journal the commit is that file's deletion, which only EXTRA syncs.
		{"synchronous", []string{"0", "1", "2"}, "EXTRA"},
		// On macOS a plain fsync leaves the data in the drive's cache.
		{"fullfsync", []string{"0"}, "1"},
		{"journal_mode", []string{"off", "memory"}, "DELETE"},
	}
)

// session runs fn on one connection of db. If somebody else has chosen its settings,
// these pragmas are safe meanwhile, and it goes back to its pool as it came.
func (e *engine) session(ctx context.Context, db *sql.DB, pragmas []pragma, fn func(*sql.Conn) error) error {
	return sqlstore.OnConnection(ctx, db, func(conn *sql.Conn) error {
		if !e.foreign {
			return fn(conn)
		}
		ctx := context.WithoutCancel(ctx) // pragmas are quick, and each that is set must be set back
		for _, p := range pragmas {
			var before string
			if err := conn.QueryRowContext(ctx, "PRAGMA "+p.name).Scan(&before); err != nil {
				return err
			}
			if !slices.Contains(p.unsafe, before) {
				continue
			}
			if _, err := conn.ExecContext(ctx, "PRAGMA "+p.name+" = "+p.safe); err != nil {
				return err
			}
			defer func() {
				if _, err := conn.ExecContext(ctx, "PRAGMA "+p.name+" = "+before); err != nil {
					sqlstore.Discard(conn)
				}
			}()
		}
		return fn(conn)
	})
}
