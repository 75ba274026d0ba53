package kfkahttp

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/kfka-go/eventlog/internal/retry"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/predicate"
)

// The reasons for a reset.
const (
	historyLost     = "history_lost"
	unknownPosition = "unknown_position"
)

// transport is how events reach a client. Each carries the cursor that follows it.
type transport interface {
	message(c cursor, json []byte) error
	reset(c cursor, reason string) error
	heartbeat(c cursor) error
	// flush sends what message has buffered.
	flush() error
}

// stream is one client's subscription, over any transport.
type stream struct {
	reader
	sub *kfka.Subscription
	at  cursor // the last that was, or is about to be, sent
	// pendingReset is the reason that the client has yet to be told, if any.
	pendingReset string
}

// withStream opens the stream that a request asks for, and lets serve run it.
func (h *Handler) withStream(r *http.Request, serve func(context.Context, *stream) error) error {
	reader, err := h.reader(r, streamParameters)
	if err != nil {
		return err
	}
	ctx, leave, err := h.streams.enter(r, reader.grant.Expires)
	if err != nil {
		return err
	}
	defer leave()
	s := &stream{reader: reader}
	defer s.close()
	if err := s.open(ctx, r.Header.Get("Last-Event-ID")); err != nil {
		if ctx.Err() != nil {
			return kfka.ErrClosed
		}
		return err
	}
	return serve(ctx, s)
}

func (s *stream) close() {
	if s.sub != nil {
		s.sub.Close()
	}
}

func (s *stream) open(ctx context.Context, lastEventID string) (err error) {
	from := s.start
	if c, ok := parseCursor(lastEventID); ok {
		from = start{cursor: &c}
	} else if lastEventID != "" {
		from = start{Predicate: predicate.All().LastSeenID(lastEventID)}
	}
	if s.sub, err = s.subscribe(ctx, from); err != nil {
		return s.recover(ctx, err)
	}
	return s.catchUp(ctx)
}

// recover subscribes afresh after a loss or from an unknown position, and returns any other error.
func (s *stream) recover(ctx context.Context, cause error) (err error) {
	s.close()
	if lost, ok := errors.AsType[*kfka.HistoryLostError](cause); ok {
		s.pendingReset = historyLost
		s.sub, err = s.m.SubscribeAt(ctx, s.filter, lost.Resume)
	} else if isUnknownPosition(cause) {
		s.pendingReset = unknownPosition
		s.sub, err = s.m.Subscribe(ctx, s.filter.And(s.anew()))
	} else {
		return cause
	}
	if err != nil {
		return err
	}
	s.at = cursor{}
	return s.catchUp(ctx)
}

// anew returns the URL's start position if that has a meaning in any log.
func (s *stream) anew() predicate.Predicate {
	switch from := s.start.Start(); {
	case from.Kind == predicate.Rewind, from.Kind == predicate.Since:
		return s.start.Predicate
	case from.Kind == predicate.After && from.N == 0:
		return predicate.All().FromStart()
	}
	return predicate.All()
}

// catchUp moves the cursor to the subscription's position.
func (s *stream) catchUp(ctx context.Context) (err error) {
	if pos := s.sub.Position(); pos != s.at.Position || s.at.log == 0 {
		s.at, err = s.cursorAt(ctx, s.sub.LogID(), pos)
	}
	return err
}

// run sends events until ctx ends or the client cannot be written to.
func (s *stream) run(ctx context.Context, out transport) {
	ticker := time.NewTicker(s.heartbeat)
	defer ticker.Stop()
	// The first heartbeat gives a cursor to a client that loses its connection before any message.
	for beat := true; ; {
		if s.pendingReset != "" {
			if out.reset(s.at, s.pendingReset) != nil {
				return
			}
			s.pendingReset = ""
		}
		if beat && out.heartbeat(s.at) != nil {
			return
		}
		if err := s.drain(ctx, out); err != nil {
			if s.recover(ctx, err) != nil {
				return
			}
			beat = false
			continue
		}
		drained := time.Now()
		select {
		case <-s.sub.Ready():
			// Among many streams, one that has just written waits for more to send at once.
			beat, _ = false, retry.Sleep(ctx, s.streams.pace()-time.Since(drained))
		case <-ticker.C:
			// Polling moves the position past messages that do not match.
			err := s.drain(ctx, out)
			if beat = true; err == nil && s.catchUp(ctx) != nil || err != nil && s.recover(ctx, err) != nil {
				return
			}
		case <-ctx.Done():
			return
		}
	}
}

// drain sends every message that is waiting.
func (s *stream) drain(ctx context.Context, out transport) error {
	for {
		batch, err := s.sub.Poll(ctx)
		if err != nil || batch.Len() == 0 {
			return err
		}
		for i := range batch.Len() {
			f := s.frames.get(s.sub.LogID(), batch, i)
			if f.err != nil {
				s.m.Logger().Error("kfka: a stream has stopped at a message", "error", f.err)
				return errors.Join(f.err, out.flush())
			}
			s.at.Position, s.at.anchor = s.sub.PositionAfter(batch.Seq(i)), f.anchor
			if err := ctx.Err(); err != nil { // the grant may have ended
				return err
			}
			if err := out.message(s.at, f.json); err != nil {
				return err
			}
		}
		if err := out.flush(); err != nil {
			return err
		}
	}
}
