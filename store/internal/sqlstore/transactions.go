package sqlstore

import (
	"database/sql"
	"fmt"
	"math/rand/v2"
	"runtime"
	"sync"
	"weak"

	"github.com/jmoiron/sqlx"

	"github.com/kfka-go/eventlog/store/contract"
)

// transactions numbers the callers' transactions, so that all that one stages enters the
// log together. MySQL and SQLite tell no client which transaction it is in, and
// database/sql does not say when one has ended, so an entry lives as long as its *sql.Tx.
type transactions struct {
	mu   sync.Mutex
	open map[weak.Pointer[sql.Tx]]*transaction
	last int64 // begins at random, so that no other process has the same numbers
}

type transaction struct {
	number         int64
	records, bytes int
}

// add returns the transaction's number, unless the records take it over a limit.
func (t *transactions) add(tx contract.Tx, recs []contract.Record) (int64, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	own := t.find(tx)
	records, bytes := own.records+len(recs), own.bytes
	for i := range recs {
		bytes += recs[i].Size()
	}
	if records > contract.MaxBatchRecords || bytes > contract.MaxBatchBytes {
		return 0, fmt.Errorf("%w: %d messages of %d bytes in one transaction are over the limit of %d messages or %d bytes",
			contract.ErrInvalidMessage, records, bytes, contract.MaxBatchRecords, contract.MaxBatchBytes)
	}
	own.records, own.bytes = records, bytes
	return own.number, nil
}

// find takes each call with a transaction of an unknown type for a new one. The caller holds mu.
func (t *transactions) find(tx contract.Tx) *transaction {
	if t.open == nil {
		t.open = map[weak.Pointer[sql.Tx]]*transaction{}
		t.last = rand.Int64N(1 << 62)
	}
	plain, _ := tx.(*sql.Tx)
	if extended, ok := tx.(*sqlx.Tx); ok {
		plain = extended.Tx
	}
	key := weak.Make(plain)
	if known := t.open[key]; known != nil {
		return known
	}
	t.last++
	own := &transaction{number: t.last}
	if plain != nil {
		t.open[key] = own
		runtime.AddCleanup(plain, t.forget, key)
	}
	return own
}

func (t *transactions) forget(key weak.Pointer[sql.Tx]) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.open, key)
}
