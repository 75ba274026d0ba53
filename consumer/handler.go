package consumer

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/store/contract"
)

// Handler is what [Consumer.Run] calls. Make one with [Each], [Batches], [EachTx], [BatchesTx],
// [EachIn], [BatchesIn] or [PerWorker]. Returning nil acknowledges; after an error or a
// panic the same messages come again.
type Handler struct {
	// Exactly one of these three functions is set.
	handle    handleFunc
	transact  transactFunc
	perWorker func(worker int) Handler

	single bool // the user's function sees one message at a time
}

// handleFunc calls the user's function once.
type handleFunc = func(context.Context, []kfka.Message) error

// txWork is the body of a transaction.
type txWork = func(kfka.Tx, handleFunc) error

// transactFunc runs work in a transaction that also stores the progress. It gives work
// the user's function, bound to that transaction.
type transactFunc = func(ctx context.Context, store contract.Transactor, p contract.Progress, work txWork) error

// Each calls f for one message at a time. All workers share it.
func Each(f func(ctx context.Context, msg kfka.Message) error) Handler {
	return Handler{single: true, handle: func(ctx context.Context, msgs []kfka.Message) error { return f(ctx, msgs[0]) }}
}

// Batches calls f with as many messages as are waiting, up to Options.BatchSize.
// After an error they come again in smaller batches, down to the message at fault.
func Batches(f func(ctx context.Context, msgs []kfka.Message) error) Handler {
	return Handler{handle: f}
}

// EachTx is [Each] inside the transaction that acknowledges the message, so what f
// writes through tx takes effect exactly once. Several messages may share a
// transaction. f publishes with PublishTx, and neither commits nor rolls back: tx.Commit
// and tx.Rollback end Run, but a statement that does the same goes unnoticed.
func EachTx(f func(ctx context.Context, tx *sql.Tx, msg kfka.Message) error) Handler {
	h := BatchesTx(func(ctx context.Context, tx *sql.Tx, msgs []kfka.Message) error { return f(ctx, tx, msgs[0]) })
	h.single = true
	return h
}

// BatchesTx is [Batches] inside a transaction, as for [EachTx].
func BatchesTx(f func(ctx context.Context, tx *sql.Tx, msgs []kfka.Message) error) Handler {
	return Handler{transact: func(ctx context.Context, store contract.Transactor, p contract.Progress, work txWork) error {
		return store.Transact(ctx, p, func(tx *sql.Tx) error {
			return work(tx, func(ctx context.Context, msgs []kfka.Message) error { return f(ctx, tx, msgs) })
		})
	}}
}

// Begin starts a transaction on the log's database. It returns the transaction as a handler wants it,
// and as PublishTx takes it. postgres.Begin makes a Begin for pgx.
type Begin[T any] = func(ctx context.Context) (T, kfka.Tx, error)

// EachIn is [EachTx] with transactions of your own kind, such as a pgx.Tx.
func EachIn[T any](begin Begin[T], f func(ctx context.Context, tx T, msg kfka.Message) error) Handler {
	h := BatchesIn(begin, func(ctx context.Context, tx T, msgs []kfka.Message) error { return f(ctx, tx, msgs[0]) })
	h.single = true
	return h
}

// BatchesIn is [BatchesTx] with transactions of your own kind.
func BatchesIn[T any](begin Begin[T], f func(ctx context.Context, tx T, msgs []kfka.Message) error) Handler {
	return Handler{transact: func(ctx context.Context, store contract.Transactor, p contract.Progress, work txWork) error {
		own, tx, err := begin(ctx)
		if err != nil {
			return fmt.Errorf("%w: begin a transaction: %w", kfka.ErrUnavailable, err)
		}
		defer func() { _ = tx.Rollback() }() // a rollback after a commit fails harmlessly
		return store.Finish(ctx, tx, p, func() error {
			return work(tx, func(ctx context.Context, msgs []kfka.Message) error { return f(ctx, own, msgs) })
		})
	}}
}

// PerWorker gives each worker, numbered from 0, a handler of its own, which is
// never called concurrently. Each key stays with one worker, and waits while that worker is busy.
func PerWorker(newHandler func(worker int) Handler) Handler { return Handler{perWorker: newHandler} }
