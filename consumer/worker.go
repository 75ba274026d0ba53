package consumer

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"time"

	"github.com/kfka-go/eventlog/internal/base/hidden"
	"github.com/kfka-go/eventlog/internal/base/retry"
	"github.com/kfka-go/eventlog/internal/core/read"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/store/contract"
)

// longestTx is what a handler's transaction aims to stay below.
const longestTx = 500 * time.Millisecond

// worker runs a handler on one lane of each session in turn.
type worker struct {
	Options
	Handler
	number     int
	backoff    retry.Backoff
	transactor contract.Transactor

	// taken are the messages that it has last taken from its lane, and screen knows which of them are erased.
	taken  []kfka.Message
	screen read.Screen
	tries  tries
	// txSize follows how long transactions take, so that none outlasts the lease.
	txSize int
}

// action is what takes the place of the handler for some messages.
type action = func(context.Context, *sql.Tx, []kfka.Message) error

func (w *worker) work(s *session, l *lane) {
	returned := false
	defer func() {
		if !returned {
			s.leave(errors.New("a handler ended its goroutine"))
		}
	}()
	for !s.stopped() {
		queue, _, err := l.waiting()
		switch {
		case len(queue) > 0:
			take, size := w.BatchSize, w.BatchSize
			if w.inTx {
				take = w.txSize
			} else if w.single {
				size = 1
			}
			w.taken = l.take(min(len(queue), take))
			w.screen = s.c.newScreen()
			w.deliver(s, l, w.taken, size)
			w.taken = nil
		case err != nil:
			s.leave(err)
		default:
			select {
			case <-l.arrived:
			case <-s.feeding.Done():
			}
		}
	}
	returned = true
}

// deliver handles msgs, size at a time, and reports false if the session ends first.
func (w *worker) deliver(s *session, l *lane, msgs []kfka.Message, size int) bool {
	for part := range slices.Chunk(msgs, size) {
		if !w.persist(s, l, part) {
			return false
		}
	}
	return true
}

// persist tries until msgs are acknowledged, and reports false if the session ends first.
func (w *worker) persist(s *session, l *lane, msgs []kfka.Message) bool {
	if len(msgs) == 1 {
		if cause := w.tries.takeLoss(msgs[0].Seq); cause != nil && w.giveUpOrPause(s, l, msgs, cause) {
			return true
		}
	}
	for !s.stopped() {
		left, ok := w.unerased(s, msgs)
		if !ok {
			return false
		}
		called := false
		err := w.try(s, l, msgs, func(ctx context.Context, tx *sql.Tx, _ []kfka.Message) error {
			if len(left) == 0 {
				return nil
			}
			called = true
			return w.handle(ctx, tx, left)
		})
		if err == nil {
			return true
		}
		if s.held.Err() != nil {
			w.reportLoss(s, l, msgs, called, err)
			return false
		}
		if len(msgs) > 1 && (w.single || w.MaxTries > 0) { // find the one at fault
			if !w.single {
				w.report(s, Failure{Messages: msgs, Try: 1, Err: err})
			}
			return w.deliver(s, l, msgs, 1)
		}
		w.tries.of(msgs[0].Seq).failed++
		w.report(s, Failure{Messages: msgs, Try: w.tries.count(), Err: err})
		if w.giveUpOrPause(s, l, msgs, err) {
			return true
		}
	}
	return false
}

// unerased returns those of the taken messages that have not been erased, or false if the session ends first.
func (w *worker) unerased(s *session, msgs []kfka.Message) ([]kfka.Message, bool) {
	for failures := 0; !w.screen.IsCurrent(); failures++ {
		err := w.screen.Refresh(s.feeding, len(w.taken), func(i int) int64 { return w.taken[i].Seq })
		if err == nil {
			break
		}
		if !isOutage(err) && s.feeding.Err() == nil {
			s.leave(fmt.Errorf("look for erased messages: %w", err))
		}
		if retry.Database.Wait(s.feeding, failures) != nil || s.stopped() {
			return nil, false
		}
	}
	isErased := func(msg kfka.Message) bool { return w.screen.Hides(msg.Seq) }
	if slices.ContainsFunc(msgs, isErased) {
		msgs = slices.DeleteFunc(slices.Clone(msgs), isErased)
	}
	return msgs, true
}

// reportLoss reports a try that has ended with its session, and counts it if the message may be the cause.
func (w *worker) reportLoss(s *session, l *lane, msgs []kfka.Message, called bool, cause error) {
	f := Failure{Messages: msgs, Try: 1, Err: fmt.Errorf("the partitions or the transaction were lost: %w", cause)}
	if w.inTx && called {
		w.txSize = 1 // to find the one at fault
		if len(msgs) == 1 {
			f.Try = w.tries.of(msgs[0].Seq).noteLoss(f.Err, w.commitsWithoutHandler(s, l))
		}
	}
	w.report(s, f)
}

