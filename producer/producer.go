// Package producer publishes without waiting for the database, and keeps
// accepting messages while it is away.
//
// A message that [Producer.Send] accepts is buffered, not committed. It is
// committed once its [Result] or [Producer.Flush] says so. Messages reach the log
// once, in the order in which they were accepted.
package producer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"

	"github.com/kfka-go/eventlog/internal/base/hidden"
	"github.com/kfka-go/eventlog/internal/core/write"
	"github.com/kfka-go/eventlog/kfka"
)

// Producer is safe for concurrent use.
//
// Its messages form one line: those in the spill, then the batch that has been
// taken from memory, then the queue. The sender works at the front, and the
// spiller moves the front of memory to the end of the spill, so nothing can overtake.
type Producer struct {
	opts    Options
	encoder encoder
	target  target
	spill   *spill // nil without a SpillDir

	stop    context.CancelFunc
	workers sync.WaitGroup

	mu      sync.Mutex
	changed *sync.Cond
	state

	closeOnce sync.Once
	closeErr  error
}

// encoder is the part of a Manager that needs no database.
type encoder interface {
	Prepare(kfka.Message) (write.Prepared, error)
	Message(write.Prepared) (kfka.Message, error)
	Buffering(ctx context.Context, msgs []kfka.Message, accept func() error) error
	Hooks() kfka.Hooks
	Logger() *slog.Logger
}

// New returns a producer that publishes through m. Close it before m.
func New(ctx context.Context, m *kfka.Manager, opts Options) (*Producer, error) {
	if m == nil {
		return nil, errors.New("producer: the Manager is nil")
	}
	return start(ctx, hidden.In(m).Config(), target{m: m}, opts)
}

// Connect returns a producer at once, even while the database is down. It calls
// open until that succeeds, and runs a Manager with managerOpts on the store.
// Close closes both.
func Connect(ctx context.Context, open func(context.Context) (kfka.MessageStore, error),
	opts Options, managerOpts ...kfka.Option,
) (*Producer, error) {
	enc, err := hidden.Configure(managerOpts)
	if err != nil {
		return nil, err
	}
	if open == nil {
		return nil, errors.New("producer: open is nil")
	}
	return start(ctx, enc, target{open: open, opts: managerOpts}, opts)
}

func start(ctx context.Context, enc encoder, to target, opts Options) (p *Producer, err error) {
	if err := opts.complete(); err != nil {
		return nil, fmt.Errorf("producer: %w", err)
	}
	p = &Producer{opts: opts, encoder: enc, target: to}
	p.target.opened = make(chan struct{})
	p.changed = sync.NewCond(&p.mu)
	if opts.SpillDir != "" {
		p.spill, err = openSpill(ctx, opts, enc.Logger())
		if err != nil {
			return nil, fmt.Errorf("producer: %w", err)
		}
		p.disk = p.spill.found
	}
	ctx, p.stop = context.WithCancel(context.WithoutCancel(ctx))
	p.workers.Go(func() { p.connect(ctx) })
	p.workers.Go(func() { p.send(ctx) })
	if p.spill != nil {
		p.workers.Go(func() { p.offload(ctx) })
	}
	return p, nil
}

// Send checks msg, gives it its ID and time, buffers a copy, and returns. After an
// error the message was not accepted, except with kfka.ErrOutcomeUnknown, which
// only a context that ends during a [Durable] write gives.
func (p *Producer) Send(ctx context.Context, msg kfka.Message) error {
	_, err := p.accept(ctx, msg, false)
	return err
}

// SendTracked is [Producer.Send], and also returns a way to wait for the commit.
func (p *Producer) SendTracked(ctx context.Context, msg kfka.Message) (*Result, error) {
	return p.accept(ctx, msg, true)
}

func (p *Producer) accept(ctx context.Context, msg kfka.Message, tracked bool) (result *Result, err error) {
	if hooks := p.encoder.Hooks(); hooks.Buffer == nil && hooks.Publish == nil { // saves allocating the slice
		return p.admit(ctx, msg, tracked)
	}
	msgs := []kfka.Message{msg}
	err = p.encoder.Buffering(ctx, msgs, func() (err error) {
		result, err = p.admit(ctx, msgs[0], tracked)
		return err
	})
	return result, err
}

func (p *Producer) admit(ctx context.Context, msg kfka.Message, tracked bool) (*Result, error) {
	prepared, err := p.encoder.Prepare(msg)
	if err != nil {
		return nil, fmt.Errorf("producer: send: %w", err)
	}
	e := entry{Prepared: prepared}
	if tracked {
		e.result = newResult(e.ID())
	}
	if p.durable() {
		e.saved = newResult(e.ID())
	}
	err = p.enqueue(ctx, e)
	if err == nil && e.saved != nil {
		err = awaitSaved(ctx, e.saved)
	}
	if err != nil {
		return nil, fmt.Errorf("producer: send: %w", err)
	}
	return e.result, nil
}

