package producer

import (
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/kfka-go/eventlog/internal/base/batch"
	"github.com/kfka-go/eventlog/internal/base/hidden"
	"github.com/kfka-go/eventlog/internal/base/retry"
	"github.com/kfka-go/eventlog/internal/core/write"
	"github.com/kfka-go/eventlog/kfka"
)

// shedDivisor makes DropOldest drop about a sixteenth of a full spill at a time.
const shedDivisor = 16

// target is the log, which may have yet to be opened.
type target struct {
	open   func(context.Context) (kfka.MessageStore, error) // nil if the Manager is the caller's
	opts   []kfka.Option
	m      *kfka.Manager
	opened chan struct{} // closed once m is set
}

// connect runs apart from the sender, whose attempts may be interrupted again and again.
func (p *Producer) connect(ctx context.Context) {
	t := &p.target
	if t.m != nil {
		close(t.opened)
		return
	}
	for range retry.Database.Tries(ctx) {
		err := t.start(ctx)
		if err != nil && ctx.Err() != nil {
			return
		}
		p.noteAttempt(err)
		if err == nil {
			close(t.opened)
			return
		}
	}
}

func (t *target) start(ctx context.Context) error {
	store, err := t.open(ctx)
	if err != nil {
		return err
	}
	t.m, err = kfka.New(ctx, store, t.opts...)
	if err != nil {
		return errors.Join(err, closeStore(store))
	}
	return nil
}

// noteAttempt records how the last attempt on the log went.
func (p *Producer) noteAttempt(err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.logErr = err
	if err != nil {
		p.warner.Warn(p.encoder.Logger(), "a producer cannot publish", err)
	}
	p.changed.Broadcast()
}

func (t *target) close(ctx context.Context) error {
	if t.open == nil || t.m == nil {
		return nil
	}
	// All that the Manager may still be writing has been accounted for as unsent.
	ctx, cancel := context.WithCancel(ctx)
	cancel()
	_ = t.m.Close(ctx)
	return closeStore(t.m.Store())
}

func closeStore(store kfka.MessageStore) error {
	if closer, ok := store.(io.Closer); ok {
		return closer.Close()
	}
	return nil
}

// outcome is what a log said to one message: its Seq, or a refusal for good.
type outcome struct {
	seq     int64
	refusal error
}

// publish returns the outcomes of all the messages or, with an error, of the first
// few. A batch that is refused is halved until the message at fault is alone.
func publish(ctx context.Context, m *kfka.Manager, msgs []write.Prepared) (outcomes []outcome, err error) {
	outcomes = make([]outcome, 0, len(msgs))
	err = batch.Bisect(msgs, func(part []write.Prepared) ([]write.Prepared, error) {
		seqs, err := hidden.In(m).Writer().PublishPrepared(ctx, part)
		for _, seq := range seqs {
			outcomes = append(outcomes, outcome{seq: seq})
		}
		switch refused := errors.Is(err, kfka.ErrInvalidMessage) || errors.Is(err, kfka.ErrIDConflict); {
		case !refused || errors.Is(err, kfka.ErrOutcomeUnknown):
			return nil, err
		case len(part) > 1:
			return part, nil
		}
		outcomes = append(outcomes, outcome{refusal: err})
		return nil, nil
	})
	return outcomes, err
}

// sender is the goroutine that publishes whatever is at the front.
type sender struct {
	*Producer
	fetched        []entry // read from the spill and not settled yet, numbered by their Seqs there
	maybeCommitted bool    // the batch at the front may have been committed
	failures       int     // attempts that have failed in a row
}

// attempt is one turn of the sender.
type attempt struct {
	batch       []entry // from memory; nil if the spill has older messages
	lastSpilled int64   // the spill's last Seq
	shed        bool    // the spill's oldest messages are to be dropped, and not published
}

func (p *Producer) send(ctx context.Context) {
	s := sender{Producer: p}
	for ctx.Err() == nil {
		interruptible, interrupt := context.WithCancel(ctx)
		next, err := s.begin(ctx, interrupt)
		if err != nil {
			interrupt()
			return
		}
		if next.batch != nil {
			s.sendFromMemory(interruptible, next.batch)
		} else {
			err = s.sendFromSpill(ctx, interruptible, next)
		}
		interrupt()
		s.end(ctx, err)
	}
}

// begin waits for messages to send, and starts an attempt that other goroutines can interrupt.
func (s *sender) begin(ctx context.Context, interrupt context.CancelFunc) (attempt, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	err := s.wait(ctx, func() bool {
		mayTakeFromMemory := s.count() > 0 && !s.spilling && !s.durable()
		return s.fatal == nil && (s.disk.count() > 0 || mayTakeFromMemory)
	})
	if err != nil {
		return attempt{}, err
	}
	s.interrupt = interrupt
	s.attemptBegan = time.Now()
	s.fromMemory = s.disk.count() == 0
	next := attempt{lastSpilled: s.disk.last, shed: s.shed}
	if s.fromMemory {
		next.batch = s.take()
	}
	return next, nil
}

