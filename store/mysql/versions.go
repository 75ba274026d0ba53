package mysql

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"

	"github.com/kfka-go/eventlog/store/internal/sqlstore"
)

// MySQL cannot be told to wait less than a second for a lock, and only a SELECT can be told
// not to wait at all. So a commit first probes the rows of its keys, outside its transaction,
// where the locks on the gaps of new keys last no longer than the statement.

const probedAtOnce = 2000

// ProbeVersions joins the digests to the table, because given a list MySQL may scan it.
func (e *engine) ProbeVersions(ctx context.Context, digests []string) error {
	const wanted = `JSON_TABLE('["%s"]', '$[*]' COLUMNS (d VARBINARY(32) PATH '$')) v`
	const lock = "/*M! LOCK IN SHARE MODE */ /*!80000 FOR SHARE OF k */ NOWAIT"
	const probe = "SELECT COUNT(*) FROM " + wanted + " STRAIGHT_JOIN %s k%s ON digest = v.d " + lock
	return e.Write(ctx, func(q sqlstore.Querier) error {
		for chunk := range slices.Chunk(digests, probedAtOnce) {
			if _, err := q.ExecContext(ctx, fmt.Sprintf(probe, strings.Join(chunk, `","`), e.tables.Versions, e.UseIndex(""))); err != nil {
				return unreachable{err} // whatever has gone wrong, nothing has been written
			}
		}
		return nil
	})
}

// Impatiently has nothing to add to [engine.transactBriefly].
func (*engine) Impatiently(_ context.Context, _ sqlstore.Querier, fn func() error) error { return fn() }

// transactBriefly is Transact that waits only a second for a row that a caller's transaction holds.
func (e *engine) transactBriefly(ctx context.Context, fn func(sqlstore.Querier) error) error {
	brief := setting{"innodb_lock_wait_timeout", "1"}
	return e.transact(ctx, e.Own, e.profiles.own, sqlstore.FrozenFor, func(tx *sql.Tx) error { return fn(tx) }, brief)
}

// LocksGaps implements [sqlstore.GapLocker].
func (*engine) LocksGaps() {}