// giveUpOrPause follows a failed try. It reports true if msgs have become a dead letter.
func (w *worker) giveUpOrPause(s *session, l *lane, msgs []kfka.Message, cause error) bool {
	count := w.tries.count()
	if w.MaxTries > 0 && count >= w.MaxTries {
		err := w.try(s, l, msgs, w.bury(s, cause))
		if err == nil {
			if hook := s.c.m.Hooks().DeadLetter; hook != nil {
				hook(s.c.name)
			}
			if err := eraseLateLetter(s.held, s.c.m, s.c.name, w.DeadLetterTopic, msgs[0]); err != nil {
				w.report(s, Failure{Messages: msgs, Try: count, Err: fmt.Errorf("see whether the dead letter must be erased: %w", err)})
			}
			return true
		}
		w.report(s, Failure{Messages: msgs, Try: count, Err: fmt.Errorf("publish the dead letter: %w", err)})
	}
	_ = w.backoff.Wait(s.feeding, count-1) // the caller sees the end
	return false
}

func (w *worker) bury(s *session, cause error) action {
	return func(ctx context.Context, tx *sql.Tx, msgs []kfka.Message) error {
		if originOf(msgs[0]).kind == dead {
			return nil // it is one already
		}
		letter := deadLetter(s.c.m, s.group.Group, w.DeadLetterTopic, msgs[0], cause)
		if tx == nil { // a nil *sql.Tx is not a nil kfka.Tx
			return alreadyDead(hidden.In(s.c.m).Relay(ctx, nil, letter...))
		}
		return alreadyDead(hidden.In(s.c.m).Relay(ctx, tx, letter...))
	}
}

// try runs act once, and acknowledges msgs if it succeeds.
func (w *worker) try(s *session, l *lane, msgs []kfka.Message, act action) (err error) {
	last := msgs[len(msgs)-1].Seq
	if w.inTx {
		start := time.Now()
		err = w.transact(s, l, last, func(tx *sql.Tx) error { return guarded(s.held, tx, msgs, act) })
		fitting := int64(len(msgs)) * int64(min(s.c.lease/8, longestTx)) / int64(time.Since(start)+1)
		w.txSize = int(max(1, min(fitting, 4*int64(w.txSize), int64(w.BatchSize))))
	} else {
		err = guarded(s.held, nil, msgs, act)
	}
	if err == nil {
		l.ack(last)
		w.tries.lastLoss = nil // the worker has moved on, so a Seek back must not find it
		s.dirty.Raise()
	}
	return err
}

var errTxEnded = errors.New("a handler committed or rolled back the transaction that it was lent")

// transact runs work in the transaction that stores the position after last. Only
// where an error arose says whose it is: the handler's may wrap any of the store's.
func (w *worker) transact(s *session, l *lane, last int64, work func(*sql.Tx) error) error {
	progress := s.progressTo(l, l.positionAfter(last))
	var began, workFailed, txEnded bool
	err := w.transactor.SaveWith(s.held, progress, s.c.lease, func(tx *sql.Tx) error {
		began = true
		err := work(tx)
		if err != nil {
			workFailed = true
			txEnded = errors.Is(tx.Rollback(), sql.ErrTxDone)
		}
		return err
	})
	if !workFailed {
		txEnded = errors.Is(err, sql.ErrTxDone)
	}
	switch {
	case err == nil, s.held.Err() != nil:
	case txEnded:
		s.abort(errTxEnded)
	case workFailed:
	case errors.Is(err, ErrFenced), isOutage(err):
		s.lose() // the commit may have happened, so only the stored position can say where to go on
	case !began:
		s.abort(err)
	}
	return err // what is left is a refusal of what the handler wrote, which counts as its failure
}

func guarded(ctx context.Context, tx *sql.Tx, msgs []kfka.Message, act action) (err error) {
	defer func() {
		if v := recover(); v != nil {
			err = fmt.Errorf("the handler panicked: %v\n%s", v, debug.Stack())
		}
	}()
	return act(ctx, tx, msgs)
}

func (w *worker) report(s *session, f Failure) {
	if f.Worker = w.number; w.OnError != nil {
		w.OnError(f)
		return
	}
	s.c.m.Logger().Error("kfka: a consumer's handler failed", "consumer", s.c.name, "seq", f.Messages[0].Seq, "try", f.Try, "error", f.Err)
}
