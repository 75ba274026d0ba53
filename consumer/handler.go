package consumer

import (
	"context"
	"database/sql"

	"github.com/kfka-go/eventlog/kfka"
)

// Handler is what [Consumer.Run] calls. Make one with [Each], [Batches], [EachTx],
// [BatchesTx] or [PerWorker]. Returning nil acknowledges; after an error or a
// panic the same messages come again, so a handler that may fail should not change them.
type Handler struct {
	handle    func(context.Context, *sql.Tx, []kfka.Message) error
	single    bool // the user's function sees one message at a time
	inTx      bool
	perWorker func(worker int) Handler
}

// Each calls f for one message at a time. All workers share it.
func Each(f func(ctx context.Context, msg kfka.Message) error) Handler {
	h := EachTx(func(ctx context.Context, _ *sql.Tx, msg kfka.Message) error { return f(ctx, msg) })
	h.inTx = false
	return h
}

// Batches calls f with as many messages as are waiting, up to Options.BatchSize.
func Batches(f func(ctx context.Context, msgs []kfka.Message) error) Handler {
	return Handler{handle: func(ctx context.Context, _ *sql.Tx, msgs []kfka.Message) error { return f(ctx, msgs) }}
}

// EachTx is [Each] inside the transaction that stores the position, so what f
// writes through tx takes effect exactly once. Several messages may share a
// transaction. f publishes with PublishTx, and neither commits nor rolls back: tx.Commit
// and tx.Rollback end Run, but a statement that does the same goes unnoticed.
func EachTx(f func(ctx context.Context, tx *sql.Tx, msg kfka.Message) error) Handler {
	return Handler{single: true, inTx: true, handle: func(ctx context.Context, tx *sql.Tx, msgs []kfka.Message) error {
		for _, msg := range msgs {
			if err := f(ctx, tx, msg); err != nil {
				return err
			}
		}
		return nil
	}}
}

// BatchesTx is [Batches] inside a transaction, as for [EachTx].
func BatchesTx(f func(ctx context.Context, tx *sql.Tx, msgs []kfka.Message) error) Handler {
	return Handler{inTx: true, handle: f}
}

// PerWorker gives each worker, numbered from 0, a handler of its own, which is
// never called concurrently.
func PerWorker(newHandler func(worker int) Handler) Handler { return Handler{perWorker: newHandler} }
