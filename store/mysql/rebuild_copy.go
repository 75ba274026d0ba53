package mysql

import (
	"context"
	"fmt"

	"github.com/kfka-go/eventlog/store/internal/sqlstore"
)

// The copy always has every row of the original up to its own last Seq.

const (
	copyRows  = 10_000
	copyBytes = 16 << 20
	// copiedColumns are those of format 1 that format 2 keeps.
	copiedColumns = "seq, appended_us, size, id, topic, type, time_us, encoding, properties, payload"
	// ofFormat1 holds for every row of format 1, and is an error on a table of format 2.
	ofFormat1 = "total_size IS NOT NULL"
)

// source is the original under one of its names.
type source struct {
	table     string
	condition string // is added to each chunk's query
	lock      string // the table whose row a process locks while it copies a chunk
}

// copyBesideWriters ends when little is left to copy.
func (r rebuild) copyBesideWriters(ctx context.Context) error {
	for {
		if err := r.trimCopy(ctx); err != nil {
			return err
		}
		chunks, err := r.catchUp(ctx, source{table: r.messages, condition: ofFormat1, lock: r.newLock})
		if err != nil || chunks <= 1 {
			return err
		}
	}
}

// copyRest accepts a table of either format, since another process may have changed it in place before step 2.
func (r rebuild) copyRest(ctx context.Context) error {
	_, err := r.catchUp(ctx, source{table: r.stopped, condition: "TRUE", lock: r.lockTable()})
	return err
}

// catchUp copies what the source has now, and returns how many chunks that took.
func (r rebuild) catchUp(ctx context.Context, from source) (chunks int, err error) {
	end, err := r.number(ctx, "SELECT MAX(seq) FROM "+from.table)
	for reached := int64(0); err == nil && reached < end; chunks++ {
		err = r.Transact(ctx, func(tx sqlstore.Querier) (err error) {
			reached, err = r.copyChunk(ctx, tx, from, end)
			return err
		})
	}
	return chunks, err
}

// copyChunk returns the Seq up to which the copy is complete. Its lock keeps processes from
// copying the same chunk, and its transaction keeps the copy from being replaced meanwhile.
func (r rebuild) copyChunk(ctx context.Context, tx sqlstore.Querier, from source, end int64) (int64, error) {
	if _, err := queryNumber(ctx, tx, "SELECT MAX(id) FROM "+from.lock+" WHERE id = 1 FOR UPDATE"); err != nil {
		return 0, err
	}
	after, err := queryNumber(ctx, tx, "SELECT MAX(seq) FROM "+r.copy)
	if err != nil || after >= end {
		return after, err
	}
	through, err := queryNumber(ctx, tx, sqlstore.EndOfPage(from.table, after, copyRows, copyBytes))
	if err != nil || through == 0 { // the rest has been evicted
		return end, err
	}
	// REPLACE lets a row take the ID of one that has expired since it was copied.
	const chunk = "REPLACE INTO %s (%s) SELECT %[2]s FROM %s WHERE seq > %d AND seq <= %d AND %s"
	_, err = tx.ExecContext(ctx, fmt.Sprintf(chunk, r.copy, copiedColumns, from.table, after, through, from.condition))
	return through, err
}

// trimCopy deletes the rows that are older than all of the original's. They were evicted
// after they were copied, or else are of another log.
func (r rebuild) trimCopy(ctx context.Context) error {
	oldest, err := r.number(ctx, fmt.Sprintf("SELECT COALESCE((SELECT MIN(seq) FROM %s), seq + 1) FROM %s", r.messages, r.tables.Head))
	if err != nil {
		return err
	}
	for {
		first, err := r.number(ctx, "SELECT MIN(seq) FROM "+r.copy)
		if err != nil || first == 0 || first >= oldest {
			return err
		}
		if err := r.alter(ctx, fmt.Sprintf("DELETE FROM %s WHERE seq < %d ORDER BY seq LIMIT %d", r.copy, oldest, copyRows)); err != nil {
			return err
		}
	}
}