// end closes an attempt. An error, which means that the spill cannot be read, stops the producer.
func (s *sender) end(ctx context.Context, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.count()+int(s.disk.count()) == 0 {
		s.spillErr = nil // no message is left for the failure to affect
	}
	s.interrupt = nil
	if err != nil && ctx.Err() == nil {
		s.fatal = err
		s.encoder.Logger().Error("kfka: a producer has stopped", "error", err)
	}
	s.changed.Broadcast()
}

func (s *sender) sendFromMemory(ctx context.Context, batch []entry) {
	outcomes := s.try(ctx, batch)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.release(len(outcomes))
}

// try publishes a batch, and settles and returns the outcomes that it gets.
// After a failure it pauses.
func (s *sender) try(ctx context.Context, batch []entry) []outcome {
	select {
	case <-s.target.opened:
	case <-ctx.Done():
		return nil
	}
	msgs := make([]write.Prepared, len(batch))
	for i := range batch {
		msgs[i] = batch[i].Prepared
	}
	outcomes, err := publish(ctx, s.target.m, msgs)
	var sent, sentBytes int64
	for i, o := range outcomes {
		if o.refusal != nil {
			s.drop(batch[i:i+1], o.refusal)
		} else {
			sent++
			sentBytes += int64(batch[i].Size())
		}
	}
	if hook := s.encoder.Hooks().Deliver; hook != nil && sent > 0 {
		hook(sent)
	}
	s.maybeCommitted = err != nil && (s.maybeCommitted || errors.Is(err, kfka.ErrOutcomeUnknown))

	if err == nil || ctx.Err() == nil {
		s.noteAttempt(err)
	}
	s.mu.Lock()
	if err == nil {
		s.lastSuccess = time.Since(s.attemptBegan)
	}
	s.sent += sent
	s.sentBytes += sentBytes
	if errors.Is(err, kfka.ErrClosed) {
		s.fatal = err
	}
	s.changed.Broadcast()
	s.mu.Unlock()
	for i, o := range outcomes {
		if o.refusal == nil {
			batch[i].result.settle(o.seq, nil)
		}
	}

	if err == nil {
		s.failures = 0
	} else if ctx.Err() == nil {
		s.failures++
		_ = retry.Database.Wait(ctx, s.failures) // the caller sees an interruption
	}
	return outcomes
}

// sendFromSpill publishes, or drops, the oldest messages in the spill.
func (s *sender) sendFromSpill(ctx, interruptible context.Context, next attempt) (err error) {
	if len(s.fetched) == 0 {
		s.fetched, err = s.spill.next(ctx, next.lastSpilled)
		if err != nil {
			return err
		}
	}
	batch := s.fetched
	var outcomes []outcome
	if next.shed {
		batch = batch[:min(len(batch), 1+int(s.Stats().Spilled/shedDivisor))]
		reason := ErrDropped
		if s.maybeCommitted {
			reason = errors.Join(ErrDropped, kfka.ErrOutcomeUnknown)
		}
		defer func() { s.report(batch, reason) }() // once they are gone, so that they can be sent again
		s.countDrops(len(batch), reason)
		outcomes = slices.Repeat([]outcome{{refusal: reason}}, len(batch))
	} else {
		outcomes = s.try(interruptible, batch)
	}
	if len(outcomes) > 0 {
		s.settleSpilled(ctx, outcomes)
	}
	return nil
}

// settleSpilled deletes the first fetched messages from the spill, and gives their Results these outcomes.
func (s *sender) settleSpilled(ctx context.Context, outcomes []outcome) {
	first, done := s.fetched[0].number, s.fetched[len(outcomes)-1].number
	s.fetched = s.fetched[len(outcomes):]

	// No message is added meanwhile: it could repeat one of these, and get its Seq.
	s.spill.changing.Lock()
	defer s.spill.changing.Unlock()
	// A crash before this sends them again, which their IDs make harmless.
	bytes, err := s.spill.discard(context.WithoutCancel(ctx), done)
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.waiting) > 0 && s.waiting[0].seq <= done {
		o := outcomes[s.waiting[0].seq-first]
		s.waiting[0].result.settle(o.seq, o.refusal)
		s.waiting = s.waiting[1:]
	}
	s.disk.done = done
	s.disk.setBytes(bytes)
	s.shed = false
	s.spillErr = err
}
