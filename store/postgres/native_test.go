package postgres_test

import (
	"errors"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/kfka-go/eventlog/internal/test/testdb"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/predicate"
	"github.com/kfka-go/eventlog/store/postgres"
	"github.com/kfka-go/eventlog/store/storetest"
)

func openPool(t *testing.T, l testdb.Log) (*pgxpool.Pool, *postgres.Store) {
	t.Helper()
	pool, err := pgxpool.New(Context(t), l.Address)
	Check(t, err)
	t.Cleanup(pool.Close)
	store, err := postgres.NewFromPool(Context(t), pool, postgres.WithLog(l.Name))
	Check(t, err)
	t.Cleanup(func() { Check(t, store.Close()) })
	return pool, store
}

func TestConformanceThroughPgxItself(t *testing.T) {
	storetest.RunTransactions(t, func(t *testing.T) func() kfka.MessageStore {
		l := testdb.Postgres(t).With("pool_max_conns=12")
		return func() kfka.MessageStore {
			pool, store := openPool(t, l)
			return storetest.WithTransactions(store, func() kfka.Tx {
				tx, err := pool.Begin(Context(t))
				Check(t, err)
				return postgres.Tx(tx)
			})
		}
	})
}

// The transaction has the pool's only connection, so the store can ask nothing beside it.
func TestNestedTransactionsOnAPoolOfOne(t *testing.T) {
	for _, mode := range []string{"cache_statement", "exec", "simple_protocol"} {
		t.Run(mode, func(t *testing.T) {
			pool, store := openPool(t, testdb.Postgres(t).With("pool_max_conns=1&default_query_exec_mode="+mode))
			m := New(t, store)
			order := func(id string, version int64) kfka.Message {
				return kfka.Message{ID: id, Topic: "orders", Key: "é", Version: version, Payload: []byte{0, 0xFF}}
			}
			undone := errors.New("undone")
			Check(t, pgx.BeginFunc(m.Ctx, pool, func(tx pgx.Tx) error {
				Check(t, m.PublishTx(m.Ctx, postgres.Tx(tx), order("a", 1)))
				WantError(t, pgx.BeginFunc(m.Ctx, tx, func(nested pgx.Tx) error {
					Check(t, m.PublishTx(m.Ctx, postgres.Tx(nested), order("b", 2)))
					return undone
				}), undone)
				_, err := m.ScheduleTx(m.Ctx, postgres.Tx(tx), time.Now().Add(time.Hour), order("later", 0))
				Check(t, err)
				return m.PublishTx(m.Ctx, postgres.Tx(tx), order("c", 2))
			}))
			got := m.History(predicate.All())
			WantSeqs(t, got, 1, 2)
			Equal(t, "the second", got[1].ID+got[1].Key+string(got[1].Payload), "cé\x00\xff")
		})
	}
}
