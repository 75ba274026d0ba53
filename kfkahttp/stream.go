package kfkahttp

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/kfka-go/eventlog/internal/base/retry"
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
	client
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

	live     bool      // it has caught up since it last began
	expected int       // the number of messages to ask for next
	first    excerpt   // read at the start, and not yet sent
	held     lease     // the room that it has waited for, for one large message
	few      [4]*frame // spares a short excerpt its allocation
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
	s := &stream{reader: reader, expected: firstExcerpt, held: lease{share: h.budget.output}}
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
	s.release(s.first)
	s.first = excerpt{}
	if s.sub != nil {
		s.sub.Close()
	}
}

func (s *stream) open(ctx context.Context, lastEventID string) error {
	from := s.start
	if c, ok := parseCursor(lastEventID); ok {
		from = start{cursor: &c}
	} else if lastEventID != "" {
		from = start{Predicate: predicate.All().LastSeenID(lastEventID)}
	}
	if err := s.begin(ctx, from); err != nil {
		return s.recover(ctx, err)
	}
	return nil
}

// begin subscribes, and sets the cursor. A rewind reads its messages while it looks for
// its start, so it needs room to read in until they have become an excerpt.
func (s *stream) begin(ctx context.Context, from start) (err error) {
	rewinds := from.cursor == nil && from.Start().Kind == predicate.Rewind
	if rewinds {
		reading, err := s.budget.reading.take(ctx, readBytes)
		if err != nil {
			return err
		}
		defer reading.release()
	}
	s.live = from.cursor == nil && from.Start().Kind == predicate.Live
	s.sub, err = s.subscribe(ctx, from)
	if err != nil {
		return err
	}
	s.at = cursor{}
	if err := s.catchUp(ctx); err != nil {
		return err
	}
	if rewinds {
		s.first = s.poll(ctx)
	}
	return nil
}

// recover subscribes afresh after a loss or from an unknown position, and returns any other error.
func (s *stream) recover(ctx context.Context, cause error) (err error) {
	s.close()
	if isUnknownPosition(cause) {
		s.pendingReset = unknownPosition
		return s.begin(ctx, start{Predicate: s.anew()})
	}
	lost, ok := errors.AsType[*kfka.HistoryLostError](cause)
	if !ok {
		return cause
	}
	s.pendingReset = historyLost
	s.live = false
	s.sub, err = s.m.SubscribeAt(ctx, s.filter, lost.Resume)
	if err != nil {
		return err
	}
	s.at = cursor{}
	return s.catchUp(ctx)
}

// anew returns the URL's start position if that has a meaning in any log.
func (s *stream) anew() predicate.Predicate {
	switch from := s.start.Start(); {
	case from.Kind == predicate.Rewind, from.Kind == predicate.Since, from.Kind == predicate.Latest:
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
	isBeatDue := true
	var period int64 // the pacer's, in which this stream last wrote
	for s.announce(out, isBeatDue) == nil {
		isBeatDue = false
		began := time.Now()
		if err := s.drain(ctx, out); err != nil {
			if s.recover(ctx, err) != nil {
				return
			}
			continue
		}
		drained := time.Now()
		select {
		case <-s.sub.Ready():
			pause := s.streams.pacer.pause(time.Now(), drained.Sub(began), &period)
			if retry.Sleep(ctx, pause-time.Since(drained)) != nil {
				return
			}
		case <-ticker.C:
			isBeatDue = true
			if s.advance(ctx, out) != nil {
				return
			}
		case <-ctx.Done():
			return
		}
	}
}

// announce sends a reset that is pending, and a heartbeat if one is due.
func (s *stream) announce(out transport, isBeatDue bool) error {
	if s.pendingReset != "" {
		if err := out.reset(s.at, s.pendingReset); err != nil {
			return err
		}
		s.pendingReset = ""
	}
	if isBeatDue {
		return out.heartbeat(s.at)
	}
	return nil
}

// advance moves the cursor past the messages that do not match.
func (s *stream) advance(ctx context.Context, out transport) error {
	if err := s.drain(ctx, out); err != nil {
		return s.recover(ctx, err)
	}
	return s.catchUp(ctx)
}
