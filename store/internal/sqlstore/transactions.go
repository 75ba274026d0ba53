package sqlstore

import (
	"database/sql"
	"fmt"
	"math/rand/v2"
	"reflect"
	"runtime"
	"sync"
	"weak"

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
	ids            map[string]bool // those that it has looked up
}

// add returns the transaction's number, unless the records take it over a limit.
func (t *transactions) add(tx *sql.Tx, recs []contract.Record) (int64, error) {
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

// noteIDs returns those that the transaction has used before.
func (t *transactions) noteIDs(tx *sql.Tx, ids []string) (again []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	own := t.find(tx)
	if own.ids == nil {
		own.ids = map[string]bool{}
	}
	for _, id := range ids {
		if own.ids[id] {
			again = append(again, id)
		}
		own.ids[id] = true
	}
	return again
}

// find adds the transaction if it is new. The caller holds mu.
func (t *transactions) find(tx *sql.Tx) *transaction {
	if t.open == nil {
		t.open = map[weak.Pointer[sql.Tx]]*transaction{}
		t.last = rand.Int64N(1 << 62)
	}
	key := weak.Make(tx)
	if t.open[key] == nil {
		t.last++
		t.open[key] = &transaction{number: t.last}
		runtime.AddCleanup(tx, t.forget, key)
	}
	return t.open[key]
}

func (t *transactions) forget(key weak.Pointer[sql.Tx]) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.open, key)
}

// plainTx returns the *sql.Tx that tx is, or has in a field named Tx, as sqlx's and other wrappers do.
func plainTx(tx contract.Tx) (*sql.Tx, error) {
	for inner := tx; inner != nil; inner = fieldTx(inner) {
		if plain, ok := inner.(*sql.Tx); ok && plain != nil {
			return plain, nil
		}
	}
	return nil, fmt.Errorf("the transaction is nil, or a %T that is no *sql.Tx and embeds none", tx)
}

func fieldTx(tx contract.Tx) contract.Tx {
	wrapper := reflect.Indirect(reflect.ValueOf(tx))
	if wrapper.Kind() != reflect.Struct {
		return nil
	}
	field := wrapper.FieldByName("Tx")
	if !field.IsValid() {
		return nil
	}
	inner, _ := reflect.TypeAssert[contract.Tx](field)
	return inner
}
