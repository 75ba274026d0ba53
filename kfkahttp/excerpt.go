package kfkahttp

import (
	"context"
	"errors"
	"slices"

	"github.com/kfka-go/eventlog/internal/base/hidden"
	"github.com/kfka-go/eventlog/kfka"
)

const (
	// A stream asks for firstExcerpt messages of history, and then for as many as make
	// about excerptBytes as frames, but at most excerptGrowth times as many as before.
	firstExcerpt  = 128
	excerptBytes  = 2 << 20
	excerptGrowth = 4
	// An excerpt ends with the frame that reaches this size, however well its batch was compressed.
	maxExcerptBytes = 4 << 20
)

// excerpt is the start of a batch as frames: all that a stream holds while it waits for
// its client. The batch is dropped, and what the excerpt leaves out is read again.
type excerpt struct {
	frames []*frame
	bytes  int64
	// pinned counts the frames at the end that the stream's own lease does not cover.
	pinned int
	// next is the first message that was left out, with its size if there was no room
	// for it. Its seq is 0 if the batch was taken whole.
	next struct{ seq, bytes int64 }
	// err ends the stream, or resets it, once the frames have been sent.
	err error
}

// fetch reads the stream's next excerpt. A stream that has caught up reads from what
// the Manager shares among all, and so needs no room to read in.
func (s *stream) fetch(ctx context.Context) excerpt {
	if !s.live {
		reading, err := s.budget.reading.take(ctx, readBytes)
		if err != nil {
			return excerpt{err: err}
		}
		defer reading.release()
	}
	return s.poll(ctx)
}

func (s *stream) poll(ctx context.Context) excerpt {
	s.sub.Expect(s.expected) // without it, the subscription would hold a page that it has read ahead
	batch, err := s.sub.Poll(ctx)
	if err != nil {
		return excerpt{err: err}
	}
	if batch.Len() == 0 {
		s.live = true
		return excerpt{}
	}
	e := s.encode(batch)
	count := len(e.frames)
	if e.next.seq != 0 {
		s.expected = max(count, 1)
	} else if count > 0 {
		fitting := int(excerptBytes * int64(count) / e.bytes)
		s.expected = max(min(fitting, excerptGrowth*s.expected), 1)
	}
	return e
}

// encode takes as much of the batch as the budget has room for, which may be nothing.
func (s *stream) encode(batch kfka.Batch) excerpt {
	e := excerpt{frames: slices.Grow(s.few[:0], batch.Len())}
	for i := range batch.Len() {
		if e.bytes >= maxExcerptBytes {
			e.next.seq = batch.Seq(i)
			break
		}
		f := s.frames.get(s.sub.LogID(), batch, i)
		if f.err != nil {
			s.m.Logger().Error("kfka: a stream has stopped at a message", "error", f.err)
			e.err = f.err
			break
		}
		if e.pinned > 0 || !s.held.covers(e.bytes+f.size) {
			if !f.pin(s.budget.output) {
				e.next.seq, e.next.bytes = batch.Seq(i), f.size
				break
			}
			e.pinned++
		}
		e.frames = append(e.frames, f)
		e.bytes += f.size
	}
	return e
}

// release gives back the memory of the stream's excerpt.
func (s *stream) release(e excerpt) {
	for _, f := range e.frames[len(e.frames)-e.pinned:] {
		f.unpin(s.budget.output)
	}
	clear(s.few[:])
	s.held.release()
}

// send writes an excerpt, and releases it.
func (s *stream) send(ctx context.Context, e excerpt, out transport) error {
	defer s.release(e)
	if e.bytes > allowance {
		stop := s.budget.output.watch(out, s.stallTimeout)
		defer stop()
	}
	screen := hidden.In(s.m).Reader().ScreenOfUnknownAge() // a slow client can take long over an excerpt
	for i, f := range e.frames {
		rest := e.frames[i:]
		if err := screen.Refresh(ctx, len(rest), func(i int) int64 { return rest[i].header.Seq }); err != nil {
			return err
		}
		if screen.Hides(f.header.Seq) {
			continue
		}
		s.at.Position, s.at.anchor = s.sub.PositionAfter(f.header.Seq), f.anchor
		if err := ctx.Err(); err != nil { // the grant may have ended
			return err
		}
		if err := out.message(s.at, f.json); err != nil {
			return err
		}
	}
	return errors.Join(e.err, out.flush())
}

// backUp subscribes again just before a message that an excerpt has left out.
func (s *stream) backUp(ctx context.Context, seq int64) error {
	sub, err := s.resume(ctx, cursor{Position: s.sub.PositionAfter(seq - 1), log: s.at.log})
	if err != nil {
		return err
	}
	s.sub.Close()
	s.sub = sub
	return nil
}

// drain sends every message that is waiting.
func (s *stream) drain(ctx context.Context, out transport) error {
	for {
		e := s.first
		s.first = excerpt{}
		if e.isEmpty() {
			e = s.fetch(ctx)
		}
		if e.isEmpty() {
			s.held.release()
			return nil
		}
		next, stuck := e.next, len(e.frames) == 0
		err := s.send(ctx, e, out)
		if err == nil && next.seq != 0 {
			err = s.backUp(ctx, next.seq)
		}
		if err == nil && stuck {
			s.held, err = s.budget.output.take(ctx, next.bytes)
		}
		if err != nil {
			return err
		}
	}
}

// isEmpty reports whether there was nothing to read.
func (e excerpt) isEmpty() bool { return len(e.frames) == 0 && e.next.seq == 0 && e.err == nil }
