package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"

	"github.com/kfka-go/eventlog/consumer/internal/board"
	"github.com/kfka-go/eventlog/internal/base/hidden"
	"github.com/kfka-go/eventlog/internal/base/retry"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/store/contract"
)

// worker makes one call of its handler after another.
type worker struct {
	Options
	Handler
	transactor contract.Transactor

	m    *member
	call board.Call
	// txSize follows how long transactions take, so that none outlasts the lease.
	txSize int
	one    [1]kfka.Message // saves a handler of single messages the allocation
}

// work runs until the member stops. Its calls share one context, until that context has been cancelled.
func (w *worker) work(handlers context.Context, m *member) {
	w.m = m
	hasReturned := false
	defer func() {
		if !hasReturned {
			m.leave(errors.New("a handler ended its goroutine"))
			m.board.Return(&w.call, false)
		}
	}()
	for isOpen := true; isOpen; {
		ctx, cancel := context.WithCancel(handlers)
		w.call.Cancel = cancel
		for isOpen && ctx.Err() == nil {
			w.call.Size = w.nextSize()
			isOpen = m.board.Take(&w.call)
			if isOpen {
				w.perform(ctx)
			}
		}
		cancel()
		isOpen = isOpen && handlers.Err() == nil
	}
	hasReturned = true
}

func (w *worker) nextSize() int {
	switch {
	case w.transact != nil:
		return w.txSize
	case w.single:
		return 1
	}
	return w.BatchSize
}

// perform makes the call, and tells the board what has come of it.
func (w *worker) perform(ctx context.Context) {
	b := w.m.board
	lease, msgs, err := w.prepare(ctx)
	switch {
	case err != nil:
		if ctx.Err() == nil && w.m.stopping.Err() == nil && !errors.Is(err, ErrFenced) {
			w.m.leave(err)
		}
		b.Return(&w.call, false)
	case len(msgs) == 0:
		b.Finish(&w.call, board.Erased)
	case w.transact != nil:
		w.performInTransaction(ctx, lease, msgs)
	default:
		if err := w.invoke(ctx, w.handle, msgs); err != nil {
			w.fail(ctx, msgs, err)
		} else {
			b.Finish(&w.call, board.Handled)
		}
	}
}

// prepare waits until the member has its lease, and returns the call's messages that have not been erased.
func (w *worker) prepare(ctx context.Context) (l *lease, msgs []kfka.Message, err error) {
	for failures := 0; ; failures++ {
		l = w.m.lease.Load()
		switch {
		case l == nil:
			return nil, nil, ErrFenced
		case l.holds():
			msgs, err = w.unpack(ctx)
			if !isOutage(err) {
				return l, msgs, cmp.Or(err, ctx.Err(), w.m.stopping.Err())
			}
		}
		if err := cmp.Or(retry.Database.Wait(w.m.stopping, failures), ctx.Err()); err != nil {
			return nil, nil, err
		}
	}
}

// unpack decodes the call's messages, and gives those back to the board that no longer fit the window.
// Unpacked, a message can be a thousand times its stored size.
func (w *worker) unpack(ctx context.Context) ([]kfka.Message, error) {
	msgs := w.one[:0]
	if !w.single {
		msgs = make([]kfka.Message, 0, len(w.call.Taken)) // the handler may keep it
	}
	bytes := 0
	for i := range w.call.Taken {
		if bytes >= board.WindowBytes {
			w.m.board.Shorten(&w.call, i)
			break
		}
		msg, isErased, err := openTaken(ctx, w.m.c.m, &w.call.Taken[i])
		if err != nil {
			return nil, err
		}
		if isErased {
			continue
		}
		msgs = append(msgs, msg)
		bytes += len(msg.Payload)
	}
	return msgs, nil
}

// openTaken decodes a message, unless it has been erased since it was read.
func openTaken(ctx context.Context, m *kfka.Manager, taken *board.Taken) (msg kfka.Message, isErased bool, err error) {
	isErased, err = taken.Screen.Hides(ctx, taken.Seq)
	if err != nil {
		return msg, false, fmt.Errorf("look for erased messages: %w", err)
	}
	if !isErased {
		msg, err = hidden.In(m).Config().Decode(&taken.Record)
	}
	return msg, isErased, err
}

// invoke calls the user's function once.
func (w *worker) invoke(ctx context.Context, handle handleFunc, msgs []kfka.Message) (err error) {
	defer func() {
		if v := recover(); v != nil {
			err = fmt.Errorf("the handler panicked: %v\n%s", v, debug.Stack())
		}
	}()
	if tries := w.call.Taken[0].Tries; tries > 0 {
		ctx = context.WithValue(ctx, tryKey{}, tries)
	}
	if w.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, w.Timeout)
		defer cancel()
	}
	c := w.m.c
	if !c.isTraced {
		return handle(ctx, msgs)
	}
	return hidden.In(c.m).Config().Handling(ctx, c.name, msgs, func(ctx context.Context) error { return handle(ctx, msgs) })
}

// fail follows a call that has returned an error.
func (w *worker) fail(ctx context.Context, msgs []kfka.Message, cause error) {
	b := w.m.board
	taken := w.call.Taken[0]
	switch {
	case ctx.Err() != nil: // the message is not to blame
		w.report(msgs, taken.Tries+1, fmt.Errorf("the call was cancelled: %w", cause))
		b.Return(&w.call, false)
	case len(w.call.Taken) > 1: // find the message at fault
		if !w.single {
			w.report(msgs, 1, cause)
		}
		b.Return(&w.call, true)
	default:
		w.report(msgs, taken.Tries+1, cause)
		disposition := dispositionOf(taken.Past, cause, w.MaxTries, w.backoff(), func() bool { return b.Counts(&w.call) })
		if disposition.IsDead {
			w.giveUp(ctx, msgs, &disposition)
		}
		b.Fail(&w.call, disposition)
	}
}

// giveUp announces a dead letter. If that fails, the message lives on.
func (w *worker) giveUp(ctx context.Context, msgs []kfka.Message, disposition *board.Disposition) {
	c := w.m.c
	if w.DeadLetterTopic != "" {
		if err := c.announce(ctx, w.DeadLetterTopic, &w.call.Taken[0].Record, disposition.Error, w.m.round.Load()); err != nil {
			w.report(msgs, disposition.Tries, fmt.Errorf("announce the dead letter: %w", err))
			disposition.IsDead, disposition.Pause = false, w.backoff().Delay(disposition.Tries)
			return
		}
	}
	noteDeadLetter(c.m, c.name)
}

func (w *worker) report(msgs []kfka.Message, try int, err error) {
	if w.OnError != nil {
		w.OnError(Failure{Worker: w.call.Worker, Messages: slices.Clone(msgs), Try: try, Err: err})
		return
	}
	c := w.m.c
	c.m.Logger().Error("kfka: a consumer's handler failed", "consumer", c.name, "seq", w.call.Taken[0].Seq, "try", try, "error", err)
}
