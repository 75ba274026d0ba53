package postgres

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/kfka-go/eventlog/store/contract"
	"github.com/kfka-go/eventlog/store/internal/sqlstore"
)

// Tx returns a transaction of pgx's own API as one that PublishTx, ScheduleTx and CancelTx
// take. It may be a nested transaction. Commit or roll back tx itself, as ever.
func Tx(tx pgx.Tx) contract.Tx { return nativeTx{tx} }

// Beginner is a *pgxpool.Pool, or whatever else begins transactions of pgx's own API.
type Beginner interface {
	Begin(ctx context.Context) (pgx.Tx, error)
}

// Begin returns what consumer.EachIn and consumer.BatchesIn need to give their handlers a pgx.Tx.
func Begin(pool Beginner) func(context.Context) (pgx.Tx, contract.Tx, error) {
	return func(ctx context.Context) (pgx.Tx, contract.Tx, error) {
		tx, err := pool.Begin(ctx)
		return tx, Tx(tx), err
	}
}

// asSQLError lets a transaction that has ended look like one of database/sql.
func asSQLError(err error) error {
	if errors.Is(err, pgx.ErrTxClosed) {
		return fmt.Errorf("%w: %w", sql.ErrTxDone, err)
	}
	return err
}

type nativeTx struct{ tx pgx.Tx }

func (n nativeTx) Commit() error { return n.tx.Commit(context.Background()) }

func (n nativeTx) Rollback() error { return asSQLError(n.tx.Rollback(context.Background())) }

// lastTransaction is the key under which a connection remembers its [joined] transaction.
const lastTransaction = "kfka.transaction"

type joined struct {
	id    int64 // the server's
	state *sqlstore.Transaction
}

// Join implements [sqlstore.Native]. It asks the server which transaction this is, because
// one transaction can have many values of pgx.Tx.
func (e *engine) Join(ctx context.Context, tx contract.Tx) (sqlstore.CallerTx, bool, error) {
	native, isNative := tx.(nativeTx)
	if !isNative {
		return sqlstore.CallerTx{}, false, nil
	}
	if native.tx == nil {
		return sqlstore.CallerTx{}, true, errors.New("the pgx.Tx is nil")
	}
	var id int64
	if err := native.tx.QueryRow(ctx, "SELECT txid_current()").Scan(&id); err != nil {
		return sqlstore.CallerTx{}, true, err
	}
	remembered := native.tx.Conn().PgConn().CustomData()
	last, _ := remembered[lastTransaction].(joined)
	if last.id != id {
		last = joined{id: id, state: sqlstore.NewTransaction()}
		remembered[lastTransaction] = last
	}
	return sqlstore.CallerTx{Querier: relayed{db: e.relay(), tx: native.tx}, Transaction: last.state}, true, nil
}
