package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/kfka-go/eventlog/consumer/internal/board"
	"github.com/kfka-go/eventlog/internal/base/names"
	"github.com/kfka-go/eventlog/internal/base/retry"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/store/contract"
)

const (
	maxWorkers       = 10_000
	defaultBatchSize = 500
)

var defaultBackoff = retry.Backoff{Min: 100 * time.Millisecond, Max: 30 * time.Second}

// Options tune [Consumer.Run]. The zero value is one worker that never gives a message up.
type Options struct {
	// Workers is the most calls at once in this process, up to 10,000. Above 1 it needs a partitioner.
	Workers int
	// BatchSize is the most messages in one batch or transaction; 500 if zero.
	BatchSize int
	// The pause after a failure doubles from MinBackoff to MaxBackoff; 100 ms and 30 s if zero.
	// Each pause is shortened at random, by up to half.
	MinBackoff, MaxBackoff time.Duration
	// Timeout, unless zero, ends the context of each call after that long.
	Timeout time.Duration

	// MaxTries, unless zero, is the number of failures after which a message becomes a dead letter.
	MaxTries int
	// DeadLetterTopic, if set, is where each dead letter is announced.
	DeadLetterTopic string

	// OnStart is called for each worker before any message. An error ends Run.
	OnStart func(ctx context.Context, worker int) error
	// OnError is called, by the workers concurrently, after each failure. Without
	// it failures go to the Manager's logger.
	OnError func(Failure)
	// OnExit is called for each worker that started, with what Run will return.
	OnExit func(worker int, err error)
}

func (o *Options) complete(isPartitioned bool) error {
	o.Workers, o.BatchSize = cmp.Or(o.Workers, 1), cmp.Or(o.BatchSize, defaultBatchSize)
	o.MinBackoff = cmp.Or(o.MinBackoff, min(defaultBackoff.Min, cmp.Or(o.MaxBackoff, defaultBackoff.Max)))
	o.MaxBackoff = cmp.Or(o.MaxBackoff, max(defaultBackoff.Max, o.MinBackoff))
	switch {
	case o.Workers < 1 || o.Workers > maxWorkers:
		return fmt.Errorf("%d workers are outside 1 to %d", o.Workers, maxWorkers)
	case o.Workers > 1 && !isPartitioned:
		return fmt.Errorf("%d workers need WithPartitioner", o.Workers)
	case o.BatchSize < 1 || o.BatchSize > maxFetch:
		return fmt.Errorf("a BatchSize of %d is outside 1 to %d", o.BatchSize, maxFetch)
	case o.MinBackoff < 0 || o.MaxBackoff < o.MinBackoff:
		return errors.New("the backoff is below 0, or MaxBackoff is below MinBackoff")
	case o.MaxTries < 0 || o.Timeout < 0:
		return errors.New("MaxTries or Timeout is below 0")
	}
	return names.Check("DeadLetterTopic", o.DeadLetterTopic)
}

func (o *Options) backoff() retry.Backoff { return retry.Backoff{Min: o.MinBackoff, Max: o.MaxBackoff} }

// memberKey marks a handler's context with its member.
type memberKey struct{}

// Run hands this process's share of the messages to workers until ctx ends or the
// consumer is closed. It then lets running handlers finish, stores their
// acknowledgements, and returns nil. It waits out a database that is away, and
// fails with kfka.ErrHistoryLost if eviction overtakes it, until a [Seek].
//
// A handler's context outlives ctx. It ends if the process loses its lease, if the message
// is skipped, if [Consumer.Close] runs out of time, or 30 seconds into a shutdown.
func (c *Consumer) Run(ctx context.Context, handler Handler, opts Options) (err error) {
	defer func() { err = failed(c.name, "run", err) }()
	if err := opts.complete(c.partitioner.name != ""); err != nil {
		return err
	}
	manner := pushedInTransactions
	workers := make([]*worker, opts.Workers)
	for i := range workers {
		workers[i], err = c.newWorker(i, handler, opts)
		if err != nil {
			return err
		}
		if workers[i].transact == nil {
			manner = pushed
		}
		if opts.OnStart != nil {
			if err := opts.OnStart(ctx, i); err != nil {
				return err
			}
		}
		if opts.OnExit != nil {
			defer func() { opts.OnExit(i, err) }()
		}
	}
	m, err := c.runningMember(manner, board.Config{Workers: opts.Workers, Pinned: handler.perWorker != nil, Backoff: opts.backoff()})
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, m.stop)()
	handlers, cancel := context.WithCancel(context.WithValue(context.WithoutCancel(ctx), memberKey{}, m))
	defer cancel()
	defer context.AfterFunc(c.alive, cancel)()
	var working sync.WaitGroup
	if opts.DeadLetterTopic != "" {
		working.Go(func() { c.keepOldLetters(m.stopping) })
	}
	for _, w := range workers {
		working.Go(func() { w.work(handlers, m) })
	}
	working.Wait()
	err = c.retire(context.WithoutCancel(ctx), m)
	return errors.Join(err, m.failure(), m.unsaved)
}

func (c *Consumer) newWorker(number int, handler Handler, opts Options) (*worker, error) {
	if handler.perWorker != nil {
		handler = handler.perWorker(number)
	}
	w := &worker{Options: opts, Handler: handler, call: board.Call{Worker: number}, txSize: 1}
	w.transactor = c.m.Store().Abilities().Transactor
	switch {
	case handler.handle == nil && handler.transact == nil:
		return nil, errors.New("the handler is empty")
	case handler.transact != nil && w.transactor == nil:
		return nil, fmt.Errorf("a handler with a SQL transaction: %w", contract.Lacks(c.m.Store(), "Transactor"))
	}
	return w, nil
}

func (c *Consumer) runningMember(manner manner, cfg board.Config) (*member, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.open.Err() != nil {
		return nil, kfka.ErrClosed
	}
	if c.member != nil {
		return nil, errors.New("the consumer is already being run or fetched from")
	}
	return c.join(manner, cfg), nil
}

// retire waits for a member that is leaving, so that the next call starts afresh.
func (c *Consumer) retire(ctx context.Context, m *member) error {
	select {
	case <-m.done:
	case <-ctx.Done():
		return ctx.Err()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.member == m && c.open.Err() == nil {
		c.member = nil
	}
	return nil
}
