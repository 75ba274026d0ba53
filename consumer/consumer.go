// Package consumer reads a log durably: a named consumer keeps its position in
// the database, and goes on from there after a restart.
//
// Pull messages with [Consumer.Fetch] and [Consumer.Ack], or have them pushed to
// workers with [Consumer.Run]. Processes that use the same name form a group and
// share the work. With a [Partitioner], a message that fails or is slow holds up only
// the later ones of its key. Every message is delivered at least once; a handler that writes
// through the transaction of [EachTx] or [BatchesTx] takes effect exactly once.
package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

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
	// ErrNoSuchMessage means that a Seq is not of a message that the action applies to.
	ErrNoSuchMessage = errors.New("no such message")
	// ErrFenced means that another process has taken over, or that the consumer was
	// moved, so the acknowledgement was refused and the messages may come again.
	ErrFenced = contract.ErrFenced
)

// MaxPartitions is the most partitions that a consumer may have.
const MaxPartitions = 256

const (
	// A prime, so that no regular pattern of Seqs leaves partitions without work.
	defaultPartitions = 31
	defaultLease      = 10 * time.Second
	minLease          = time.Second
)

// Consumer is this process's handle on a named consumer. It is safe for
// concurrent use. Use it either to pull or to push.
type Consumer struct {
	m        *kfka.Manager
	ledger   ledger
	name     string
	shape    shape
	digest   string // the shape's digest
	lease    time.Duration
	isTraced bool

	partitioner Partitioner
	// partitioners has the present partitioner, and any that the consumer may have had before.
	partitioners []Partitioner
	redefines    bool

	// open ends when Close begins, and alive when Close runs out of time.
	open, alive    context.Context
	endOpen, abort context.CancelFunc

	mu     sync.Mutex
	member *member // set while this process takes part
	puller puller
}

// Option configures a [Consumer].
type Option func(*Consumer)

// WithPartitioner gives each message a key, so that several workers and processes can
// share the messages. Without a partitioner the consumer is strictly in order: one worker has
// everything, and other processes stand by.
func WithPartitioner(p Partitioner) Option { return func(c *Consumer) { c.partitioner = p } }

// WithPartitions sets the number of partitions, which is the most processes that
// can be busy: up to 256. With a partitioner the default is 31.
func WithPartitions(n int) Option { return func(c *Consumer) { c.shape.Partitions = n } }

// WithLease sets how long a process that has died or frozen keeps its partitions:
// at least a second, and 10 by default. It is also how long a handler's
// transaction may lie idle.
func WithLease(d time.Duration) Option { return func(c *Consumer) { c.lease = d } }

// WithRedefine replaces a stored filter or partitioning that differs, with nothing lost or
// repeated. A process with an earlier definition stands by while a process with a later
// definition lives; without this option it stops with [ErrDefinitionChanged].
//
// If the stored partitioner is a [ByKey] and you replace it, pass it as former.
func WithRedefine(former ...Partitioner) Option {
	return func(c *Consumer) { c.redefines, c.partitioners = true, slices.Clone(former) }
}

// Open returns the named consumer, and creates it if it is new. Only then does the
// start position of p count. Without a start position a new consumer starts with the oldest
// message; Rewind(0) starts it with the next message published. From then on, the
// expiry of a message that it has not acknowledged is kfka.ErrHistoryLost.
func Open(ctx context.Context, m *kfka.Manager, name string, p predicate.Predicate, opts ...Option) (*Consumer, error) {
	c, err := newConsumer(ctx, m, name, p, opts)
	if err == nil {
		err = c.define(ctx, p)
	}
	if err != nil {
		return nil, failed(name, "open", err)
	}
	return c, nil
}

func newConsumer(ctx context.Context, m *kfka.Manager, name string, p predicate.Predicate, opts []Option) (c *Consumer, err error) {
	c = &Consumer{m: m, name: name, lease: defaultLease, shape: shape{Filter: p.Live()}, isTraced: m.Hooks().Handle != nil}
	c.puller.turn = semaphore.NewWeighted(1)
	for _, opt := range opts {
		opt(c)
	}
	c.partitioners = append(c.partitioners, c.partitioner)
	c.shape.Partitioner = c.partitioner.name
	if c.shape.Partitioner != "" {
		c.shape.Partitions = cmp.Or(c.shape.Partitions, defaultPartitions)
	}
	c.shape.Partitions = cmp.Or(c.shape.Partitions, 1)
	c.digest = c.shape.digest()
	c.alive, c.abort = context.WithCancel(context.WithoutCancel(ctx))
	c.open, c.endOpen = context.WithCancel(c.alive)
	c.ledger, err = ledgerOf(m, name)
	return c, errors.Join(p.Err(), c.check(), err)
}

func (c *Consumer) check() error {
	switch n := c.shape.Partitions; {
	case n < 1 || n > MaxPartitions:
		return fmt.Errorf("%d partitions are outside 1 to %d", n, MaxPartitions)
	case n > 1 && c.shape.Partitioner == "":
		return errors.New("several partitions need WithPartitioner")
	case c.lease < minLease:
		return fmt.Errorf("a lease of %v is below the limit of %v", c.lease, minLease)
	}
	return c.partitioner.err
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
	if m := c.member; m != nil && m.manner == pulled { // so that the next Fetch has nothing from before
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
