package sqlstore

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/kfka-go/eventlog/store/contract"
)

// windowGrowth is by how much the search widens when it has found no whole transaction.
const windowGrowth = 8

// stagedTx is the rows of one transaction.
type stagedTx struct {
	keys  []int64
	bytes int
}

func (t *stagedTx) last() int64 { return t.keys[len(t.keys)-1] }

// Staged implements [contract.Outbox]. It fails with [contract.ErrUnstaged] if another process is moving the same records.
func (s *Store) Staged(ctx context.Context, maxRecords, maxBytes int) (transactions [][]contract.Record, err error) {
	err = s.reading(ctx, func(ctx context.Context, on *Store) error {
		whole, err := on.wholeTransactions(ctx, maxRecords)
		if err != nil {
			return err
		}
		transactions, err = on.loadStaged(ctx, firstTransactions(whole, maxRecords, maxBytes))
		return err
	})
	return transactions, err
}

// wholeTransactions returns the transactions that end among the first rows, in the order of their last keys.
func (s *Store) wholeTransactions(ctx context.Context, window int) ([]*stagedTx, error) {
	for ; ; window *= windowGrowth {
		byNumber, end, err := s.firstStaged(ctx, window)
		if err != nil {
			return nil, err
		}
		if end > 0 {
			if err := s.dropUnfinished(ctx, byNumber, end); err != nil {
				return nil, err
			}
		}
		if len(byNumber) > 0 || end == 0 {
			return slices.SortedFunc(maps.Values(byNumber), func(a, b *stagedTx) int { return cmp.Compare(a.last(), b.last()) }), nil
		}
	}
}

// firstStaged returns the first rows by their transaction's number, and the last row's
// key if there may be more. A row that a process of format 1 has staged stands alone.
func (s *Store) firstStaged(ctx context.Context, window int) (byNumber map[int64]*stagedTx, end int64, err error) {
	b := s.build("SELECT seq, COALESCE(tx, -seq), size FROM ", s.cfg.Staged, s.engine.UseIndex("")).ordered(false, window)
	err = s.query(ctx, b.done(), func(rows result) error {
		byNumber = map[int64]*stagedTx{}
		for count := 1; rows.Next(); count++ {
			var key, number int64
			var size int
			if err := rows.Scan(&key, &number, &size); err != nil {
				return err
			}
			if byNumber[number] == nil {
				byNumber[number] = &stagedTx{}
			}
			t := byNumber[number]
			t.keys = append(t.keys, key)
			t.bytes += size
			if count == window {
				end = key
			}
		}
		return nil
	})
	return byNumber, end, err
}

// dropUnfinished leaves out the transactions that have rows beyond end.
func (s *Store) dropUnfinished(ctx context.Context, byNumber map[int64]*stagedTx, end int64) error {
	for numbers := range slices.Chunk(slices.Sorted(maps.Keys(byNumber)), listChunk) {
		b := s.build("SELECT tx FROM ", s.cfg.Staged, s.engine.UseIndex(s.cfg.Staged+"_tx"), " WHERE tx IN (", list(numbers), ")",
			" GROUP BY tx HAVING MAX(seq) > ").number(end)
		unfinished, err := queryAll(ctx, s, b.done(), scanOne[int64])
		if err != nil {
			return err
		}
		for _, number := range unfinished {
			delete(byNumber, number)
		}
	}
	return nil
}

// firstTransactions ends with the transaction that reaches either limit.
func firstTransactions(all []*stagedTx, maxRecords, maxBytes int) []*stagedTx {
	for i, t := range all {
		maxRecords -= len(t.keys)
		maxBytes -= t.bytes
		if maxRecords <= 0 || maxBytes <= 0 {
			return all[:i+1]
		}
	}
	return all
}

func (s *Store) loadStaged(ctx context.Context, whole []*stagedTx) ([][]contract.Record, error) {
	transactions := make([][]contract.Record, len(whole))
	places := map[int64]*contract.Record{}
	for i, t := range whole {
		transactions[i] = make([]contract.Record, len(t.keys))
		for j, key := range t.keys {
			places[key] = &transactions[i][j]
		}
	}
	for keys := range slices.Chunk(slices.Sorted(maps.Keys(places)), listChunk) {
		b := s.build("SELECT ", recordColumns(s.engine), ", payload FROM ", s.cfg.Staged, s.engine.UseIndex(""), " WHERE ").amongSeqs(keys)
		err := s.eachRecord(ctx, b.done(), func(rec contract.Record) {
			*places[rec.Seq] = rec
			delete(places, rec.Seq)
		})
		if err != nil {
			return nil, err
		}
	}
	if len(places) > 0 {
		return nil, contract.ErrUnstaged
	}
	return transactions, nil
}