// awaitSaved waits for a message to reach the disk. If ctx ends first, the write goes on without its caller.
func awaitSaved(ctx context.Context, saved *Result) error {
	_, err := saved.Wait(ctx)
	if err != nil && errors.Is(err, ctx.Err()) {
		return &kfka.OutcomeUnknownError{IDs: []string{saved.ID}, Err: err}
	}
	return err
}

func (p *Producer) durable() bool { return p.opts.SpillMode == Durable }

// Flush returns once every message accepted before the call, and any that an
// earlier run left in the spill, is committed or dropped. It fails if a message has
// been dropped that no Flush had reported when this call began. To learn the
// fate of your own messages among other senders', use [Producer.SendTracked].
func (p *Producer) Flush(ctx context.Context) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	reported := p.flushedDrops
	if err := p.drain(ctx); err != nil {
		return fmt.Errorf("producer: flush: %w", err)
	}
	if err := p.dropsSince(reported); err != nil {
		return fmt.Errorf("producer: flush: %w", err)
	}
	return nil
}

// dropsSince returns an error if more than reported messages have been dropped, and marks all drops as reported.
// The caller holds mu.
func (p *Producer) dropsSince(reported int64) error {
	p.flushedDrops = p.dropped
	if p.dropped == reported {
		return nil
	}
	return fmt.Errorf("%d messages were not sent, the last because: %w", p.dropped-reported, p.lastDrop)
}

// drain waits until all that is accepted by now is settled. The caller holds mu.
func (p *Producer) drain(ctx context.Context) error {
	// Some of these messages may yet be spilled. Once all have left memory, the spill's
	// last Seq bounds them; until then spillEnd is -1.
	accepted, spillEnd := p.accepted, int64(-1)
	settled := func() bool {
		if spillEnd < 0 && p.firstInMemory() > accepted {
			spillEnd = p.disk.last
		}
		return spillEnd >= 0 && p.disk.done >= spillEnd
	}
	err := p.wait(ctx, func() bool { return settled() || p.fatal != nil })
	if err == nil && !settled() {
		err = p.fatal
	}
	if err != nil && p.logErr != nil && p.fatal == nil {
		err = fmt.Errorf("%w, while: %s", err, p.logErr.Error())
	}
	return err
}

// Stats returns the present counts.
func (p *Producer) Stats() Stats {
	p.mu.Lock()
	defer p.mu.Unlock()
	return Stats{
		Buffered: int64(p.count()), BufferedBytes: int64(p.bytes),
		Spilled: p.disk.count(), SpilledBytes: p.disk.bytes,
		Sent: p.sent, SentBytes: p.sentBytes, Dropped: p.dropped,
		Err: cmp.Or(p.fatal, errors.Join(p.logErr, p.spillErr)),
	}
}

// Close stops accepting, and sends what is left until ctx ends. If any is left
// then, it saves the rest to the spill, unless the mode is [Volatile], and returns an
// [UnsentError]. It also fails for drops that no Flush has reported. It may be called again.
func (p *Producer) Close(ctx context.Context) error {
	p.mu.Lock()
	p.closed = true
	p.changed.Broadcast()
	cause := p.drain(ctx)
	p.mu.Unlock()
	p.closeOnce.Do(func() {
		p.stop()
		p.workers.Wait()
		if err := p.finish(context.WithoutCancel(ctx), cause); err != nil {
			p.closeErr = fmt.Errorf("producer: close: %w", err)
		}
	})
	return p.closeErr
}

// finish saves or reports the unsent messages and closes the logs, once the workers have stopped.
func (p *Producer) finish(ctx context.Context, cause error) (err error) {
	keeps := p.spill != nil && p.opts.SpillMode != Volatile
	for keeps && err == nil && p.Stats().Buffered > 0 { // beyond the spill's limit, if need be
		err = p.spillBatch(ctx)
	}
	p.mu.Lock()
	lost := slices.Concat(p.taken, p.queue)
	left := &UnsentError{Lost: int64(len(lost)), Saved: p.disk.count(), Dir: p.opts.SpillDir}
	if !keeps {
		left.Lost += left.Saved
		left.Saved = 0
	}
	err = errors.Join(err, p.dropsSince(p.flushedDrops))
	if left.Lost > 0 {
		p.noteDrops(left.Lost, left)
	}
	for _, w := range p.waiting {
		w.result.settle(0, left)
	}
	p.taken, p.queue = nil, nil
	p.bytes = 0
	p.waiting = nil
	p.fatal = kfka.ErrClosed
	p.changed.Broadcast()
	p.mu.Unlock()
	p.report(lost, left)
	p.hookDrops(left.Lost - int64(len(lost))) // the messages lost with a Volatile spill

	if left.Lost+left.Saved > 0 {
		err = errors.Join(left, cause, err)
	}
	if p.spill != nil {
		err = errors.Join(err, p.spill.close(ctx))
	}
	return errors.Join(err, p.target.close(ctx))
}
