package sink

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"hash/maphash"

	"github.com/kfka-go/eventlog/transfer/internal/data"
)

// tally compares two sets of rows that come in any order. It keeps a hash of each value in a
// temporary database, which sorts on disk.
type tally struct {
	columns []string
	seed    maphash.Seed
	*scratch
}

// side is where a row is from.
type side int

const (
	ofSource side = 1
	ofSink   side = -1
)

const hashBytes = 8

func newTally(ctx context.Context, columns []string) (*tally, error) {
	const create = "CREATE TABLE seen (key BLOB, hashes BLOB, side INTEGER, label TEXT)"
	seen, err := newScratch(ctx, create, "INSERT INTO seen VALUES (?, ?, ?, ?)")
	return &tally{columns: columns, seed: maphash.MakeSeed(), scratch: seen}, err
}

// keepLastOfEachKey forgets the rows so far that a later row with the same key replaces.
func (t *tally) keepLastOfEachKey(ctx context.Context) error {
	return t.session.Run(ctx, "DELETE FROM seen WHERE rowid NOT IN (SELECT MAX(rowid) FROM seen GROUP BY key)")
}

// add takes a key of "" for rows that have none. Equal rows with a key count once.
func (t *tally) add(ctx context.Context, from side, key, label string, values []data.Value) error {
	hashes := make([]byte, 0, hashBytes*len(values))
	for _, v := range values {
		var hash uint64 // for NULL
		if v != nil {
			hash = maphash.Bytes(t.seed, v)
		}
		hashes = binary.BigEndian.AppendUint64(hashes, hash)
	}
	_, err := t.insert.ExecContext(ctx, []byte(key), hashes, int64(from), label)
	return err
}

// surpluses has each version of a row that one side has more often than the other. The versions of one key are together.
const surpluses = `SELECT key, hashes, surplus, label FROM (
	SELECT key, hashes, IIF(length(key) > 0, MAX(side) + MIN(side), 2 * SUM(side)) / 2 AS surplus, MIN(label) AS label, MIN(rowid) AS n
	FROM seen GROUP BY key, hashes HAVING surplus <> 0
) ORDER BY MIN(n) OVER (PARTITION BY IIF(length(key) > 0, key, n)), surplus DESC`

type surplus struct {
	key, hashes []byte
	count       int64 // above 0 if the source has more, and below 0 if the sink has
	label       string
}

func (t *tally) finish(ctx context.Context) (c Comparison, err error) {
	rows, err := t.session.QueryContext(ctx, surpluses)
	if err != nil {
		return c, err
	}
	defer rows.Close()
	var unmatched *surplus // of the source, for which the sink may have another version
	for rows.Next() {
		var s surplus
		if err := rows.Scan(&s.key, &s.hashes, &s.count, &s.label); err != nil {
			return c, err
		}
		if unmatched != nil && s.count < 0 && len(s.key) > 0 && bytes.Equal(s.key, unmatched.key) {
			c.Different++
			c.name(unmatched.label, fmt.Sprintf("differs in %q", t.differing(unmatched.hashes, s.hashes)))
			unmatched = nil
			continue
		}
		c.addMissing(unmatched)
		unmatched = nil
		if s.count > 0 {
			unmatched = &s
		} else {
			c.Extra -= s.count
			c.name(s.label, "is only in the sink")
		}
	}
	c.addMissing(unmatched)
	return c, rows.Err()
}

func (c *Comparison) addMissing(s *surplus) {
	if s != nil {
		c.Missing += s.count
		c.name(s.label, "is missing")
	}
}

func (t *tally) differing(a, b []byte) (columns []string) {
	for i, name := range t.columns {
		if !bytes.Equal(a[i*hashBytes:][:hashBytes], b[i*hashBytes:][:hashBytes]) {
			columns = append(columns, name)
		}
	}
	return columns
}
