// Package kfka is an event log that lives in the SQL database a service already has.
//
// A [Manager] appends messages to a [MessageStore] and delivers them, once and
// in order, to listeners in this process and in every other that shares the
// database. Package predicate says which messages a reader wants and from where,
// package evict says how long they are kept, and the packages under store open
// the databases.
package kfka

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/kfka-go/eventlog/evict"
	"github.com/kfka-go/eventlog/internal/wake"
)

// maxHistoryReads bounds the connections that readers of history take, however
// many of them arrive at once.
const maxHistoryReads = 4

// Manager publishes to and reads from one log. It is safe for concurrent use;
// a process needs only one for each log.
type Manager struct {
	config
	store     MessageStore
	evictor   *evict.Evictor
	committer *committer
	tail      *tail
	sequencer *sequencer
	reads     *semaphore.Weighted

	// The stages of closing. open ends when Close begins, and with it the
	// subscriptions and the ticker. serving ends when the handlers have returned,
	// and with it every other read. alive ends when Close runs out of time.
	open, serving, alive       context.Context
	endOpen, endServing, abort context.CancelFunc

	mu        sync.Mutex // orders a new goroutine against Close
	listeners tally
	workers   sync.WaitGroup
}

// New returns a running Manager. ctx bounds only the start. The store stays the
// caller's to close, after the Manager.
func New(ctx context.Context, store MessageStore, opts ...Option) (*Manager, error) {
	if store == nil {
		return nil, errors.New("kfka: the store is nil")
	}
	cfg, err := newConfig(opts)
	if err != nil {
		return nil, fmt.Errorf("kfka: %w", err)
	}
	evictor, err := evict.New(store, cfg.retention)
	if err != nil {
		return nil, fmt.Errorf("kfka: %w", err)
	}
	st, err := store.State(ctx)
	if err != nil {
		return nil, fmt.Errorf("kfka: read the log's state: %w", err)
	}
	m := &Manager{
		config:  cfg,
		store:   store,
		evictor: evictor,
		tail:    newTail(store, cfg.logger),
		reads:   semaphore.NewWeighted(maxHistoryReads),
	}
	m.committer = newCommitter(m.writeGroup)
	m.sequencer = &sequencer{m: m, wake: wake.New()}
	if outbox, ok := store.(Outbox); ok && !cfg.noSequencing {
		m.sequencer.outbox, m.tail.staged = outbox, m.sequencer.wake
	}
	if st.Staged {
		m.sequencer.wake.Raise()
	}
	m.alive, m.abort = context.WithCancel(context.WithoutCancel(ctx))
	m.serving, m.endServing = context.WithCancel(m.alive)
	m.open, m.endOpen = context.WithCancel(m.serving)
	m.workers.Go(func() { m.committer.run(m.alive) })
	m.workers.Go(func() { m.tail.run(m.open) })
	m.workers.Go(func() { m.sequencer.run(m.serving) })
	if notifier, ok := store.(Notifier); ok {
		m.workers.Go(func() { notifier.Watch(m.open, m.tail.hint) })
	}
	m.workers.Go(func() { m.evictor.Run(m.open, m.reportSweep) })
	if cfg.hooks.Start != nil {
		if stop := cfg.hooks.Start(m); stop != nil {
			m.workers.Go(func() { <-m.open.Done(); stop() })
		}
	}
	return m, nil
}

// Close ends every listener and subscription, waits for running handlers, which
// may still read and publish, and then for accepted publishes. If ctx ends first, it
// cancels what is left and returns the context's error. It may be called again,
// concurrently, and from a handler with the handler's context.
func (m *Manager) Close(ctx context.Context) error {
	m.mu.Lock()
	m.endOpen()
	m.mu.Unlock()
	m.tail.close()
	if l, ok := ctx.Value(listenerKey{}).(*Listener); ok && l.m == m {
		l.leave() // a handler cannot wait for itself
	}
	stop := context.AfterFunc(ctx, m.abort)
	err := m.listeners.wait(ctx)
	m.endServing()
	m.committer.close()
	m.workers.Wait()
	stop()
	if err == nil && m.committer.aborted.Load() {
		err = ctx.Err()
	}
	if err != nil {
		m.abort()
		return fmt.Errorf("kfka: close: %w", err)
	}
	return nil
}

// Store returns the store that the Manager was made with.
func (m *Manager) Store() MessageStore { return m.store }

// MaxPayload returns the largest payload that the Manager publishes.
func (m *Manager) MaxPayload() int { return m.maxPayload }

// Logger returns where the Manager, and what is built on it, reports failures.
func (m *Manager) Logger() *slog.Logger { return m.logger }

// until calls work with a context that also ends with a stage of the Manager's life.
func until[T any](ctx, stage context.Context, work func(context.Context) (T, error)) (T, error) {
	if stage.Err() != nil {
		var none T
		return none, ErrClosed
	}
	inner, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(stage, cancel)()
	result, err := work(inner)
	switch {
	case err == nil:
	case ctx.Err() != nil:
		err = ctx.Err()
	case stage.Err() != nil:
		err = ErrClosed
	}
	return result, err
}

// tally is a WaitGroup whose wait can be given up without leaving a goroutine behind.
type tally struct {
	mu    sync.Mutex
	count int
	zero  chan struct{}
}

func (t *tally) add(n int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.count == 0 {
		t.zero = make(chan struct{})
	}
	if t.count += n; t.count == 0 {
		close(t.zero)
	}
}

func (t *tally) wait(ctx context.Context) error {
	t.mu.Lock()
	count, zero := t.count, t.zero
	t.mu.Unlock()
	if count == 0 {
		return nil
	}
	select {
	case <-zero:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
