package consumer

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/kfka-go/eventlog/internal/base/hidden"
	"github.com/kfka-go/eventlog/internal/base/names"
	"github.com/kfka-go/eventlog/internal/base/retry"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/store/contract"
)

// Options tune [Consumer.Run]. The zero value is one worker that never skips a message.
type Options struct {
	// Workers above 1 need a partitioner, and may not outnumber the partitions.
	Workers int
	// BatchSize is the most messages in one batch or transaction; 500 if zero.
	BatchSize int
	// The pause after a failure doubles from MinBackoff to MaxBackoff; 100 ms and 30 s if zero.
	MinBackoff, MaxBackoff time.Duration

	// With both set, a message that has failed MaxTries times in a row in this
	// process is published on DeadLetterTopic, and then acknowledged. See [Redrive].
	MaxTries        int
	DeadLetterTopic string

	// OnStart is called for each worker before any message. An error ends Run.
	OnStart func(ctx context.Context, worker int) error
	// OnError is called, by the workers concurrently, after each failure. Without
	// it failures go to the Manager's logger.
	OnError func(Failure)
	// OnExit is called for each worker that started, with what Run will return.
	OnExit func(worker int, err error)
}

// Failure is one failed try.
type Failure struct {
	Worker   int
	Messages []kfka.Message
	Try      int // from 1
	Err      error
}

func (o *Options) complete(partitions int) error {
	o.Workers, o.BatchSize = cmp.Or(o.Workers, 1), cmp.Or(o.BatchSize, 500)
	o.MinBackoff = cmp.Or(o.MinBackoff, min(100*time.Millisecond, cmp.Or(o.MaxBackoff, time.Second)))
	o.MaxBackoff = cmp.Or(o.MaxBackoff, max(30*time.Second, o.MinBackoff))
	switch {
	case o.Workers < 1 || o.Workers > partitions:
		return fmt.Errorf("%d workers are outside 1 to %d, the number of partitions; see WithPartitioner and WithPartitions", o.Workers, partitions)
	case o.BatchSize < 1 || o.BatchSize > maxFetch:
		return fmt.Errorf("a BatchSize of %d is outside 1 to %d", o.BatchSize, maxFetch)
	case o.MinBackoff < 0 || o.MaxBackoff < o.MinBackoff:
		return errors.New("the backoff is below 0, or MaxBackoff is below MinBackoff")
	case o.MaxTries < 0 || (o.MaxTries > 0) != (o.DeadLetterTopic != ""):
		return errors.New("dead letters need both a MaxTries above 0 and a DeadLetterTopic")
	}
	return names.Check("DeadLetterTopic", o.DeadLetterTopic)
}

// Run hands this process's share of the messages to workers until ctx ends or the
// consumer is closed. It then lets running handlers finish, stores their
// acknowledgements, and returns nil. It waits out a database that is away, and
// fails with kfka.ErrHistoryLost if eviction overtakes it, until a [Seek].
//
// A handler's context outlives ctx. It ends if the partitions are lost, if
// [Consumer.Close] runs out of time, or 30 seconds into a shutdown or rebalance.
func (c *Consumer) Run(ctx context.Context, handler Handler, opts Options) (err error) {
	defer func() { err = failed(c.name, "run", err) }()
	if err := opts.complete(c.def.Partitions); err != nil {
		return err
	}
	workers := make([]*worker, opts.Workers)
	for i := range workers {
		if workers[i], err = c.newWorker(i, handler, opts); err != nil {
			return err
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
	m, err := c.runningMember(ctx, workers)
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, m.stop)()
	err = c.retire(context.WithoutCancel(ctx), m)
	return errors.Join(err, m.failure(), m.unsaved)
}

func (c *Consumer) newWorker(number int, handler Handler, opts Options) (*worker, error) {
	if handler.perWorker != nil {
		handler = handler.perWorker(number)
	}
	w := &worker{Options: opts, Handler: handler, number: number, txSize: 1, backoff: retry.Backoff{Min: opts.MinBackoff, Max: opts.MaxBackoff}}
	if handler.handle == nil {
		return nil, errors.New("the handler is empty")
	}
	if c.m.Hooks().Handle != nil {
		hooks := hidden.In(c.m).Config()
		w.handle = func(ctx context.Context, tx *sql.Tx, msgs []kfka.Message) error {
			return hooks.Handling(ctx, c.name, msgs, func(ctx context.Context) error { return handler.handle(ctx, tx, msgs) })
		}
	}
	w.transactor = c.m.Store().Abilities().Transactor
	if handler.inTx && w.transactor == nil {
		return nil, fmt.Errorf("a handler with a SQL transaction: %w", contract.Lacks(c.m.Store(), "Transactor"))
	}
	return w, nil
}

func (c *Consumer) runningMember(ctx context.Context, workers []*worker) (*member, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.open.Err() != nil {
		return nil, kfka.ErrClosed
	}
	if c.member != nil {
		return nil, errors.New("the consumer is already being run or fetched from")
	}
	return c.join(ctx, len(workers), func(s *session, i int, l *lane) { workers[i].work(s, l) }), nil
}
