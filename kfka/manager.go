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

	"github.com/kfka-go/eventlog/internal/base/hidden"
	"github.com/kfka-go/eventlog/internal/core/read"
	"github.com/kfka-go/eventlog/internal/core/retention"
	"github.com/kfka-go/eventlog/internal/core/settle"
	"github.com/kfka-go/eventlog/internal/core/write"
	"github.com/kfka-go/eventlog/store/contract"
)

// Manager publishes to and reads from one log. It is safe for concurrent use;
// a process needs only one for each log.
type Manager struct {
	hiddenInternals
	cfg     *config
	store   MessageStore
	settler *settle.Settler
	evictor *retention.Evictor
	writer  *write.Writer
	reader  *read.Reader

	// The stages of closing. open ends when Close begins, and with it the
	// subscriptions and the sweeps. serving ends when the handlers have returned,
	// and with it every other read. alive ends when Close runs out of time.
	open, serving, alive       context.Context
	endOpen, endServing, abort context.CancelFunc

	mu        sync.Mutex // orders a new listener against Close
	listeners tally
	workers   sync.WaitGroup
}

// New returns a running Manager. ctx bounds only the start. The store stays the
// caller's to close, after the Manager.
func New(ctx context.Context, store MessageStore, opts ...Option) (*Manager, error) {
	if store == nil {
		return nil, errors.New("kfka: the store is nil")
	}
	m := &Manager{cfg: &config{}, store: store}
	m.hiddenInternals = hidden.New(internals{m})
	if err := m.cfg.Apply(opts); err != nil {
		return nil, err
	}
	m.settler = settle.New(store, m.cfg.readOnly, m.cfg.logger)
	m.evictor = retention.New(store, m.settler.State)
	if m.cfg.retention != nil {
		if err := m.evictor.Require(ctx, *m.cfg.retention, !m.cfg.readOnly); err != nil {
			return nil, fmt.Errorf("kfka: %w", err)
		}
	}
	st, err := store.State(ctx)
	if err != nil {
		return nil, fmt.Errorf("kfka: read the log's state: %w", err)
	}
	m.alive, m.abort = context.WithCancel(context.WithoutCancel(ctx))
	m.serving, m.endServing = context.WithCancel(m.alive)
	m.open, m.endOpen = context.WithCancel(m.serving)
	m.connect()
	m.settler.Observe(st)
	m.polled(st)
	m.start()
	return m, nil
}

// connect makes the read side and the write side, and tells each what it needs of the other.
func (m *Manager) connect() {
	reading := read.Config{
		Store: m.store, Settler: m.settler, Logger: m.cfg.logger,
		View: m.evictor.View, Complete: m.complete, Open: m.open, Serving: m.serving,
	}
	if !m.cfg.readOnly {
		reading.Polled = m.polled
	}
	m.reader = read.New(reading)
	m.writer = write.New(write.Config{
		Store: m.store, Logger: m.cfg.logger, Compare: m.cfg.sameMessage, Expire: m.evictor.Expire,
		Sequences: !m.cfg.readOnly, Seen: m.reader.Seen, Committed: m.committed,
	})
}

// polled starts the background work that a state of the log calls for.
func (m *Manager) polled(st contract.State) {
	m.writer.Observe(st)
	m.evictor.Observe(st)
}

// settled is like [Manager.complete], but has the stored horizon: it hides only what a sweep has expired.
func (m *Manager) settled(ctx context.Context) (contract.State, error) {
	return m.writer.AfterStaged(ctx, m.settler.State)
}

// complete returns the log as a read must see it: with every publish and transaction
// that has committed, and without what has expired since the last sweep.
func (m *Manager) complete(ctx context.Context) (contract.State, error) {
	return m.writer.AfterStaged(ctx, m.evictor.View)
}

func (m *Manager) committed(c write.Committed) {
	m.reader.Offer(c.Records, c.SeenBefore)
	m.settler.Appended(c.Records[len(c.Records)-1].Seq, c.AfterFailure)
	if m.cfg.hooks.Commit != nil {
		m.cfg.hooks.Commit(len(c.Records))
	}
}

func (m *Manager) start() {
	settling, stopSettling := context.WithCancel(m.alive)
	m.workers.Go(func() { m.settler.Run(settling) })
	m.workers.Go(func() {
		defer stopSettling()
		m.writer.Run(m.alive)
		m.settler.Finish(m.alive)
	})
	m.workers.Go(m.reader.Run)
	if !m.cfg.readOnly {
		m.workers.Go(func() { m.evictor.Run(m.open, m.reportSweep) })
	}
	if m.cfg.hooks.Start == nil {
		return
	}
	if stop := m.cfg.hooks.Start(m); stop != nil {
		m.workers.Go(func() {
			<-m.open.Done()
			stop()
		})
	}
}

// Close ends every listener and subscription, waits for running handlers, which
// may still read and publish, and then for accepted publishes. If ctx ends first, it
// cancels what is left and returns the context's error. It may be called again,
// concurrently, and from a handler with the handler's context.
func (m *Manager) Close(ctx context.Context) error {
	m.mu.Lock()
	m.endOpen()
	m.mu.Unlock()
	m.reader.Close()
	if l, ok := ctx.Value(listenerKey{}).(*Listener); ok && l.m == m {
		l.leave() // a handler cannot wait for itself
	}
	stop := context.AfterFunc(ctx, m.abort)
	err := m.listeners.wait(ctx)
	m.endServing()
	m.writer.Close()
	m.workers.Wait()
	stop()
	if err == nil && m.writer.Aborted() {
		err = ctx.Err()
	}
	if err != nil {
		m.abort()
		return fmt.Errorf("kfka: close: %w", err)
	}
	return nil
}

// while runs work under a context that also ends when the Manager stops serving.
func (m *Manager) while(ctx context.Context, work func(context.Context) error) error {
	_, err := read.Until(ctx, m.serving, func(ctx context.Context) (struct{}, error) { return struct{}{}, work(ctx) })
	return err
}

// Store returns the store that the Manager was made with.
func (m *Manager) Store() MessageStore { return m.store }

// MaxPayload returns the largest payload that the Manager publishes.
func (m *Manager) MaxPayload() int { return m.cfg.maxPayload }

// Logger returns where the Manager, and what is built on it, reports failures.
func (m *Manager) Logger() *slog.Logger { return m.cfg.logger }
