package sqlstore

import (
	"context"
	"database/sql"
	"fmt"
	"math/rand/v2"
	"reflect"
	"runtime"
	"sync"
	"weak"

	"github.com/kfka-go/eventlog/store/contract"
)

// Transaction is what a store remembers of a caller's transaction.
type Transaction struct {
	// number is shared by all the records that the transaction stages, so that they enter the log together. It is
	// random, because MySQL and SQLite tell no client which transaction it is in.
	number int64

	mu             sync.Mutex
	records, bytes int
	ids            map[string]bool // the IDs that it has looked up
	rescheduled    map[string]bool // the IDs that it has scheduled or cancelled
}

// NewTransaction returns the record of a transaction that has done nothing yet.
func NewTransaction() *Transaction {
	return &Transaction{number: rand.Int64N(1 << 62), ids: map[string]bool{}, rescheduled: map[string]bool{}}
}

// add counts the records, unless they take the transaction over a limit.
func (t *Transaction) add(recs []contract.Record) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	records, bytes := t.records+len(recs), t.bytes
	for i := range recs {
		bytes += recs[i].Size()
	}
	if records > contract.MaxBatchRecords || bytes > contract.MaxBatchBytes {
		return fmt.Errorf("%w: %d messages of %d bytes in one transaction are over the limit of %d messages or %d bytes",
			contract.ErrInvalidMessage, records, bytes, contract.MaxBatchRecords, contract.MaxBatchBytes)
	}
	t.records, t.bytes = records, bytes
	return nil
}

// noteIDs returns the IDs that the transaction has used before.
func (t *Transaction) noteIDs(ids []string) (again []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, id := range ids {
		if t.ids[id] {
			again = append(again, id)
		}
		t.ids[id] = true
	}
	return again
}

func (t *Transaction) noteRescheduled(id string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.rescheduled[id] = true
}

// splitRescheduled returns the IDs that the transaction has scheduled or cancelled, and the others.
func (t *Transaction) splitRescheduled(ids []string) (own, others []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, id := range ids {
		if t.rescheduled[id] {
			own = append(own, id)
		} else {
			others = append(others, id)
		}
	}
	return own, others
}

// CallerTx is a caller's transaction, ready for the store's statements.
type CallerTx struct {
	Querier
	*Transaction
}

// Native is an Engine that also takes the transactions of its driver's own API.
type Native interface {
	// Join returns false for any other transaction.
	Join(ctx context.Context, tx contract.Tx) (joined CallerTx, isNative bool, err error)
}

// join keeps a wrapper in the way of the statements, since it may trace them.
func (s *Store) join(ctx context.Context, tx contract.Tx) (CallerTx, error) {
	if native, ok := s.engine.(Native); ok {
		if joined, isNative, err := native.Join(ctx, tx); isNative {
			return joined, err
		}
	}
	plain, err := plainTx(tx)
	if err != nil {
		return CallerTx{}, err
	}
	q, ok := tx.(Querier)
	if !ok {
		q = plain
	}
	return CallerTx{Querier: s.asGuest(q), Transaction: s.transactions.find(plain)}, nil
}

// transactions keeps an entry for as long as its *sql.Tx lives, because database/sql does
// not say when a transaction has ended.
type transactions struct {
	mu   sync.Mutex
	open map[weak.Pointer[sql.Tx]]*Transaction
}

// find adds the transaction if it is new.
func (t *transactions) find(tx *sql.Tx) *Transaction {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.open == nil {
		t.open = map[weak.Pointer[sql.Tx]]*Transaction{}
	}
	key := weak.Make(tx)
	if t.open[key] == nil {
		t.open[key] = NewTransaction()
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
	return nil, fmt.Errorf("the transaction is nil, or a %T that is no *sql.Tx, embeds none, and is not from postgres.Tx", tx)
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
