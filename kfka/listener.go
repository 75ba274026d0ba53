package kfka

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync"
	"sync/atomic"

	"github.com/kfka-go/eventlog/internal/base/watermark"
	"github.com/kfka-go/eventlog/predicate"
)

// Handler receives a listener's messages, one at a time. An error or a panic
// ends that listener. ctx ends when the listener is closed, or when
// [Manager.Close] runs out of time.
type Handler func(ctx context.Context, msg Message) error

// Listener is a handler that runs on a goroutine of its own.
type Listener struct {
	m       *Manager
	sub     *Subscription
	cancel  context.CancelFunc
	closed  atomic.Bool
	handled watermark.Mark // every match up to it has been handled
	left    sync.Once      // takes the listener out of the Manager's count

	// running ends when the last handler has returned, and err is set.
	running context.Context
	finish  context.CancelFunc
	err     error
}

// errHandlerLeft stands for the result of a handler that has panicked or called runtime.Goexit.
var errHandlerLeft = errors.New("the handler did not return")

// listenerKey marks a handler's context with its Listener.
type listenerKey struct{}

// AddListener calls handler with every message that matches p, from its start
// position on, once and in order, whichever process published it. The position
// is fixed before AddListener returns. The listener runs until it is closed, it
// fails, ctx ends or the Manager is closed.
func (m *Manager) AddListener(ctx context.Context, p predicate.Predicate, handler Handler) (*Listener, error) {
	if handler == nil {
		return nil, errors.New("kfka: add listener: the handler is nil")
	}
	sub, err := m.Subscribe(ctx, p)
	if err != nil {
		return nil, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.open.Err() != nil {
		sub.Close()
		return nil, fmt.Errorf("kfka: add listener: %w", ErrClosed)
	}
	l := &Listener{m: m, sub: sub}
	l.running, l.finish = context.WithCancel(context.Background())
	ctx, l.cancel = context.WithCancel(context.WithValue(ctx, listenerKey{}, l))
	m.listeners.add(1)
	go l.run(ctx, m.cfg.observed(handler))
	return l, nil
}

// Close stops the listener and cancels its handler's context. It does not wait,
// so a handler may call it; [Listener.Done] says when the handler has returned.
func (l *Listener) Close() {
	l.closed.Store(true)
	l.sub.Close()
	l.cancel()
}

// Done is closed when the listener has ended and its handler has returned.
func (l *Listener) Done() <-chan struct{} { return l.running.Done() }

// Err says why the listener ended: the handler's error or panic,
// [ErrHistoryLost], [ErrBeyondHead], the context's error, or [ErrClosed] if the
// Manager was closed. It is nil while the listener runs, and after its own Close.
func (l *Listener) Err() error {
	if l.running.Err() == nil {
		return nil
	}
	return l.err
}

// WaitCaughtUp returns once the handler has finished with every match that any
// process committed before the call. It fails if the listener ends first.
func (l *Listener) WaitCaughtUp(ctx context.Context) error {
	if ctx.Value(listenerKey{}) == l {
		return errors.New("kfka: a handler cannot wait for its own listener to catch up")
	}
	waiting, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(l.running, cancel)()
	err := l.catchUp(waiting)
	switch {
	case err == nil:
		return nil
	case l.Err() != nil:
		return l.Err()
	case l.running.Err() != nil:
		err = ErrClosed
	case ctx.Err() != nil:
		err = ctx.Err()
	}
	return fmt.Errorf("kfka: wait for a listener: %w", err)
}

func (l *Listener) catchUp(ctx context.Context) error {
	last, err := l.sub.sub.Reach(ctx)
	if err != nil {
		return err
	}
	return l.handled.Wait(ctx, last)
}

func (l *Listener) run(ctx context.Context, handler Handler) {
	stop := context.AfterFunc(l.m.alive, l.cancel)
	var seq int64
	failure := errHandlerLeft
	var ended error
	defer func() {
		if v := recover(); v != nil {
			failure = fmt.Errorf("the handler panicked: %v\n%s", v, debug.Stack())
		}
		if failure != nil {
			ended = fmt.Errorf("message %d: %w", seq, failure)
		}
		stop()
		l.end(ctx, ended, failure != nil)
	}()
	var handlerErr error
	handle := func(msg Message) bool {
		seq = msg.Seq
		handlerErr = handler(ctx, msg)
		return handlerErr == nil
	}
	noteProgress := func() { l.handled.Store(l.sub.sub.Seq()) }
	ended = l.sub.deliver(ctx, handle, noteProgress)
	failure = handlerErr
}

// end records why the listener has stopped, and logs the reason unless it was asked to stop.
func (l *Listener) end(ctx context.Context, err error, inHandler bool) {
	closed := !inHandler && errors.Is(err, ErrClosed)
	cancelled := ctx.Err() != nil && errors.Is(err, ctx.Err())
	asked := closed || cancelled
	if !asked {
		l.m.cfg.logger.Error("kfka: a listener has stopped", "filter", l.sub.sub.Filter().String(), "error", err)
	}
	if !asked || !l.closed.Load() {
		l.err = fmt.Errorf("kfka: listener: %w", err)
	}
	l.sub.Close()
	l.cancel()
	l.finish()
	l.leave()
}

// leave tells the Manager not to wait for this listener any more.
func (l *Listener) leave() { l.left.Do(func() { l.m.listeners.add(-1) }) }
