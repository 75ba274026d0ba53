// Package consumer reads a log durably: a named consumer keeps its position in
// the database, and goes on from there after a restart.
//
// Pull messages with [Consumer.Fetch] and [Consumer.Ack], or have them pushed to
// workers with [Consumer.Run]. Processes that use the same name form a group and
// share the work. Every message is delivered at least once; a handler that writes
// through the transaction of [EachTx] or [BatchesTx] takes effect exactly once.
package consumer

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/kfka-go/eventlog/internal/base/hidden"
	"github.com/kfka-go/eventlog/internal/base/names"
	"github.com/kfka-go/eventlog/internal/core/read"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/predicate"
	"github.com/kfka-go/eventlog/store/contract"
)

// Errors to test for with [errors.Is], besides those of package kfka.
var (
	// ErrNotFound means that no consumer has the name.
	ErrNotFound = errors.New("no such consumer")
	// ErrDefinitionChanged means that the name is stored with another filter or partitioning.
	ErrDefinitionChanged = errors.New("the consumer is defined differently")
	// ErrFenced means that another process has taken over, or that the consumer was
	// moved, so the acknowledgement was refused and the messages may come again.
	ErrFenced = contract.ErrFenced
)

const (
	maxPartitions = 256
	// A prime, so that no regular pattern of Seqs leaves partitions without work.
	defaultPartitions = 31
	defaultLease      = 10 * time.Second
)

// Consumer is this process's handle on a named consumer. It is safe for
// concurrent use. Use it either to pull or to push.
type Consumer struct {
	m           *kfka.Manager
	store       contract.Ledger
	name        string
	def         definition
	partitioner Partitioner
	lease       time.Duration
	redefine    bool

	// open ends when Close begins, and alive when it runs out of time.
	open, alive    context.Context
	endOpen, abort context.CancelFunc

	mu      sync.Mutex
	member  *member // set while this process takes part
	fetched int64   // the highest Seq handed out

	pulling *semaphore.Weighted
}

// Option configures a [Consumer].
type Option func(*Consumer)

// WithPartitioner splits the messages into partitions, each in order, so that
// several workers and processes can share them. Without one there is a single
// partition: one worker has everything, and other processes stand by.
func WithPartitioner(p Partitioner) Option { return func(c *Consumer) { c.partitioner = p } }

// WithPartitions sets the number of partitions, which is the most workers that
// can be busy over all processes: up to 256. With a partitioner the default is 31.
func WithPartitions(n int) Option { return func(c *Consumer) { c.def.Partitions = n } }

// WithLease sets how long a process that has died or frozen keeps its partitions:
// at least a second, and 10 by default. It is also how long a handler's
// transaction may lie idle.
func WithLease(d time.Duration) Option { return func(c *Consumer) { c.lease = d } }

// WithRedefine replaces a stored filter or partitioning that differs, and keeps
// the position. Processes that run the old definition stop.
func WithRedefine() Option { return func(c *Consumer) { c.redefine = true } }

// Open returns the named consumer, and creates it if it is new. Only then does the
// start position of p count. Without one a new consumer starts with the oldest
// message; Rewind(0) starts it with the next one published. From then on, the
// expiry of a message that it has not acknowledged is kfka.ErrHistoryLost.
func Open(ctx context.Context, m *kfka.Manager, name string, p predicate.Predicate, opts ...Option) (*Consumer, error) {
	c := &Consumer{m: m, name: name, lease: defaultLease, pulling: semaphore.NewWeighted(1), def: definition{Filter: p.Live()}}
	for _, opt := range opts {
		opt(c)
	}
	err := errors.Join(p.Err(), c.check())
	if err == nil {
		c.store, err = ledgerOf(m, name)
	}
	if err == nil {
		err = c.define(ctx, p)
	}
	if err != nil {
		return nil, failed(name, "open", err)
	}
	c.alive, c.abort = context.WithCancel(context.WithoutCancel(ctx))
	c.open, c.endOpen = context.WithCancel(c.alive)
	return c, nil
}

func (c *Consumer) check() error {
	partitioned := c.partitioner.name != ""
	if c.def.Partitioner = c.partitioner.name; c.def.Partitions == 0 {
		if c.def.Partitions = 1; partitioned {
			c.def.Partitions = defaultPartitions
		}
	}
	switch {
	case c.def.Partitions < 1 || c.def.Partitions > maxPartitions:
		return fmt.Errorf("%d partitions are outside 1 to %d", c.def.Partitions, maxPartitions)
	case c.def.Partitions > 1 && !partitioned:
		return errors.New("several partitions need WithPartitioner")
	case c.lease < time.Second:
		return fmt.Errorf("a lease of %v is below the limit of 1s", c.lease)
	}
	return c.partitioner.err
}

func ledgerOf(m *kfka.Manager, name string) (contract.Ledger, error) {
	store := m.Store().Abilities().Ledger
	if store == nil {
		return nil, contract.Lacks(m.Store(), "Ledger")
	}
	return store, names.Require("consumer name", name)
}

// failed wraps an error with what was being done, and leaves nil alone.
func failed(name, action string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("consumer %q: %s: %w", name, action, err)
}

// Close waits for running handlers, stores every acknowledgement, and hands the
// partitions over. If ctx ends first it cancels the handlers. Close a consumer
// before its Manager. It may be called again, and concurrently.
func (c *Consumer) Close(ctx context.Context) error {
	c.mu.Lock()
	c.endOpen()
	m := c.member
	c.mu.Unlock()
	if m == nil || ctx.Value(memberKey{}) == m { // a handler cannot wait for itself
		return nil
	}
	select {
	case <-m.done:
		return failed(c.name, "close", m.unsaved)
	case <-ctx.Done():
		c.abort()
		return failed(c.name, "close", ctx.Err())
	}
}

// Seek is the function [Seek] for this consumer.
func (c *Consumer) Seek(ctx context.Context, start predicate.Predicate) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if m := c.member; m != nil && m.work == nil { // so that the next Fetch has nothing from before
		m.stop()
		select {
		case <-m.done:
			c.member = nil
		case <-ctx.Done():
			return failed(c.name, "seek", ctx.Err())
		}
	}
	return Seek(ctx, c.m, c.name, start)
}

// WaitFor is the function [WaitFor] for this consumer.
func (c *Consumer) WaitFor(ctx context.Context, seq int64) error {
	return WaitFor(ctx, c.m, c.name, seq)
}

// WaitCaughtUp is [WaitFor] with everything committed before the call, by
// PublishTx too, which gives no Seq to wait for.
func (c *Consumer) WaitCaughtUp(ctx context.Context) error {
	end, err := resolve(ctx, c.m, predicate.All())
	if err != nil {
		return failed(c.name, "wait", err)
	}
	return c.WaitFor(ctx, end.Seq)
}

// newScreen returns one for messages that have waited in a lane.
func (c *Consumer) newScreen() read.Screen { return hidden.In(c.m).Reader().ScreenOfUnknownAge() }
