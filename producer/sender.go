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
		if p.noteAttempt(err); err == nil {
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
	if t.m, err = kfka.New(ctx, store, t.opts...); err != nil {
		return errors.Join(err, closeStore(store))
	}
	return nil
}

// noteAttempt records how the last attempt on the log went.
func (p *Producer) noteAttempt(err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.trouble = err; err != nil {
		p.warner.Warn(p.encoder.Logger(), "a producer cannot publish", err)
	}
	p.changed.Broadcast()
}

func (t *target) close(ctx context.Context) error {
	if t.open == nil || t.m == nil {
		return nil
	}
	// All that it may still be writing has been accounted for as unsent.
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

// publish returns the outcomes of the first messages: of all, unless there is an
// error. A batch that is refused is halved until the message at fault is alone.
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
	fetched  []entry // from the spill; their numbers are its Seqs
	doubtful bool    // the batch at the front may have been committed
	failures int
}

func (p *Producer) send(ctx context.Context) {
	s := sender{Producer: p}
	for ctx.Err() == nil {
		p.mu.Lock()
		err := p.wait(ctx, func() bool {
			return p.fatal == nil && (p.disk.count() > 0 || p.count() > 0 && !p.spilling && !p.durable())
		})
		if err != nil {
			p.mu.Unlock()
			return
		}
		attempt, interrupt := context.WithCancel(ctx)
		p.interrupt, p.began, p.fromMemory = interrupt, time.Now(), p.disk.count() == 0
		var batch []entry
		if p.fromMemory {
			batch = p.take()
		}
		shed, last := p.shed, p.disk.last
		p.mu.Unlock()

		if batch != nil {
			n := len(s.try(attempt, batch))
			p.mu.Lock()
			p.release(n)
			p.mu.Unlock()
		} else {
			err = s.fromSpill(ctx, attempt, last, shed)
		}
		interrupt()
		p.mu.Lock()
		if p.count()+int(p.disk.count()) == 0 {
			p.spillTrouble = nil // it affects nothing now
		}
		if p.interrupt = nil; err != nil && ctx.Err() == nil {
			p.fatal = err
			p.encoder.Logger().Error("kfka: a producer has stopped", "error", err)
		}
		p.changed.Broadcast()
		p.mu.Unlock()
	}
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
			sent, sentBytes = sent+1, sentBytes+int64(batch[i].Size())
		}
	}
	if hook := s.encoder.Hooks().Deliver; hook != nil && sent > 0 {
		hook(sent)
	}
	s.doubtful = err != nil && (s.doubtful || errors.Is(err, kfka.ErrOutcomeUnknown))

	if err == nil || ctx.Err() == nil {
		s.noteAttempt(err)
	}
	s.mu.Lock()
	s.sent, s.sentBytes = s.sent+sent, s.sentBytes+sentBytes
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

// fromSpill publishes, or drops, the oldest in the spill.
func (s *sender) fromSpill(ctx, attempt context.Context, last int64, shed bool) (err error) {
	if len(s.fetched) == 0 {
		if s.fetched, err = s.spill.next(ctx, last); err != nil {
			return err
		}
	}
	batch := s.fetched
	if shed {
		batch = batch[:min(len(batch), 1+int(s.Stats().Spilled/16))]
	}
	var outcomes []outcome
	if shed {
		reason := ErrDropped
		if s.doubtful {
			reason = errors.Join(ErrDropped, kfka.ErrOutcomeUnknown)
		}
		defer func() { s.report(batch, reason) }() // once they are gone, so that they can be sent again
		s.countDrops(len(batch), reason)
		outcomes = slices.Repeat([]outcome{{refusal: reason}}, len(batch))
	} else if outcomes = s.try(attempt, batch); len(outcomes) == 0 {
		return nil
	}
	first, done := batch[0].number, batch[len(outcomes)-1].number
	s.fetched = s.fetched[len(outcomes):]

	// No message is added meanwhile: it could repeat one of these, and get its Seq.
	s.spill.changing.Lock()
	defer s.spill.changing.Unlock()
	// A crash before this sends them again, which their IDs make harmless.
	bytes, err := s.spill.discard(context.WithoutCancel(ctx), done)
	s.mu.Lock()
	defer s.mu.Unlock()
	for ; len(s.waiting) > 0 && s.waiting[0].seq <= done; s.waiting = s.waiting[1:] {
		o := outcomes[s.waiting[0].seq-first]
		s.waiting[0].result.settle(o.seq, o.refusal)
	}
	s.disk.done = done
	s.disk.setBytes(bytes)
	s.shed, s.spillTrouble = false, err
	return nil
}
