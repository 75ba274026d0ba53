package consumer

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/kfka-go/eventlog/consumer/internal/board"
	"github.com/kfka-go/eventlog/internal/base/retry"
	"github.com/kfka-go/eventlog/internal/core/backlog"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/store/contract"
)

const (
	// longestTx is what a handler's transaction aims to stay below.
	longestTx = 250 * time.Millisecond
	// txsPerLease is how many of a handler's transactions should fit into one lease.
	txsPerLease = 8
	// txGrowth is the factor by which a transaction may be larger than the previous transaction.
	txGrowth = 4
	// probeTimeout is how long the database has to show that it takes commits.
	probeTimeout = 2 * time.Second
	// outagePause is how long a worker rests after the database has been away.
	outagePause = 100 * time.Millisecond
)

var errTxEnded = errors.New("a handler committed or rolled back the transaction that it was lent")

// attempt is how far a transaction has come. Only where an error arose says whose
// it is: the handler's error may wrap any of the store's errors.
type attempt struct {
	hasBegun, handlerFailed, wasEnded bool
	err                               error
}

func (w *worker) performInTransaction(ctx context.Context, l *lease, msgs []kfka.Message) {
	b := w.m.board
	a := w.attempt(ctx, l, msgs)
	switch {
	case a.err == nil:
		w.m.hasAcks.Store(true)
		b.Finish(&w.call, board.Committed)
	case a.wasEnded && ctx.Err() == nil:
		w.m.leave(errTxEnded)
		b.Return(&w.call, false)
	case a.handlerFailed:
		w.fail(ctx, msgs, a.err)
	case errors.Is(a.err, ErrFenced), errors.Is(a.err, kfka.ErrOutcomeUnknown), ctx.Err() != nil && a.hasBegun:
		// The commit may have happened, and only the database can say so once this member is gone.
		w.report(msgs, w.call.Taken[0].Tries+1, fmt.Errorf("the lease or the transaction was lost: %w", a.err))
		b.Drop(&w.call)
		w.m.noteFenced(l.member)
	case !a.hasBegun && !isOutage(a.err) && ctx.Err() == nil:
		w.m.leave(a.err)
		b.Return(&w.call, false)
	case !a.hasBegun || isOutage(a.err):
		w.noteLostTransaction(ctx, l, msgs, a)
	default: // the database has refused what the handler wrote
		w.fail(ctx, msgs, a.err)
	}
}

func (w *worker) progress(l *lease, seqs []int64) contract.Progress {
	return contract.Progress{Name: w.m.c.name, Member: l.member, Lease: w.m.c.lease, Ack: backlog.NewAck(seqs, true)}
}

// attempt runs the handler in one transaction, which acknowledges all of the call's messages.
func (w *worker) attempt(ctx context.Context, l *lease, msgs []kfka.Message) (a attempt) {
	seqs := make([]int64, len(w.call.Taken))
	for i := range seqs {
		seqs[i] = w.call.Taken[i].Seq
	}
	start := time.Now()
	a.err = w.transact(ctx, w.transactor, w.progress(l, seqs), func(tx kfka.Tx, handle handleFunc) error {
		a.hasBegun = true
		err := w.handleAll(ctx, handle, msgs)
		if err != nil {
			a.handlerFailed = true
			a.wasEnded = errors.Is(tx.Rollback(), sql.ErrTxDone)
		}
		return err
	})
	if !a.handlerFailed {
		a.wasEnded = errors.Is(a.err, sql.ErrTxDone)
	}
	target := min(w.m.c.lease/txsPerLease, longestTx)
	fitting := int64(len(msgs)) * int64(target) / int64(time.Since(start)+1)
	w.txSize = int(max(1, min(fitting, txGrowth*int64(w.txSize), int64(w.BatchSize))))
	return a
}

// handleAll lets the board follow a transaction that single messages share, so that the board can
// free the other messages from a slow message.
func (w *worker) handleAll(ctx context.Context, handle handleFunc, msgs []kfka.Message) (err error) {
	if !w.single {
		err = w.invoke(ctx, handle, msgs)
	}
	for i := 0; w.single && i < len(msgs) && err == nil; i++ {
		if !w.m.board.Reach(&w.call, msgs[i].Seq) {
			return context.Canceled
		}
		err = w.invoke(ctx, handle, msgs[i:i+1])
	}
	if err == nil && !w.m.board.Reach(&w.call, 0) {
		return context.Canceled
	}
	return cmp.Or(err, ctx.Err())
}

// noteLostTransaction follows a transaction that has failed outside its handler, and has not been committed.
// Any broken connection can cause one such failure. A further failure counts as a try of a lone message,
// if the database takes other commits.
func (w *worker) noteLostTransaction(ctx context.Context, l *lease, msgs []kfka.Message, a attempt) {
	cause := fmt.Errorf("the transaction was lost: %w", a.err)
	taken := &w.call.Taken[0]
	mayBeAtFault := a.hasBegun && w.takesCommits(l)
	isAlone := len(w.call.Taken) == 1
	if mayBeAtFault && isAlone && (taken.WasLost || taken.Tries > 0) {
		w.fail(ctx, msgs, cause)
		return
	}
	w.report(msgs, taken.Tries+1, cause)
	taken.WasLost = mayBeAtFault && isAlone
	if !mayBeAtFault {
		_ = retry.Sleep(w.m.stopping, outagePause) // the next call sees the end
	}
	w.m.board.Return(&w.call, mayBeAtFault)
}

// takesCommits runs a transaction with nothing in it but an empty ack. A read would
// prove less: a server with a full disk still answers.
func (w *worker) takesCommits(l *lease) bool {
	ctx, cancel := context.WithTimeout(w.m.stopping, probeTimeout)
	defer cancel()
	w.m.hasAcks.Store(true)
	return w.transact(ctx, w.transactor, w.progress(l, nil), func(kfka.Tx, handleFunc) error { return nil }) == nil
}
